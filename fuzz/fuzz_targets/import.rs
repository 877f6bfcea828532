//! Any file gives a profile that opens again, or an error. So does any proto give its arguments.

#![no_main]

use std::hint::black_box;
use std::sync::LazyLock;

use hloprof_profile::{Content, ForeignTrace, Profile, ProtoFile, Schedule, TraceKind, unpacked};

static MIXED: LazyLock<[Schedule; 1]> = LazyLock::new(|| {
    let text = unpacked(include_bytes!("../../profile/tests/fixtures/traces/mixed.hlo.gz")).unwrap().unwrap();
    [Schedule::new(&hlo_parser::Module::parse(String::from_utf8(text).unwrap()).unwrap()).unwrap()]
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    black_box((TraceKind::is_likely(bytes), ProtoFile::read(bytes).map(|file| file.arguments())));
    let content = str::from_utf8(bytes).map_or(Content::Binary(bytes), Content::Text);
    let Ok(trace) = ForeignTrace::read(content, None) else { return };
    for schedules in [&[][..], &*MIXED] {
        if let Ok(profile) = trace.profile(schedules, &Default::default()) {
            Profile::from_bytes(&profile.to_bytes()).expect("what was saved opens");
        }
    }
});
