use hlo_parser::{Editor, ErrorKind, Instruction, MAX_NESTING, Module, OpClass};

fn parse(text: &str) -> Module {
    Module::parse(text).unwrap_or_else(|error| panic!("{error}"))
}

fn find<'m>(module: &'m Module, name: &str) -> Instruction<'m> {
    module.instructions().find(|op| op.name() == name).unwrap()
}

fn operands(op: Instruction) -> Vec<String> {
    op.operands().map(|operand| operand.to_string()).collect()
}

#[test]
fn newlines_and_comments_mean_nothing() {
    let module = parse(
        "ENTRY e { p = f32[4] parameter(/*n*/0) // CHECK: q = f32[] add(p, p)\r\n\
         t = (f32[4], /*index=1*/f32[4]) tuple(p, /*index=1*/%p,)\n,\nmetadata= /*c*/ {} x = negate(t#1) }",
    );
    let names: Vec<_> = module.instructions().map(Instruction::name).collect();
    assert_eq!(names, ["p", "t", "x"]);
    assert_eq!(find(&module, "p").parameter_number(), Some(0));
    assert_eq!(operands(find(&module, "t")), ["%p", "%p"]);
    assert_eq!(find(&module, "t").shape().unwrap().to_string(), "(f32[4], f32[4])");
    let element = find(&module, "x").operands().next().unwrap();
    assert_eq!((element.to_string(), element.shape().unwrap().to_string()), ("%t#1".into(), "f32[4]".into()));
    assert!(find(&module, "x").shape().is_none());
}

#[test]
fn keywords_match_whole_words() {
    let module = parse(
        "ENTRY.1 { ROOT ROOT.1 = f32[] parameter(0) ROOT-x = f32[] negate(ROOT.1) b = f32[] abs(ROOT-x) tuple = (f32[]) tuple(b) }",
    );
    assert_eq!(module.entry().name(), "ENTRY.1");
    assert_eq!(module.entry().root().name(), "ROOT.1");
    assert_eq!(operands(find(&module, "tuple")), ["%b"]);
}

#[test]
fn a_brace_after_a_shape_is_a_layout_or_a_body() {
    let module = parse(
        "HloModule m:\nENTRY f (p: f32[4]) -> f32[4] { p = f32[4] parameter(0) }\n\
         g () -> s4[8,128]{0,1:T(8,128)(*,2)E(4)S(1)} { q = s4[8,128]{0,1:T(8,128)(*,2)E(4)S(1)} iota(), iota_dimension=0 },\
         execution_thread=\"host\"",
    );
    assert_eq!((module.name(), module.entry().name()), ("m", "f"));
    let shape = find(&module, "q").shape().unwrap();
    assert_eq!(format!("{shape:#}"), "s4[8,128]");
    assert_eq!((shape.sizes(), shape.minor_to_major()), (Some(vec![8, 128]), Some(vec![0, 1])));
    assert!(shape.has_sub_byte_elements());
    assert!(!find(&module, "p").shape().unwrap().has_sub_byte_elements());
}

