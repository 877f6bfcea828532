//! Which of JAX's packages this machine needs.

use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::Finding;
use crate::{Error, Result};

const OLDEST_JAX: &str = "0.6.2";
const OLDEST_WITH_HOOK: &str = "0.10.2";
// The least compute capability and driver of each of JAX's builds.
const CARD_FOR_12: f64 = 5.2;
const DRIVER_FOR_12: u32 = 525;
const CARD_FOR_13: f64 = 7.5;
const DRIVER_FOR_13: u32 = 580;
const PATIENCE: Duration = Duration::from_secs(20);

/// The build of JAX that suits the NVIDIA GPUs. One serves all cards, so the oldest decides.
pub(super) struct Cuda {
    package: &'static str,
    /// Only if it is known not to work.
    why_not_13: Option<String>,
    /// What no package cures.
    obstacle: Option<String>,
}

/// A line for each card. One field at a time, as an unknown one fails the whole query.
fn ask_nvidia_smi(field: &str) -> Vec<String> {
    let (mut command, (sender, answer)) = (Command::new("nvidia-smi"), mpsc::channel());
    command.args([&format!("--query-gpu={field}"), "--format=csv,noheader"]).stdin(Stdio::null());
    thread::spawn(move || sender.send(command.output()));
    let output = answer.recv_timeout(PATIENCE).ok().and_then(|it| it.ok()).filter(|it| it.status.success());
    let text = output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    text.lines().map(|line| line.trim().to_owned()).collect()
}

impl Cuda {
    /// `None` if `nvidia-smi` shows no card.
    pub fn of_this_machine() -> Option<Self> {
        let major = |line: &String| line.split_once('.')?.0.parse().ok();
        let drivers: Vec<u32> = ask_nvidia_smi("driver_version").iter().filter_map(major).collect();
        let driver = *drivers.first()?;
        let mut cards: Vec<f64> =
            ask_nvidia_smi("compute_cap").iter().filter_map(|it| it.parse().ok()).collect();
        cards.sort_by(f64::total_cmp);
        let are_all_known = cards.len() == drivers.len();

        let why_not_13 = match cards.first().filter(|&&oldest| oldest < CARD_FOR_13) {
            Some(oldest) => Some(format!("CUDA 13 has dropped cards of compute capability {oldest:.1}")),
            None => (driver < DRIVER_FOR_13)
                .then(|| format!("CUDA 13 needs driver {DRIVER_FOR_13}, and this is {driver}")),
        };
        if let Some(newest) = cards.last().filter(|&&newest| are_all_known && newest < CARD_FOR_12) {
            let obstacle =
                format!("JAX needs compute capability {CARD_FOR_12}, and the card has {newest:.1}");
            return Some(Self { package: "jax", why_not_13, obstacle: Some(obstacle) });
        }
        let obstacle = (driver < DRIVER_FOR_12)
            .then(|| format!("Update the driver from {driver} to {DRIVER_FOR_12} or newer"));
        let package = if are_all_known && why_not_13.is_none() { "jax[cuda13]" } else { "jax[cuda12]" };
        Some(Self { package, why_not_13, obstacle })
    }

    fn cure(&self, packages: &[(String, String)]) -> String {
        let mut steps: Vec<_> = self.obstacle.iter().cloned().collect();
        // Installing one build leaves the other, and JAX would load both.
        if self.package == "jax[cuda12]" && !of_cuda_13(packages).is_empty() {
            steps.push(format!("Run `pip uninstall {}`", of_cuda_13(packages).join(" ")));
        }
        steps.extend((self.package != "jax").then(|| format!("Install `{}`", self.package)));
        steps.join(". ")
    }
}

fn either_build() -> String {
    format!(
        "`jax[cuda12]` (or `jax[cuda13]`, from compute capability {CARD_FOR_13} and driver {DRIVER_FOR_13} on)"
    )
}

fn of_cuda_13(packages: &[(String, String)]) -> Vec<&str> {
    packages.iter().map(|(name, _)| name.as_str()).filter(|name| name.starts_with("jax-cuda13-")).collect()
}

