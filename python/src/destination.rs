//! Where a command's or a job's profile goes.

use std::fs::File;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::sync::Arc;

use hloprof_profile::Profile;
use hloprof_session::{Result, Store};
use serde_json::Value;

use crate::termination;

pub struct Destination(pub hloprof_cli::Destination);

impl Destination {
    /// `output` is a path, "-" or "". The table goes to a copy of `stream`, which the script may close or
    /// replace.
    pub fn new(output: PathBuf, stream: BorrowedFd<'_>, settings: &Value, announces_path: bool) -> Self {
        let path = Some(output).filter(|path| !path.as_os_str().is_empty());
        let stream = stream.try_clone_to_owned().ok().map(File::from);
        let destination =
            hloprof_cli::Destination::new(path, stream, settings["all"] == true, announces_path);
        Self(destination.brief(settings["brief"] == true))
    }
}

impl hloprof_session::Destination for Destination {
    fn set_process(&mut self, index: u32) {
        self.0.set_process(index);
    }

    fn can_save_often(&self) -> bool {
        self.0.can_save_often()
    }

    fn save(&mut self, profile: &Profile) -> Result<()> {
        Ok(self.0.save(profile)?)
    }

    fn deliver(&mut self, profile: &Profile) -> Result<()> {
        Ok(self.0.deliver(profile)?)
    }

    fn save_on_signals(&self, store: Arc<Store>) -> std::io::Result<()> {
        termination::save_on_signals(store)
    }
}