#[test]
fn each_value_ends_where_xla_ends_it() {
    for (key, value) in [
        ("backend_config", r#"{n = 3 : i64, it's <odd> ( // "}" }"#),
        ("backend_config", r#""C:\\a\\""#),
        ("backend_config", r#"'a"b'"#),
        ("frontend_attributes", r#"{a.b-c="1",m={it's = #sdy.mesh<["x"=2]>}}"#),
        ("metadata", r#"{op_name="f/a[x={1}] \"q\" calls=%z, /*" source_line=3 profile_type={1}}"#),
        ("replica_groups", "[2,2]<=[2,2]T(1,0)"),
        ("replica_groups", "mesh['x'=2,'y'=2] {'y'}"),
        ("replica_groups", "mesh['x'=4], device_ids=([2,2]T(1,0)) {'x':(1)2}"),
        ("literal", "s32[2]{0} {1, 2}"),
        ("literal", "f32[] -1.5e+05"),
        ("literal", "(s32[] 1, pred[1]{0} {1})"),
        ("outfeed_shape", "f32[4]{0}"),
        ("dim_labels", "b01f_01io->b01f"),
        ("padding", "0_0x-1_1"),
        ("sharding", "{mesh['a}'=2], [{'a}'}]}"),
    ] {
        for tail in ["", ", last=1"] {
            let module =
                parse(&format!("e {{ x = f32[] custom-call(), {key}={value}{tail}\n y = f32[] abs(x) }}"));
            assert_eq!(find(&module, "x").attribute(key), Some(value));
            assert_eq!(module.entry().root().name(), "y");
        }
    }
}

#[test]
fn references_resolve() {
    let module = parse(
        "f { a = f32[] parameter(0) }\n\
         e { a = f32[] parameter(0) i = s32[] constant(0)\n\
         c = f32[] conditional(i, a, negate(f32[] constant(2))), branch_computations={{ a = f32[] parameter(0) }, f}, control-predecessors={i, %a} }",
    );
    let branch = find(&module, "c");
    assert_eq!(branch.class(), OpClass::ControlFlow);
    assert_eq!(branch.callees().map(|callee| callee.name()).collect::<Vec<_>>(), ["", "f"]);
    assert_eq!(branch.control_predecessors().map(Instruction::name).collect::<Vec<_>>(), ["i", "a"]);
    assert!(branch.operands().all(|operand| operand.instruction.computation().name() == "e"));
    assert_eq!(branch.operands().last().unwrap().instruction.opcode(), "negate");
}

#[test]
fn source_lines_come_from_frames_or_old_metadata() {
    let module = parse(
        r#"HloModule m
        FileNames 1 "a.py" 2 "caf\303\251.py" FunctionNames 1 "f"
        FileLocations 1 {file_name_id=1 function_name_id=1 line=3} 2 {file_name_id=2 function_name_id=1 line=7}
        StackFrames 1 {file_location_id=1 parent_frame_id=1} 2 {file_location_id=2 parent_frame_id=2}
        e { new = f32[] parameter(0), metadata={op_name="f/\"q\"" stack_frame_id=2}
            old = f32[] abs(new), metadata={source_file="b.py", source_line=9}
            lost = f32[] abs(old), metadata={stack_frame_id=3} }"#,
    );
    let source = |name| find(&module, name).source_line().map(|line| line.to_string());
    assert_eq!(
        [source("new"), source("old"), source("lost")],
        [Some("café.py:7".into()), Some("b.py:9".into()), None]
    );
    assert_eq!(find(&module, "new").op_name().unwrap(), "f/\"q\"");
}

#[test]
fn a_stack_ends_however_its_parents_are_numbered() {
    for (parents, expected) in
        [([1, 2, 3], &[9, 8, 7][..]), ([0, 1, 2], &[9, 8, 7]), ([1, 2, 2], &[9, 7]), ([0, 3, 2], &[9, 8])]
    {
        let rows = |row: &dyn Fn(usize) -> String| {
            (1..=3).map(|id| format!("{id} {{{}}} ", row(id))).collect::<String>()
        };
        let locations = rows(&|id| format!("file_name_id=1 function_name_id=1 line={}", id + 6));
        let frames = rows(&|id| format!("file_location_id={id} parent_frame_id={}", parents[id - 1]));
        let module = parse(&format!(
            "HloModule m FileNames 1 \"a.py\" FunctionNames 1 \"f\" FileLocations {locations} StackFrames {frames}
             e {{ x = f32[] parameter(0), metadata={{stack_frame_id=3}} }}"
        ));
        assert!(find(&module, "x").stack().map(|call| call.line).eq(expected.iter().copied()), "{parents:?}");
    }
}

#[test]
fn errors_name_cause_and_place() {
    for (text, line, column, cause) in [
        ("", 1, 1, "the text ends here"),
        ("e {\n  x = f32[] abs(y)\n}", 2, 17, "no instruction named `y`"),
        ("e {\n  x = f32[] call(), to_apply=g\n}", 2, 30, "no computation named `g`"),
        ("e {\n  x = f32[] parameter(0)\n  x = f32[] abs(x)\n}", 3, 3, "defined twice"),
        ("e {\n  x = f32[] iota(), a=1, a=2\n}", 2, 26, "given twice"),
        ("e {\n  x = f32[] iota(), a=\"é\", b=\"open\n}", 2, 30, "string is never closed"),
        ("e {\n  x = f32[] iota(), a={1)\n}", 2, 25, "expected `}`"),
        ("e {\n  x = f32[a] iota()\n}", 2, 11, "a size"),
        ("e { /* open", 1, 5, "comment is never closed"),
        ("e { x = f32[] iota() }\nHloModule m", 2, 1, "second module"),
    ] {
        let error = Module::parse(text).unwrap_err();
        assert_eq!((error.line, error.column), (line, column), "{error}");
        assert!(error.message.contains(cause), "{error}");
    }
}

#[test]
fn an_errors_kind_does_not_depend_on_the_names_in_it() {
    let many: String = (0..=hlo_parser::MAX_ATTRIBUTES).map(|number| format!(", a{number}=1")).collect();
    for (text, kind) in [
        ("e { x = f32[] abs(limit) }".to_owned(), ErrorKind::Invalid),
        ("e { x = f32[] iota()".to_owned(), ErrorKind::UnexpectedEnd),
        ("e { x = f32[] iota(), a={1\n\n2".to_owned(), ErrorKind::UnexpectedEnd),
        ("ENTRY a { x = f32[] iota() } ENTRY b { x = f32[] iota() }".to_owned(), ErrorKind::SecondEntry),
        (format!("e {{ x = {}", "(".repeat(MAX_NESTING + 1)), ErrorKind::OverLimit),
        (format!("e {{ x = f32[] iota(){many} }}"), ErrorKind::OverLimit),
    ] {
        let error = Module::parse(text).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
    }
}

#[test]
fn an_error_shows_a_short_inert_piece_of_a_long_line() {
    let error =
        Module::parse(format!("e {{ x = f32[] iota(), a=\"{}\x1b[2J\" !", "a".repeat(50_000))).unwrap_err();
    let shown = error.to_string();
    let lines: Vec<_> = shown.lines().collect();
    assert!(shown.len() < 300 && !shown.contains('\x1b'));
    assert_eq!(lines[1].find('!'), lines[2].find('^'));
}

#[test]
fn deep_nesting_is_refused() {
    for opener in ["(", "b(", "abs(", "call(), to_apply={ x = ", "iota(), a={"] {
        let opener = if opener.ends_with("a={") {
            format!("iota(), a={}", "{".repeat(MAX_NESTING))
        } else {
            opener.into()
        };
        let error = Module::parse(format!("e {{ x = {}", opener.repeat(10_000))).unwrap_err();
        assert!(error.message.contains("nested deeper"), "{opener}: {error}");
    }
}

#[test]
fn edits_keep_the_rest_and_the_root() {
    let module = parse("e {\r\n  p = f32[] parameter(0) /* kept */\r\n  x = f32[] abs(p)\r\n}");
    let mut editor = Editor::new(&module);
    editor.insert_before(find(&module, "x"), "a = f32[] abs(p)");
    editor.insert_after(find(&module, "x"), "z = f32[] abs(p)");
    editor.mark_root(module.entry());
    assert_eq!(
        editor.finish().unwrap().text(),
        "e {\r\n  p = f32[] parameter(0) /* kept */\r\n  a = f32[] abs(p)\r\n  ROOT x = f32[] abs(p)\r\n  z = f32[] abs(p)\r\n}"
    );
}

#[test]
fn a_negative_zero_keeps_its_sign_for_xla() {
    let text = |zero| {
        format!(
            "e {{ a-0 = f32[4] constant({{{zero}, -0.5, 1e-0, {zero}}}) b = c64[] constant(({zero}, 0)) i = s8[] constant(-0) }}"
        )
    };
    assert_eq!(parse(&text("-0")).text_for_xla(), text("-0.0"));
}

#[test]
fn a_single_instruction_implies_its_parameters() {
    for text in ["x = f32[4] clamp(f32[4] a, f32[], f32[4] %a)", "f32[4] clamp(f32[4] a, f32[], a), k=1"] {
        let module = parse(text);
        let root = module.entry().root();
        let numbers: Vec<_> = root.operands().map(|it| it.instruction.parameter_number().unwrap()).collect();
        assert_eq!((root.opcode(), numbers, module.instructions().len()), ("clamp", vec![0, 1, 0], 3));
    }
    assert!(Module::parse("x = f32[] iota() y = f32[] iota()").unwrap_err().message.contains("single"));
}

#[test]
fn other_text_may_follow_the_entry_but_more_hlo_is_read() {
    let entry = "ENTRY e { x = s32[] iota() }\n";
    for (after, rest) in [("loss = 0.3 (done)", "loss = 0.3 (done)"), ("f { y = s32[] iota() } {", "{")] {
        assert_eq!(Module::parse_leading([entry, after].concat()).unwrap().1, rest);
    }
    assert!(Module::parse_leading([entry, "ROOT y = s32[] abs(x)\n}"].concat()).is_err());
    assert!(Module::parse_leading("f { x = s32[] iota() }\nDone.").is_err());
}

#[test]
fn aliases_are_read() {
    let with =
        |list| parse(&format!("HloModule m, input_output_alias={list} e {{ x = s32[] iota() }}")).aliases();
    let found = with("{ {1,0}: (2, {3}, must-alias), {}: (0, {}) }").unwrap();
    assert_eq!(found[0], hlo_parser::Alias { output_path: vec![1, 0], input: 2, input_path: vec![3] });
    assert_eq!((found.len(), with("{ {1}: 2 }")), (2, None));
}

#[test]
fn long_and_elided_constants_are_found() {
    let long = "1, ".repeat(499) + "1";
    let module = parse(&format!("e {{ a = s32[500] constant({{{long}}}) b = s32[20] constant({{...}}) }}"));
    assert!(module.elided_constants().map(|op| op.name()).eq(["b"]));
    assert_eq!(module.short_text(), module.text().replace(&long, "..."));
}

#[test]
fn too_many_attributes_are_refused() {
    let attributes: String = (0..=hlo_parser::MAX_ATTRIBUTES).map(|n| format!(", k{n}=1")).collect();
    let error = Module::parse(format!("e {{ x = s32[] iota(){attributes} }}")).unwrap_err();
    assert!(error.message.contains("limit of 1000 attributes"));
}
