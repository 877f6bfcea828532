//! A new test is a file dropped into `cases/`. Comments such as `// op: add.*` set its options.

use hlo_parser::Module;
use hloprof_instrument::{Options, Selection, Target, split, stamp};

#[test]
fn rewrites() {
    insta::glob!("cases/*.hlo", |path| {
        let text = std::fs::read_to_string(path).unwrap();
        let values = |key| text.lines().filter_map(|line| line.strip_prefix(key)).collect::<Vec<_>>();
        let options = Options {
            target: if values("// target: ") == ["cpu"] { Target::Cpu } else { Target::Gpu },
            ops: Selection::new(&values("// op: ")).unwrap(),
            also_run_whole: values("// also_run_whole: ") == ["true"],
            module_id: 0,
        };
        let module = Module::parse(&text).unwrap();
        for (mode, rewrite) in [("stamp", stamp(&module, &options)), ("split", split(&module, &options))] {
            let rewrite = rewrite.unwrap();
            insta::assert_snapshot!(mode, format!("{}\n{}", rewrite.module, rewrite.map));
        }
    });
}
