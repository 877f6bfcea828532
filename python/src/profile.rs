//! `hloprof.Profile`.

use std::path::PathBuf;
use std::sync::OnceLock;

use hloprof_cli::write_atomically;
use hloprof_profile::Row;
use hloprof_report::{Format, View};
use pyo3::exceptions::{PyImportError, PyKeyError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict};

use crate::errors::{failure, wrong_value};
use crate::to_python;
use crate::views::{named, printed, raised, view};

/// What each op cost. Printing it gives the table.
#[pyclass(frozen, mapping, module = "hloprof")]
pub struct Profile(OnceLock<hloprof_profile::Profile>);

impl From<hloprof_profile::Profile> for Profile {
    fn from(profile: hloprof_profile::Profile) -> Self {
        Self(profile.into())
    }
}

impl Profile {
    pub fn fill(&self, content: hloprof_profile::Profile) {
        self.0.get_or_init(|| content);
    }

    pub fn content(&self) -> PyResult<&hloprof_profile::Profile> {
        self.0
            .get()
            .ok_or_else(|| failure("the profile is still being recorded: read it after its `with` block"))
    }

    fn text(&self, format: Format, view: &View) -> PyResult<String> {
        let report = format.render(self.content()?, view).map_err(|error| raised(error.into()))?;
        String::from_utf8(report.content).map_err(failure)
    }

    fn find(&self, name: &str) -> PyResult<Option<&Row>> {
        Ok(self.content()?.row(name.trim_start_matches('%')))
    }
}

