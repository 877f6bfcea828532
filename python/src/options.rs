//! The arguments of `measure` and `trace`, and the settings of a job. They are checked without JAX.

use std::io::{stderr, stdout};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::Mutex;

use hloprof_instrument::Selection;
use hloprof_session::{Purpose, Store, Window};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::destination::Destination;
use crate::errors::{failure, wrong_value};

type Any<'a, 'py> = &'a Bound<'py, PyAny>;

pub fn count(name: &str, value: Any<'_, '_>, least: usize) -> PyResult<usize> {
    match value.extract::<u128>().map(|count| count.try_into().unwrap_or(usize::MAX)) {
        Ok(count) if count >= least => Ok(count),
        _ => Err(wrong_value(format!("{name} must be a whole number of at least {least}, not {value:?}"))),
    }
}

/// From none, one or several globs.
pub fn patterns(value: Any<'_, '_>) -> PyResult<Selection> {
    let all: PyResult<Vec<String>> = match value {
        _ if !value.is_truthy()? && !value.is_instance_of::<PyString>() => Ok(Vec::new()),
        _ if value.is_instance_of::<PyString>() => value.extract().map(|one| vec![one]),
        _ => value.try_iter()?.map(|pattern| pattern?.extract()).collect(),
    };
    Selection::new(&all?).map_err(wrong_value)
}

#[pyclass(frozen)]
pub struct Options {
    pub options: hloprof_session::Options,
    pub purpose: Purpose,
    /// A job's, until its session takes it.
    destination: Mutex<Option<Destination>>,
}

/// What `measure` and `trace` both take: mode, ops, budget and kernel details.
type Common<'py> = (String, Bound<'py, PyAny>, Bound<'py, PyAny>, Bound<'py, PyAny>);

impl Options {
    fn new(
        (mode, ops, budget, details): Common<'_>,
        modules: Vec<String>,
        window: Window,
        purpose: Purpose,
    ) -> PyResult<Self> {
        let options = hloprof_session::Options {
            mode: mode.parse().map_err(wrong_value)?,
            ops: patterns(&ops)?.patterns().to_vec(),
            budget: count("budget", &budget, 0)?,
            kernel_details: details.is_truthy()?,
            modules,
            window,
        };
        Ok(Self { options, purpose, destination: Mutex::default() })
    }

    pub fn hand_destination_to(&self, store: &Store) -> PyResult<()> {
        let destination = self.destination.lock().map_err(failure)?.take();
        destination.into_iter().for_each(|destination| store.keep_saved(Box::new(destination)));
        Ok(())
    }

    fn of_job(
        settings: &str,
        output: PathBuf,
        stream: BorrowedFd<'_>,
        announces_path: bool,
    ) -> PyResult<Self> {
        let settings: serde_json::Value = serde_json::from_str(settings).map_err(failure)?;
        let destination = Mutex::new(Some(Destination::new(output, stream, &settings, announces_path)));
        let shows_all = settings["all"] == true;
        let mut options: hloprof_session::Options = serde_json::from_value(settings).map_err(failure)?;
        if shows_all && options.modules.is_empty() {
            options.modules.push("*".to_owned());
        }
        Ok(Self { options, purpose: Purpose::Job, destination })
    }
}

#[pymethods]
impl Options {
    #[staticmethod]
    fn for_measure(common: Common<'_>, warmup: Any<'_, '_>, iterations: Any<'_, '_>) -> PyResult<Self> {
        let (iterations, warm_ups) =
            (count("iterations", iterations, 1)? as u64, count("warmup", warmup, 1)? as u64);
        Self::new(common, Vec::new(), Window::default(), Purpose::Benchmark { warm_ups, iterations })
    }

    #[staticmethod]
    fn for_trace(
        common: Common<'_>,
        modules: Any<'_, '_>,
        skip: Any<'_, '_>,
        steps: Option<Any<'_, '_>>,
        seconds: Option<Any<'_, '_>>,
        every: Any<'_, '_>,
    ) -> PyResult<Self> {
        let above_zero = |value: Any<'_, '_>| {
            let found = value.extract().ok().filter(|&seconds: &f64| seconds > 0.0);
            found.ok_or_else(|| wrong_value(format!("seconds must be a number above 0, not {value:?}")))
        };
        let window = Window {
            skip: count("skip", skip, 0)? as u64,
            every: count("every", every, 1)? as u64,
            steps: steps.map(|steps| count("steps", steps, 1)).transpose()?.map(|steps| steps as u64),
            seconds: seconds.map(above_zero).transpose()?,
        };
        Self::new(common, patterns(modules)?.patterns().to_vec(), window, Purpose::Block)
    }

    /// From what `hloprof run` hands to Python.
    #[staticmethod]
    fn for_run(settings: &str, output: PathBuf) -> PyResult<Self> {
        Self::of_job(settings, output, stdout().as_fd(), false)
    }

    /// From the value of `HLOPROF` and the words of `HLOPROF_OPTIONS`.
    #[staticmethod]
    fn for_environment(mode: &str, words: Vec<String>, default_output: PathBuf) -> PyResult<Self> {
        let (settings, output) =
            hloprof_cli::job_from_environment(mode, &words, default_output).map_err(failure)?;
        Self::of_job(&settings, output, stderr().as_fd(), true)
    }

    #[getter]
    fn mode(&self) -> &'static str {
        self.options.mode.name()
    }

    #[getter]
    fn idle_reason(&self) -> &'static str {
        self.purpose.idle_reason()
    }
}
