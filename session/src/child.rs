//! A child process that does what may crash: XLA aborts on some modules, and so may a driver.
//!
//! Messages are lines of JSON on a socket, which is the child's standard input.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Command};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct Channel(BufReader<UnixStream>);

impl Channel {
    /// For the child. It also ties the child's life to its parent's, as a module may loop for ever.
    pub fn to_parent() -> io::Result<Self> {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
        Ok(Self(BufReader::new(io::stdin().as_fd().try_clone_to_owned()?.into())))
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self(BufReader::new(self.0.get_ref().try_clone()?)))
    }

    pub(crate) fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.0.get_ref().write_all((serde_json::to_string(message)? + "\n").as_bytes())
    }

    pub(crate) fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}

/// It is killed when dropped.
pub(crate) struct Child {
    process: process::Child,
    pub channel: Channel,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Silent,
    Killed,
    /// Such as `SIGABRT` or `exit status 3`.
    Crashed(String),
}

impl Child {
    pub fn spawn(mut command: Command, patience: Option<Duration>) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(patience)?;
        Ok(Self {
            process: command.stdin(OwnedFd::from(theirs)).spawn()?,
            channel: Channel(BufReader::new(ours)),
        })
    }

    /// Why its channel gave `error`.
    pub fn ending(&mut self, error: &io::Error) -> Ending {
        let status = match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::InvalidData => None,
            _ => self.process.wait().ok(),
        };
        let Some(status) = status else { return Ending::Silent };
        match status.signal() {
            Some(signal_hook::consts::SIGKILL) => Ending::Killed,
            Some(number) => {
                Ending::Crashed(signal_hook::low_level::signal_name(number).unwrap_or("a signal").into())
            }
            None => Ending::Crashed(format!("exit status {}", status.code().unwrap_or_default())),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
