//! `hloprof doctor`. [`examine`] prints what a child process finds with [`check`], as a driver may crash it.

mod checks;
mod packages;
mod trial;

use std::io::{self, Write};
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use checks::{BackEnd, Installation, check};
pub use packages::{jax_package, lack_of_hook, require_package};

use crate::child::{Child, Ending};

pub const PATIENCE: Duration = Duration::from_secs(300);
const AFTER_A_CRASH: &str =
    "Check that a plain JAX program runs on this device. If it does, report this output to hloprof";

#[derive(Serialize, Deserialize)]
enum Event {
    Heading(String),
    /// Sent before the work, so that a crash has a place.
    Stage(String),
    Finding(Finding),
    WrongCall(String),
    End,
}

#[derive(Serialize, Deserialize)]
struct Finding {
    subject: String,
    found: String,
    /// `None` for a fact that is not judged. With a cure, that is a warning.
    has_passed: Option<bool>,
    /// `None` if `found` is an error that names its own.
    cure: Option<String>,
}

impl Finding {
    fn fact(subject: &str, found: impl ToString) -> Self {
        Self { subject: subject.to_owned(), found: found.to_string(), has_passed: None, cure: None }
    }

    /// A check has passed if it needs no cure.
    fn judged(subject: &str, found: impl ToString, cure: Option<&str>) -> Self {
        Self { has_passed: Some(cure.is_none()), cure: cure.map(Into::into), ..Self::fact(subject, found) }
    }

    fn failed(subject: &str, error: impl ToString) -> Self {
        Self { has_passed: Some(false), ..Self::fact(subject, error) }
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let verdict = match self.has_passed {
            Some(true) => "ok",
            Some(false) => "FAIL",
            None if self.cure.is_some() => "warn",
            None => "",
        };
        writeln!(out, "  {verdict:4}  {:13} {}", self.subject, self.found)?;
        self.cure.iter().try_for_each(|cure| writeln!(out, "{:22}{cure}", ""))
    }
}

/// Gives the exit status. `say` takes a message's kind and text.
pub fn examine(
    command: Command,
    patience: Duration,
    out: &mut impl Write,
    say: impl Fn(&str, &str),
) -> io::Result<u8> {
    let mut child = Child::spawn(command, Some(patience))?;
    let (mut stage, mut verdicts) = ("starting".to_owned(), Vec::new());
    loop {
        match child.channel.receive() {
            Ok(Event::Heading(title)) => writeln!(out, "{title}")?,
            Ok(Event::Stage(activity)) => {
                say("doctor", &activity);
                stage = activity;
            }
            Ok(Event::Finding(finding)) => {
                finding.print(out)?;
                verdicts.extend(finding.has_passed);
            }
            Ok(Event::WrongCall(message)) => {
                say("error", &message);
                return Ok(2);
            }
            Ok(Event::End) => break,
            Err(error) => {
                let how = match child.ending(&error) {
                    Ending::Silent => format!("no answer for {} s", patience.as_secs()),
                    Ending::Killed => "a crash (SIGKILL)".to_owned(),
                    Ending::Crashed(how) => format!("a crash ({how})"),
                };
                Finding::judged("process", format!("{how} while {stage}"), Some(AFTER_A_CRASH)).print(out)?;
                verdicts.push(false);
                break;
            }
        }
    }
    match verdicts.iter().filter(|&has_passed| !has_passed).count() {
        0 => writeln!(out, "All {} checks passed", verdicts.len()).map(|()| 0),
        failed => writeln!(out, "{failed} of {} checks failed", verdicts.len()).map(|()| 1),
    }
}
