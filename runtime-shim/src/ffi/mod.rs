//! The handlers that XLA calls for a stamp.

mod abi;
mod record;
mod record_abi;

use std::ffi::{CStr, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

use self::abi::{CallFrame, Getter, Header, Status};
pub(crate) use self::record::records_nodes;
pub use self::record::register_node_recorder;
use crate::{Device, Launch, ModuleId, Platform, Recorder, Tag, backend};

pub(crate) type Handler = unsafe extern "C" fn(*mut CallFrame) -> Status;

/// The `XLA_FFI_Handler` to register for a platform, as its execute stage.
pub fn handler(platform: Platform) -> *mut c_void {
    backend(platform).graph_handler.map_or(stream_handler(platform), |handler| handler as *mut c_void)
}

/// The same for the stamps that must stay out of graphs.
pub fn stream_handler(platform: Platform) -> *mut c_void {
    backend(platform).stream_handler as *mut c_void
}

// XLA does not tell a handler its platform, so each platform has its own copy of these two.
pub(crate) unsafe extern "C" fn on_stream<const PLATFORM: usize>(frame: *mut CallFrame) -> Status {
    // SAFETY: XLA passes a frame that is valid for the call.
    unsafe { handle(&*frame, const { Platform::ALL[PLATFORM] }, 0) }
}

pub(crate) unsafe extern "C" fn in_graph<const PLATFORM: usize>(frame: *mut CallFrame) -> Status {
    // SAFETY: as above.
    unsafe { handle(&*frame, const { Platform::ALL[PLATFORM] }, abi::TRAIT_COMMAND_BUFFER_COMPATIBLE) }
}

/// # Safety
/// Here and below, `frame` is one that XLA made for the current call.
unsafe fn handle(frame: &CallFrame, platform: Platform, traits: u32) -> Status {
    if platform == Platform::Cuda && !frame.header.extension.is_null() {
        record::note_api(frame.api);
    }
    // SAFETY: passed on to the caller.
    unsafe { serve(frame, traits, abi::STAGE_EXECUTE, |frame| execute(frame, platform)) }
}

/// Answers XLA's question for metadata, or does the work of one stage.
unsafe fn serve(
    frame: &CallFrame,
    traits: u32,
    stage: c_int,
    work: impl FnOnce(&CallFrame) -> Result<(), Status>,
) -> Status {
    // SAFETY: the extension's kind says that it is the larger struct, with metadata to fill in.
    unsafe {
        let extension = frame.header.extension;
        if !extension.is_null() && (*extension).kind == abi::EXTENSION_METADATA {
            let metadata = &mut *(*extension.cast::<abi::MetadataExtension>()).metadata;
            let (major, minor) = abi::API_VERSION;
            metadata.version =
                abi::Version { header: Header::sized(size_of::<abi::Version>()), major, minor };
            metadata.traits = traits;
            return ptr::null_mut();
        }
    }
    if frame.stage != stage {
        return ptr::null_mut();
    }
    match catch_unwind(AssertUnwindSafe(|| work(frame))) {
        Ok(Ok(())) => ptr::null_mut(),
        Ok(Err(status)) => status,
        // SAFETY: passed on to the caller.
        Err(_) => unsafe { error(frame, c"hloprof: bug: a stamp panicked") },
    }
}

unsafe fn execute(frame: &CallFrame, platform: Platform) -> Result<(), Status> {
    // SAFETY: the frame's table of functions and its attributes live as long as the frame.
    unsafe {
        let api = &*frame.api;
        let (tag, device) = (tag_of(frame)?, device_of(frame, platform)?);
        record::forget_side_stamp();
        let (stream, run) = if platform.is_gpu() {
            (query(frame, api.stream, ptr::null_mut())?, 0)
        } else {
            (ptr::null_mut(), query(frame, api.run_id, 0)? as u64)
        };
        let launch = Launch { stream, run, is_gated: attribute(frame, "gated") == Some(1) };
        Recorder::global().stamp(device, tag, launch);
    }
    Ok(())
}

unsafe fn tag_of(frame: &CallFrame) -> Result<Tag, Status> {
    // SAFETY: passed on to the caller.
    unsafe {
        match (attribute(frame, "module"), attribute(frame, "site")) {
            (Some(module), Some(site)) => Ok(Tag { module: ModuleId(module), site }),
            _ => Err(error(frame, c"hloprof: a stamp needs the i64 attributes `module` and `site`")),
        }
    }
}

unsafe fn device_of(frame: &CallFrame, platform: Platform) -> Result<Device, Status> {
    // SAFETY: passed on to the caller.
    Ok(Device { platform, ordinal: unsafe { query(frame, (*frame.api).device_ordinal, 0) }? as u32 })
}

unsafe fn query<T>(frame: &CallFrame, getter: Getter<T>, out: T) -> Result<T, Status> {
    let mut query =
        abi::Query { header: Header::sized(size_of::<abi::Query<T>>()), context: frame.context, out };
    // SAFETY: the getter writes `out` and keeps no pointer.
    let status = unsafe { getter(&mut query) };
    if status.is_null() { Ok(query.out) } else { Err(status) }
}

unsafe fn attribute(frame: &CallFrame, name: &str) -> Option<u32> {
    let attributes = &frame.attributes;
    // SAFETY: the three arrays have `size` entries, and a value is read only as the type it is tagged.
    unsafe {
        let index = (0..attributes.size as usize).find(|&index| {
            let key = &**attributes.names.add(index);
            key.length == name.len() && slice::from_raw_parts(key.start, key.length) == name.as_bytes()
        })?;
        if *attributes.types.add(index) != abi::ATTRIBUTE_SCALAR {
            return None;
        }
        let scalar = &*(*attributes.values.add(index)).cast::<abi::Scalar>();
        (scalar.data_type == abi::TYPE_S64)
            .then(|| scalar.value.cast::<i64>().read_unaligned().try_into().ok())?
    }
}

unsafe fn error(frame: &CallFrame, message: &CStr) -> Status {
    let header = Header::sized(size_of::<abi::ErrorArguments>());
    let mut arguments =
        abi::ErrorArguments { header, message: message.as_ptr(), code: abi::ERROR_INVALID_ARGUMENT };
    // SAFETY: XLA copies the message.
    unsafe { ((*frame.api).create_error)(&mut arguments) }
}