#[pymethods]
impl Profile {
    /// One dict for each op and device: the most expensive kernel first, each followed by its fused ops.
    /// It takes the options of `table`, and with `by` gives the lines of that roll-up.
    #[pyo3(signature = (**options))]
    fn rows<'py>(
        &self,
        py: Python<'py>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        py.import("json")?.call_method1("loads", (self.text(Format::Json, &view(options)?)?,))
    }

    /// `rows` as a DataFrame, with the same options.
    #[pyo3(signature = (**options))]
    fn to_pandas<'py>(
        &self,
        py: Python<'py>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let pandas = py.import("pandas").map_err(|error| {
            PyImportError::new_err(format!("to_pandas needs pandas: pip install pandas ({error})"))
        })?;
        let columns = hloprof_report::columns(&view(options)?);
        // A column of nothing but nulls would hold objects.
        let figures = columns
            .iter()
            .filter(|name| (name.ends_with("_us") || name.ends_with("share")) && *name != "iterations_us");
        let types = figures.map(|name| (name, "float64")).into_py_dict(py)?;
        let frame = pandas.call_method(
            "DataFrame",
            (self.rows(py, options)?,),
            Some(&[("columns", &columns)].into_py_dict(py)?),
        )?;
        frame.call_method1("astype", (types,))
    }

    /// One dict for each module and device, with the time of its step.
    fn steps<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let runs = self
            .content()?
            .modules
            .iter()
            .flat_map(|module| module.runs.iter().map(move |run| (module, run)));
        let steps = runs.map(|(module, run)| {
            serde_json::json!({
                "module": module.name,
                "module_id": module.id,
                "device": run.device,
                "count": run.steps,
                "time_us": run.step.map(|step| step.median_us),
                "error_us": run.step.and_then(|step| step.error_us),
                "iterations_us": run.iterations_us,
                "period_us": run.period_us,
                "idle_us": run.idle_us,
                "peak_bytes": module.peak_bytes(),
                "added_us": run.added_us,
                "sm_clock_mhz": run.sm_clock_mhz,
            })
        });
        to_python(py, &steps.collect::<Vec<_>>())
    }

    /// One dict for each of the job's compiles, in their order. `cause` says what made a recompile.
    fn compiles<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.content()?.compiles.as_deref().unwrap_or_default())
    }

    /// One dict for each process of a job, with where its time went.
    fn wall_clock<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let clocks = self.content()?.wall_clocks.iter().flatten();
        let clocks = clocks
            .map(|it| serde_json::json!({ "device": it.device, "whole": it.whole, "steady": it.steady }));
        to_python(py, &clocks.collect::<Vec<_>>())
    }

    /// The op's row, by its name or its alias. Where several have it, that of the most expensive module and
    /// its first device.
    fn __getitem__<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, self.find(name)?.ok_or_else(|| PyKeyError::new_err(name.to_owned()))?)
    }

    fn __contains__(&self, name: &str) -> PyResult<bool> {
        Ok(self.find(name)?.is_some())
    }

    /// What was left alone or lost, and why.
    #[getter]
    fn warnings(&self) -> PyResult<Vec<String>> {
        Ok(self.content()?.warnings.clone())
    }

    /// Which calls and programs were recorded, where that was not all of them.
    #[getter]
    fn notes(&self) -> PyResult<Vec<String>> {
        Ok(self.content()?.notes.clone().unwrap_or_default())
    }

    /// One dict for each device that ran anything.
    #[getter]
    fn devices<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.content()?.devices)
    }

    /// A module's optimized HLO, before any rewrite. By default, the most expensive module's.
    #[pyo3(signature = (module_id=None))]
    fn hlo(&self, module_id: Option<u32>) -> PyResult<&str> {
        let found = self.content()?.modules.iter().find(|module| module_id.is_none_or(|id| id == module.id));
        found.map(|module| module.hlo.as_str()).ok_or_else(|| PyKeyError::new_err(module_id))
    }

    /// The options are those of `hloprof report`: `all`, `by`, `depth`, `sort`, `top`, `filter`, `ops`,
    /// `modules`, `device`, `width` and `wide`.
    #[pyo3(signature = (**options))]
    fn table(&self, options: Option<&Bound<'_, PyDict>>) -> PyResult<String> {
        self.text(Format::Table, &view(options)?)
    }

    /// One screen: where the time went, the findings, and the most expensive lines and kernels.
    fn brief(&self) -> PyResult<String> {
        let view = View { screen: printed(), ..View::default() };
        hloprof_report::brief(self.content()?, &view, "").map_err(|error| raised(error.into()))
    }

    /// Writes a report, as `hloprof report -o` does. By default the ending of `path` tells the format.
    #[pyo3(signature = (path, format=None, **options))]
    fn export(
        &self,
        path: PathBuf,
        format: Option<&str>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<()> {
        let untold = || {
            wrong_value(format!(
                "the ending of {} tells no format: pass one, such as format=\"html\"",
                path.display()
            ))
        };
        let format =
            format.map_or_else(|| Format::of_path(&path).ok_or_else(untold), |name| named("format", name))?;
        hloprof_cli::export(self.content()?, format, &view(options)?, &path, None).map_err(raised)
    }

    fn _repr_html_(&self) -> Option<String> {
        self.0.get().map(hloprof_report::frame)
    }

    /// For IPython in a terminal, and for a notebook that runs no scripts.
    fn _repr_pretty_(&self, printer: &Bound<'_, PyAny>, _is_cycle: bool) -> PyResult<()> {
        let text = if self.0.get().is_some() { self.brief()? } else { self.__repr__() };
        printer.call_method1("text", (text,)).map(drop)
    }

    /// Writes the file whole or not at all.
    fn save(&self, path: PathBuf) -> PyResult<()> {
        write_atomically(&path, &self.content()?.to_bytes())
            .map_err(|error| failure(format!("cannot write {}: {error}", path.display())))
    }

    /// One that cannot be read until a session has filled it.
    #[staticmethod]
    fn _pending() -> Self {
        Self(OnceLock::new())
    }

    /// The content of the file that `save` writes.
    fn __bytes__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.content()?.to_bytes()))
    }

    fn __str__(&self) -> PyResult<String> {
        self.text(Format::Table, &View { screen: printed(), ..View::default() })
    }

    fn __repr__(&self) -> String {
        let Some(profile) = self.0.get() else { return "<hloprof.Profile, still being recorded>".to_owned() };
        let names: Vec<_> =
            profile.modules.iter().map(|module| hloprof_report::inert(&module.name)).collect();
        let names = if names.is_empty() { "nothing".to_owned() } else { names.join(", ") };
        format!("<hloprof.Profile of {names}: {} rows>", profile.rows().count())
    }
}

/// Opens a saved profile. It needs no JAX.
#[pyfunction]
pub fn load(path: PathBuf) -> PyResult<Profile> {
    hloprof_cli::load(&path).map(Profile::from).map_err(failure)
}
