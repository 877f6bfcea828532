//! Any text parses or gives an error, and all that can be asked of a module has an answer.

#![no_main]

use std::hint::black_box;

use hlo_parser::Module;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Some(mended) = hlo_parser::Mended::of(text) {
        assert_eq!(mended.text.matches('\n').count(), text.matches('\n').count());
    }
    if let Ok((module, rest)) = Module::parse_leading(text) {
        assert_eq!(module.to_string() + &rest, text);
    }
    let module = match Module::parse(text) {
        Ok(module) => module,
        Err(error) => return drop(black_box(error.to_string())),
    };
    assert_eq!(module.to_string(), text);
    black_box((module.aliases(), module.short_text(), module.entry().root().name()));
    Module::parse(module.text_for_xla()).expect("a repair keeps the text valid");
    for op in module.instructions() {
        assert_eq!(op.shape().is_some(), op.shape_text().is_some());
        black_box(
            op.shape()
                .map(|shape| (shape.byte_size(), shape.rank(), shape.minor_to_major(), shape.to_string())),
        );
        black_box((op.op_name(), op.stack().count(), op.frontend_attribute("a"), op.aliases()));
        black_box((op.backend_config(), op.is_cudnn_graph(), op.numbers("dimensions"), op.is_root()));
        black_box((op.window_sizes(), op.padding(), op.slice_ranges(), op.operand_layout_constraints()));
        assert!(op.operands().all(|operand| operand.instruction.id() < op.id()));
    }
});
