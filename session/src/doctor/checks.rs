//! Checks JAX and its back end, and then each device: its clock, and a profile in each mode.

use std::collections::BTreeMap;
use std::io;

use hloprof_instrument::Mode;
use hloprof_model::{Device, Platform};
use hloprof_profile::{Calibration, Profile};
use hloprof_runtime_shim::{Recorder, TIMER_STEP, check_up};

use super::packages::{Cuda, cure_for_unused_gpu, unfit_plugin};
use super::{Event, Finding, trial};
use crate::Result;
use crate::child::Channel;

/// Its platform and version, and each device's id and clock.
pub type BackEnd = (Platform, String, Vec<(u32, Device)>);

/// JAX as it is installed here.
pub trait Installation {
    fn python_version(&self) -> String;
    fn require_jax(&self) -> Result<()>;
    /// The name and the version of each. Of two with one name, the last is used.
    fn packages(&self) -> Result<Vec<(String, String)>>;
    fn start(&self) -> Result<BackEnd>;
    /// Runs the trial program without hloprof, on arrays of these sizes.
    fn run_plain(&self, device_id: u32, sizes: [u32; 2]) -> Result<()>;
    /// Measures that program. It also says whether the results are the same, but for `rounding`.
    fn measure(&self, mode: Mode, iterations: usize, rounding: f64) -> Result<(Profile, bool)>;
}

/// With no ids, it checks every device.
pub fn check(
    jax: &impl Installation,
    recorder: &Recorder,
    device_ids: &[u32],
    parent: &Channel,
) -> io::Result<()> {
    let checks = Checks { jax, recorder, parent };
    checks.machine(device_ids).and_then(|()| parent.send(&Event::End))
}

struct Checks<'a, J> {
    jax: &'a J,
    recorder: &'a Recorder,
    parent: &'a Channel,
}

impl<J: Installation> Checks<'_, J> {
    fn report(&self, finding: Finding) -> io::Result<()> {
        self.parent.send(&Event::Finding(finding))
    }

    fn machine(&self, device_ids: &[u32]) -> io::Result<()> {
        let title = format!("hloprof {}, on Python {}", env!("CARGO_PKG_VERSION"), self.jax.python_version());
        self.parent.send(&Event::Heading(title))?;
        let packages = match self.jax.require_jax().and_then(|()| self.jax.packages()) {
            Ok(packages) => of_jax(packages),
            Err(error) => return self.report(Finding::failed("JAX", error)),
        };
        let listed: Vec<_> = packages.iter().map(|(name, version)| format!("{name} {version}")).collect();
        let listed = if listed.is_empty() { "from a source tree".to_owned() } else { listed.join(", ") };
        self.report(Finding::judged("JAX", listed, None))?;
        // Before JAX starts, which the wrong plugin may crash.
        let (cuda, asked_for) = (Cuda::of_this_machine(), std::env::var("JAX_PLATFORMS").unwrap_or_default());
        unfit_plugin(cuda.as_ref(), &packages, &asked_for).map_or(Ok(()), |unfit| self.report(unfit))?;

        self.parent.send(&Event::Stage("starting JAX".to_owned()))?;
        let (platform, version, devices) = match self.jax.start() {
            Ok(back_end) => back_end,
            Err(error) => {
                let cure =
                    "Check JAX_PLATFORMS, and that jax, jaxlib and the GPU's plugin are of one version";
                return self.report(Finding::judged(
                    "back end",
                    format!("JAX does not start: {}", error.brief()),
                    Some(cure),
                ));
            }
        };
        let mut found =
            format!("{platform}, with {} device{}", devices.len(), if devices.len() == 1 { "" } else { "s" });
        let mut cure = None;
        if platform.is_gpu() {
            found += &format!(" ({})", version.lines().last().unwrap_or_default());
        } else if asked_for.is_empty() {
            cure =
                cure_for_unused_gpu(cuda.as_ref(), &packages, |file| std::fs::exists(file).unwrap_or(false));
        }
        self.report(Finding::judged("back end", found, cure.as_deref()))?;

        let known: Vec<_> = devices.iter().map(|(id, _)| *id).collect();
        if let Some(unknown) = device_ids.iter().find(|id| !known.contains(id)) {
            let message = format!("JAX has no device {unknown} here. Give --device one of {known:?}");
            return self.parent.send(&Event::WrongCall(message));
        }
        let mut chosen =
            devices.into_iter().filter(|(id, _)| device_ids.is_empty() || device_ids.contains(id));
        chosen.try_for_each(|(id, clock)| self.device(platform, id, clock))
    }

    fn device(&self, platform: Platform, id: u32, clock: Device) -> io::Result<()> {
        let name = format!("{platform}:{id}");
        let stage = |activity: String| self.parent.send(&Event::Stage(activity));
        self.parent.send(&Event::Heading(name.clone()))?;
        stage(format!("checking the clock of {name}"))?;
        let findings = self.clock(clock).unwrap_or_else(|error| vec![Finding::failed("clock", error)]);
        let is_sound = findings.iter().all(|finding| finding.has_passed != Some(false));
        findings.into_iter().try_for_each(|finding| self.report(finding))?;
        if !is_sound {
            return self.report(Finding::fact("profiles", "not tried, as they need a sound clock"));
        }

        stage(format!("running a plain program on {name}"))?;
        if let Err(error) = self.jax.run_plain(id, trial::sizes(platform)) {
            let cure = "It fails without hloprof. Free the device's memory, or repair JAX's installation";
            return self.report(Finding::judged("plain program", error.brief(), Some(cure)));
        }
        let mut modes = Mode::ALL;
        modes.sort_by_key(|mode| mode.changes_schedule());
        modes.into_iter().try_for_each(|mode| {
            stage(format!("profiling it in {mode} mode on {name}"))?;
            self.report(trial::in_mode(self.jax, mode))
        })
    }

    fn clock(&self, device: Device) -> Result<Vec<Finding>> {
        self.recorder.open(device)?;
        let clock = self.recorder.clock(device)?;
        let place = clock.info().pci_bus_id.map(|id| format!(", at PCI {id}")).unwrap_or_default();
        self.report(Finding::fact("device", clock.info().model + &place))?;
        self.report(Finding::fact("driver", clock.describe()))?;
        let calibration = Calibration::of(&clock.info(), &clock.calibrate()?);
        let steps = calibration.and_then(|it| it.steps_for_short_kernels());
        let judged = check_up(&*clock)?.into_iter().map(|it| match steps {
            Some(steps) if it.subject == TIMER_STEP && it.cure.is_none() => Finding {
                cure: Some(format!(
                    "One reading cannot tell a short kernel's time, so times are means. Record {steps} steps or more"
                )),
                ..Finding::fact(it.subject, it.found)
            },
            _ => Finding::judged(it.subject, it.found, it.cure),
        });
        Ok(judged.collect())
    }
}

fn of_jax(packages: Vec<(String, String)>) -> Vec<(String, String)> {
    let is_plugin =
        |name: &str| name.starts_with("jax-") && (name.ends_with("-plugin") || name.ends_with("-pjrt"));
    let named = packages.into_iter().map(|(name, version)| (name.to_lowercase().replace('_', "-"), version));
    let ours = named.filter(|(name, _)| name == "jax" || name == "jaxlib" || is_plugin(name));
    let by_length: BTreeMap<_, _> = ours.map(|(name, version)| ((name.len(), name), version)).collect();
    by_length.into_iter().map(|((_, name), version)| (name, version)).collect()
}
