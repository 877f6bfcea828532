//! The keyword arguments that choose a view, and `hloprof.diff`.

use std::io::stdout;
use std::str::FromStr;

use hloprof_report::{Comparison, Screen, View};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use strum::VariantNames;

use crate::errors::{failure, wrong_value};
use crate::options::{count, patterns};
use crate::profile::Profile;
use crate::to_python;

pub fn named<T: FromStr + VariantNames>(what: &str, name: &str) -> PyResult<T> {
    name.parse()
        .map_err(|_| wrong_value(format!("{what} must be one of {}, not {name:?}", T::VARIANTS.join(", "))))
}

pub fn raised(error: hloprof_cli::Error) -> PyErr {
    match error {
        hloprof_cli::Error::WrongCall(cause) => wrong_value(cause),
        other => failure(other),
    }
}

/// Python's `print` may go to a terminal, but a string holds no colours and loses no rows.
pub fn printed() -> Screen {
    Screen { width: hloprof_cli::screen_of(&stdout()).width, ..Screen::default() }
}

/// The options of `hloprof report`, under the same names.
pub fn view(options: Option<&Bound<'_, PyDict>>) -> PyResult<View> {
    let mut view = View::default();
    for (key, value) in options.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
        match key.extract::<String>()?.as_str() {
            "all" => view.all = value.is_truthy()?,
            "by" => view.by = Some(named("by", &value.extract::<String>()?)?),
            "depth" => view.depth = Some(count("depth", &value, 1)?),
            "device" => view.device = Some(value.extract()?),
            "filter" => view.filter = Some(value.extract()?),
            "modules" => view.modules = patterns(&value)?,
            "ops" => view.ops = patterns(&value)?,
            "sort" => view.sort = named("sort", &value.extract::<String>()?)?,
            "top" => view.top = Some(count("top", &value, 1)?),
            "width" => view.screen.width = Some(count("width", &value, hloprof_cli::NARROWEST.into())?),
            "wide" if value.is_truthy()? => view.screen.width = Some(Screen::UNLIMITED),
            "wide" => {}
            other => return Err(PyTypeError::new_err(format!("unexpected keyword argument {other:?}"))),
        }
    }
    Ok(view)
}

/// What has changed between two profiles. Printing it gives the table.
#[pyclass(frozen, module = "hloprof")]
pub struct Diff(Comparison);

#[pymethods]
impl Diff {
    /// One dict for each program that both have, with its steps, "findings", "lines", "scopes" and "changes", the largest first.
    #[getter]
    fn programs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.0.programs)
    }

    #[getter]
    fn warnings(&self) -> Vec<String> {
        self.0.warnings.clone()
    }

    fn _repr_html_(&self) -> String {
        hloprof_report::comparison_frame(&self.0)
    }

    fn __repr__(&self) -> String {
        hloprof_report::comparison_table(&self.0, None, printed())
    }
}

/// Compares two profiles. With `all`, also their set-up programs.
#[pyfunction]
#[pyo3(signature = (before, after, *, all=false))]
pub fn diff(before: &Profile, after: &Profile, all: bool) -> PyResult<Diff> {
    Ok(Diff(Comparison::of(before.content()?, after.content()?, all)))
}
