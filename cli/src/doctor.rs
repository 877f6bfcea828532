//! `hloprof doctor`: has Python check JAX and each device.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::{Error, python};

#[derive(Args)]
pub struct Doctor {
    /// Check only the device that JAX gives this number. May be repeated
    #[arg(long = "device", value_name = "ID")]
    devices: Vec<u32>,
}

pub fn hand_to_python(doctor: &Doctor, python: Option<&Path>) -> Result<(), Error> {
    let settings = serde_json::json!({ "devices": doctor.devices }).to_string();
    python::exec(python::command(python, "_doctor", (settings, PathBuf::new())).env_remove("HLOPROF"))
}