/// What pip should install here, such as `jax[cuda13]>=0.10.2`.
pub fn jax_package() -> String {
    format!("{}>={OLDEST_WITH_HOOK}", Cuda::of_this_machine().map_or("jax", |cuda| cuda.package))
}

fn is_older(version: &str, than: &str) -> bool {
    let release = |version: &str| -> Vec<u64> {
        version
            .split(|it: char| !it.is_ascii_digit())
            .filter_map(|number| number.parse().ok())
            .take(3)
            .collect()
    };
    !version.is_empty() && release(version) < release(than)
}

/// Why only `trace` mode works with that version of `jax` or `jaxlib`.
pub fn lack_of_hook(package: &str, version: &str) -> Option<String> {
    is_older(version, OLDEST_WITH_HOOK)
        .then(|| format!("{package} {version} lacks the compiler hook, which came in {OLDEST_WITH_HOOK}"))
}

/// For `jax` and `jaxlib`. `version` is `None` if it is not installed, and empty for a source tree.
pub fn require_package(package: &str, version: Option<&str>, python: &str, needs_hook: bool) -> Result<()> {
    let fault = match version {
        None => format!("{package} is not installed"),
        Some(version) if is_older(version, OLDEST_JAX) => {
            format!(
                "{package} {version} is too old: hloprof needs {OLDEST_JAX}, and {OLDEST_WITH_HOOK} to look inside fusions"
            )
        }
        Some(version) if needs_hook && is_older(version, OLDEST_WITH_HOOK) => {
            format!(
                "{package} {version} is too old: the compiler hook came in {OLDEST_WITH_HOOK}, and without it only `trace` mode works"
            )
        }
        Some(_) => return Ok(()),
    };
    let (package, more) = match Cuda::of_this_machine() {
        Some(cuda) => (cuda.package, cuda.obstacle.map(|it| format!(". {it}")).unwrap_or_default()),
        None => ("jax", format!(", with {} or `jax[rocm7-local]` for a GPU", either_build())),
    };
    Err(Error::new(format!(
        "{fault}. Run `{python} -m pip install -U '{package}>={OLDEST_WITH_HOOK}'`{more}"
    )))
}

/// No failure in itself: the old card may be hidden, or the driver's libraries replaced.
pub(super) fn unfit_plugin(
    cuda: Option<&Cuda>,
    packages: &[(String, String)],
    asked_for: &str,
) -> Option<Finding> {
    let may_use_cuda = asked_for.is_empty() || asked_for.contains("cuda") || asked_for.contains("gpu");
    let cuda = cuda.filter(|_| may_use_cuda && !of_cuda_13(packages).is_empty())?;
    let found = format!("JAX's plugin is for CUDA 13, but {}", cuda.why_not_13.as_ref()?);
    Some(Finding { cure: Some(cuda.cure(packages)), ..Finding::fact("plugin", found) })
}

/// A pass on the CPU must not be taken for one on the GPU that JAX has failed to start.
pub(super) fn cure_for_unused_gpu(
    cuda: Option<&Cuda>,
    packages: &[(String, String)],
    exists: impl Fn(&str) -> bool,
) -> Option<String> {
    let (vendor, cure) = match cuda {
        Some(cuda) => ("NVIDIA", cuda.cure(packages)),
        None if exists("/dev/nvidiactl") => ("NVIDIA", format!("Install {}", either_build())),
        None if exists("/dev/kfd") => ("AMD", "Install `jax[rocm7-local]`".to_owned()),
        None => return None,
    };
    Some(format!(
        "JAX does not use this machine's {vendor} GPU. {cure}. Read any warning of JAX's above. To check the \
         CPU, set JAX_PLATFORMS=cpu"
    ))
}

#[test]
fn a_gpu_that_nvidia_smi_does_not_show_is_known_by_its_device_file() {
    let cure = |present: &str| cure_for_unused_gpu(None, &[], |file| file == present);
    assert!(cure("/dev/kfd").unwrap().contains("AMD GPU. Install `jax[rocm7-local]`"));
    assert!(cure("/dev/nvidiactl").unwrap().contains("NVIDIA GPU. Install `jax[cuda12]` (or"));
    assert_eq!(cure("/dev/null"), None);
}
