//! Typed accessors over attributes.

use hlo_parser::{BackendConfig, Module};

fn module_with(header: &str, op: &str) -> Module {
    let body = "body { p = f32[] parameter(0) }";
    Module::parse(format!(
        "HloModule m{header}\n{body}\nENTRY e {{ x = f32[] parameter(0)\n y = f32[] {op} }}"
    ))
    .unwrap()
}

fn config(text: &str) -> BackendConfig {
    module_with("", &format!("negate(x), backend_config={text}")).entry().root().backend_config()
}

#[test]
fn a_backend_config_is_read_in_each_form_that_xla_reads() {
    for text in [
        r#"{"fusion_backend_config":{"kind":"__triton","block_level_fusion_config":{"num_warps":"4"}}}"#,
        r#"{ "kind" : "__triton", "block_level_fusion_config" : { "num_warps" : 4 } }"#,
        r#""{\"fusion_backend_config\": {kind: \"__triton\", block_level_fusion_config: {num_warps: 4}}}""#,
    ] {
        assert_eq!(
            (config(text).fusion_kind(), config(text).num_warps()),
            (Some("__triton"), Some(4)),
            "{text}"
        );
    }
    assert_eq!(config(r#"{kind: "é, a: b"}"#).fusion_kind(), Some("é, a: b"));
    assert_eq!(config(r#"{"collective_backend_config": {"is_sync": false}}"#).is_sync(), Some(false));
    assert_eq!(config(r#"{"known_trip_count":{"n":"12"}}"#).known_trip_count(), Some(12));
    assert_eq!(config(r#"{"known_trip_count":{}}"#).known_trip_count(), Some(0));
}

#[test]
fn a_backend_config_that_is_not_json_has_no_fields() {
    let deep = format!("{}1{}", r#"{"a":"#.repeat(100_000), "}".repeat(100_000));
    for text in ["{site = 1 : i64}", r#""\"__triton""#, r#""""#, &deep] {
        assert_eq!(config(text), BackendConfig::default());
    }
    assert_eq!(config(r#"{"name":"__triton"}"#).fusion_kind(), None);
}

#[test]
fn cudnn_graphs_are_its_fusions_and_all_calls_but_convolutions() {
    let has_graphs = |op| module_with("", op).has_cudnn_graphs();
    assert!(has_graphs(r#"custom-call(x), custom_call_target="__cudnn$fmhaSoftmax""#));
    assert!(has_graphs(
        r#"fusion(x), kind=kCustom, calls=body, backend_config={"fusion_backend_config":{"kind":"__cudnn$fusion"}}"#
    ));
    assert!(!has_graphs(r#"custom-call(x), custom_call_target="__cudnn$convForward""#));
    assert!(!has_graphs(r#"negate(x), metadata={op_name="__cudnn$fmhaSoftmax"}"#));
}

#[test]
fn a_module_donates_by_aliases_or_by_donors() {
    let facts = |header| {
        let module = module_with(header, "negate(x)");
        (module.has_aliases(), module.donates())
    };
    assert_eq!(facts(""), (false, false));
    assert_eq!(facts(", input_output_alias={ {}: (0, {}, may-alias) }"), (true, true));
    assert_eq!(facts(", buffer_donor={ (0, {}) }"), (false, true));
}

#[test]
fn side_effects_are_declared_or_follow_from_the_opcode() {
    let has_effects = |op| module_with("", op).has_side_effects();
    assert!(has_effects(r#"custom-call(x), custom_call_target="f", custom_call_has_side_effect=true"#));
    assert!(has_effects("rng-get-and-update-state(), delta=1"));
    assert!(!has_effects(r#"custom-call(x), custom_call_target="f", custom_call_has_side_effect=false"#));
}

#[test]
fn attributes_with_a_syntax_of_their_own_are_typed() {
    let module = module_with(
        "",
        "custom-call(x), window={size=3x5 pad=1_1x0_0}, dim_labels=b01f_01io->b01f, slice={[0:4], [1:9:2]}, \
         padding=0_1x-2_3_1, operand_layout_constraints={f32[2]{0}, s32[]}, kind=kInput",
    );
    let op = module.entry().root();
    assert_eq!((op.window_sizes(), op.filter_output_dimension()), (Some(vec![3, 5]), Some(3)));
    assert_eq!(op.slice_ranges().unwrap(), [vec![0, 4], vec![1, 9, 2]]);
    assert_eq!(op.padding().unwrap(), [vec![0, 1], vec![-2, 3, 1]]);
    assert!(op.operand_layout_constraints().unwrap().iter().map(|shape| shape.rank()).eq([Some(1), Some(0)]));
    assert_eq!(op.fusion_kind(), Some(hlo_parser::FusionKind::Input));
}
