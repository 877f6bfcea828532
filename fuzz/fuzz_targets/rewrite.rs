//! Whatever parses is rewritten or refused, with no panic.

#![no_main]

use hlo_parser::Module;
use hloprof_instrument::replay::Dump;
use hloprof_instrument::{Mode, Options, Selection, Target, listing, made_for, restore};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(module) = Module::parse(text) else { return };
    let target = if text.len().is_multiple_of(2) { Target::Gpu } else { Target::Cpu };
    let options = Options { target, also_run_whole: text.len().is_multiple_of(3), ..Options::default() };
    let _ = (listing(&module, &Selection::default()), restore(&module), made_for(&module));
    for mode in Mode::ALL {
        let _ = mode.rewrite(&module, &options).and_then(|made| restore(&made.module()?));
    }
    let _ = Dump::new(&module).and_then(|dump| {
        let _ = dump.runnable(target, options.also_run_whole);
        let kernels = dump.as_scheduled()?.kernels(&Selection::default())?;
        let names: Vec<_> = kernels.iter().step_by(2).map(|kernel| &kernel.name).collect();
        dump.cut_out(&names)?.runnable(target, true)
    });
});
