//! `doctor` and `replay` outlive a child process that crashes or hangs.

use std::cell::Cell;
use std::process::Command;
use std::time::Duration;

use hloprof_session::doctor::examine;
use hloprof_session::replay::{FaultKind, Process, Task, Worker};

/// Its standard input is the socket to its parent.
fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("ulimit -c 0; {script}")]);
    command
}

#[test]
fn doctor_says_where_its_child_hung_or_crashed() {
    let endings = [("exec sleep 60", 2, "no answer for 2 s"), ("kill -SEGV $$", 60, "a crash (SIGSEGV)")];
    for (ending, patience, expected) in endings {
        let child = shell(&format!(r#"echo '{{"Stage": "reading the clock"}}' >&0; {ending}"#));
        let mut printed = Vec::new();
        assert_eq!(examine(child, Duration::from_secs(patience), &mut printed, |_, _| ()).unwrap(), 1);
        let printed = String::from_utf8(printed).unwrap();
        assert!(printed.contains(&format!("{expected} while reading the clock")), "{printed}");
    }
}

#[test]
fn a_worker_names_xlas_fatal_line_and_starts_again() {
    let aborts = "read task; echo 'F0000 00:00 hlo_parser.cc:7] Check failed: shape' >&2; kill -ABRT $$";
    let answers = r#"while read task; do echo '{"Done": {"Ok": 5}}' >&0; done"#;
    let starts = Cell::new(0);
    let command = || shell(if starts.replace(starts.get() + 1) == 0 { aborts } else { answers });
    let mut worker = Process::new(command, |_| Box::new(|_| ()));

    let fault = worker.perform("", &Task::Machine).unwrap_err();
    assert_eq!(
        (fault.kind, &*fault.cause),
        (FaultKind::Crashed, "XLA crashed (SIGABRT): Check failed: shape")
    );
    assert_eq!([(); 2].map(|()| worker.perform("", &Task::Machine).unwrap()), [5, 5]);
    assert_eq!(starts.get(), 2);
}
