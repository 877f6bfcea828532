//! What the compiler hook and the FFI need of the native side.

use std::collections::BTreeMap;
use std::io::Write;

use hloprof_instrument::{STAMP_TARGET, STREAM_STAMP_TARGET};
use hloprof_profile::{HloProto, Place};
use hloprof_runtime_shim::{Device, Platform, handler, register_node_recorder, stream_handler};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::DEVICES;
use crate::errors::{exception, failure};

pub fn platform(name: &str) -> PyResult<Platform> {
    name.parse().map_err(failure)
}

/// JAX keeps a handler for any other spelling, and never delivers it.
#[pyfunction]
pub fn xla_name(platform_name: &str) -> PyResult<&'static str> {
    platform(platform_name).map(Platform::xla_name)
}

/// The FFI handlers of stamps by their targets, for `jax.ffi.register_ffi_target`.
#[pyfunction]
pub fn stamp_handlers<'py>(
    py: Python<'py>,
    platform_name: &str,
) -> PyResult<BTreeMap<&'static str, Bound<'py, PyAny>>> {
    let platform = platform(platform_name)?;
    // SAFETY: a function needs no destructor. The capsule has no name, as jaxlib expects.
    let capsule = |handler| unsafe {
        Bound::from_owned_ptr_or_err(py, pyo3::ffi::PyCapsule_New(handler, std::ptr::null(), None))
    };
    Ok(BTreeMap::from([
        (STAMP_TARGET, capsule(handler(platform))?),
        (STREAM_STAMP_TARGET, capsule(stream_handler(platform))?),
    ]))
}

/// Says whether it has registered the graph stamps' target with XLA itself, which JAX then must not.
#[pyfunction]
pub fn registers_itself(target: &str, platform_name: &str, jaxlib_version: &str) -> PyResult<bool> {
    let can_record = target == STAMP_TARGET && platform(platform_name)? == Platform::Cuda;
    Ok(can_record && register_node_recorder(target, jaxlib_version))
}

/// `ordinal` is XLA's number for the device, and `id` is JAX's. `process` is `None` in a job of one.
#[pyfunction]
pub fn open_device(
    py: Python<'_>,
    platform_name: &str,
    ordinal: u32,
    id: u32,
    host: String,
    process: Option<u32>,
) -> PyResult<()> {
    let device = Device { platform: platform(platform_name)?, ordinal };
    let place = Place { name: format!("{platform_name}:{id}"), host: process.and(Some(host)), process };
    py.detach(|| DEVICES.open(device, place)).map_err(exception)
}

/// Use it only where no result can be waited for.
#[pyfunction]
pub fn wait_for_devices(py: Python<'_>) -> PyResult<()> {
    py.detach(|| DEVICES.recorder.wait()).map_err(failure)
}

#[pyfunction]
pub fn module_name(proto: &[u8]) -> String {
    hloprof_session::module_name(proto)
}

/// `parsed` with the literals of `original`, and the shardings of the module that it `replaces`.
#[pyfunction]
pub fn completed_proto<'py>(
    py: Python<'py>,
    parsed: &[u8],
    original: &[u8],
    replaces: &[u8],
) -> PyResult<Bound<'py, PyBytes>> {
    let mut parts = py
        .detach(|| HloProto::for_the_hook(parsed, original))
        .ok_or_else(|| failure("its executable has not kept all of its constants"))?;
    // JAX 0.12.2 takes the shardings of arguments and results from the module that it gets back.
    parts.extend(HloProto::shardings(replaces).map(Into::into));
    PyBytes::new_with(py, parts.iter().map(|part| part.len()).sum(), |mut bytes| {
        Ok(parts.iter().try_for_each(|part| bytes.write_all(part))?)
    })
}
