//! Has a child process perform tasks, and survives its crashes.

use std::io::{self, Read, Seek, Write};
use std::process::Command;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Fault, FaultKind, Task, Worker};
use crate::Progress;
use crate::child::{Child, Ending};

const FATAL_LINE: &str =
    r"(?m)^(?:F\d{4} .*?\] |.*: F \S+\] )(.{0,300})|^((?:LLVM ERROR|terminate called).{0,300})";

/// XLA says so before the first line that it logs.
const LOG_PREAMBLE: &str = "All log messages before absl::InitializeLog()";

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Stage(String),
    Done(Result<Value, Fault>),
}

/// It starts on the first task, and again after a crash.
pub struct Process<C, P> {
    /// Runs [`super::serve`].
    command: C,
    progress: P,
    /// With what it has written since its last task.
    child: Option<(Child, std::fs::File)>,
}

impl<C: Fn() -> Command, P: Fn(&str) -> Progress> Process<C, P> {
    pub fn new(command: C, progress: P) -> Self {
        Self { command, progress, child: None }
    }

    fn spawn(&self) -> io::Result<(Child, std::fs::File)> {
        let (mut command, log) = ((self.command)(), tempfile::tempfile()?);
        command.stdout(log.try_clone()?).stderr(log.try_clone()?);
        Ok((Child::spawn(command, None)?, log))
    }
}

impl<C: Fn() -> Command, P: Fn(&str) -> Progress> Worker for Process<C, P> {
    fn perform(&mut self, stage: &str, task: &Task) -> Result<Value, Fault> {
        let (mut child, mut log) = self.child.take().map_or_else(|| self.spawn(), Ok)?;
        let progress = (self.progress)(stage);
        let mut exchange = || {
            child.channel.send(task)?;
            loop {
                match child.channel.receive()? {
                    Reply::Stage(stage) => progress(&stage),
                    Reply::Done(outcome) => return Ok(outcome),
                }
            }
        };
        let outcome = exchange().map_err(|error: io::Error| child.ending(&error));
        drop(progress);

        let mut written = Vec::new();
        log.rewind().and_then(|()| log.read_to_end(&mut written))?;
        log.set_len(0).and_then(|()| log.rewind())?;
        let outcome =
            outcome.unwrap_or_else(|ending| Err(crash(&ending, &String::from_utf8_lossy(&written))));
        // What XLA logs of a failure, it also says in the error.
        if outcome.is_ok() {
            let log = String::from_utf8_lossy(&written);
            // Pasted text lacks the tables of frames, and XLA logs that for each op.
            let lines = log
                .split_inclusive('\n')
                .filter(|line| !line.contains("stack_frame_id") && !line.contains(LOG_PREAMBLE));
            let _ = io::stderr().write_all(lines.collect::<String>().as_bytes());
        }
        if !outcome.as_ref().is_err_and(|fault| fault.kind == FaultKind::Crashed) {
            self.child = Some((child, log));
        }
        outcome
    }
}

fn crash(ending: &Ending, log: &str) -> Fault {
    let found = Regex::new(FATAL_LINE).expect("a valid pattern").captures(log);
    let line = found.and_then(|found| found.get(1).or(found.get(2)));
    let line = line.map(|line| format!(": {}", line.as_str().trim())).unwrap_or_default();
    FaultKind::Crashed.because(match ending {
        Ending::Killed => "XLA was killed, perhaps for using too much memory".to_owned(),
        Ending::Silent => format!("XLA's process gave no answer{line}"),
        Ending::Crashed(how) => format!("XLA crashed ({how}){line}"),
    })
}
