//! The handler that puts a stamp into a CUDA graph as a [`Node`], where XLA would capture its launch.

use std::cell::Cell;
use std::ffi::CStr;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use super::abi::{self, ByteSpan, CallFrame, Header, Status};
use super::record_abi::{self as record, Argument, Command, Frame};
use super::{device_of, in_graph, serve, tag_of};
use crate::gpu::SLOT;
use crate::{Error, Node, NodeMemory, Placement, Platform, Recorder, Tag};

const CUDA: Platform = Platform::Cuda;
/// XLA knows the code by its address, and reads it up to the NUL.
static PTX: &str = concat!(include_str!("../cuda/node.ptx"), "\0");

/// That of the XLA which last asked a CUDA handler for its metadata.
static API: AtomicPtr<abi::Api> = AtomicPtr::new(ptr::null_mut());
static IS_REGISTERED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Of the graph that this thread is recording.
    static LAST_SIDE_STAMP: Cell<Option<(Tag, Command)>> = const { Cell::new(None) };
}

pub(super) fn note_api(api: *const abi::Api) {
    API.store(api.cast_mut(), Ordering::SeqCst);
}

/// A stamp has run outside any recording, so the last one's graph may be gone.
pub(super) fn forget_side_stamp() {
    LAST_SIDE_STAMP.set(None);
}

pub(crate) fn records_nodes() -> bool {
    IS_REGISTERED.load(Ordering::SeqCst)
}

/// Registers [`crate::handler`] for `target` on CUDA, together with a handler that can follow a
/// [`crate::Plan`]. JAX has no way to pass that one on.
///
/// Call it after [`crate::stream_handler`] has been registered, and before a device is opened. If it says
/// false, this XLA has another interface for recording, or none, and nothing was registered.
pub fn register_node_recorder(target: &str, jaxlib_version: &str) -> bool {
    // SAFETY: XLA's table of functions is static.
    let Some(api) = (unsafe { API.load(Ordering::SeqCst).as_ref() }) else { return false };
    let is_known = jaxlib_version == record::JAXLIB
        && (api.version.major, api.version.minor) == record::API_VERSION
        && api.header.struct_size == size_of::<record::Api>();
    let span = |text: &str| ByteSpan { start: text.as_ptr(), length: text.len() };
    let mut registration = record::Registration {
        header: Header::sized(size_of::<record::Registration>()),
        name: span(target),
        platform: span(CUDA.xla_name()),
        handlers: [None, None, None, Some(in_graph::<{ CUDA as usize }>), Some(handler)],
        traits: abi::TRAIT_COMMAND_BUFFER_COMPATIBLE,
    };
    // SAFETY: the arguments are those of this version, and XLA copies the names.
    let is_registered = is_known
        && unsafe { checked(api, (api.register_handler)(ptr::from_mut(&mut registration).cast())).is_ok() };
    IS_REGISTERED.fetch_or(is_registered, Ordering::SeqCst);
    is_registered
}

/// Frees an error of XLA's, and gives its message.
unsafe fn checked(api: &abi::Api, error: Status) -> Result<(), String> {
    if error.is_null() {
        return Ok(());
    }
    let header = Header::sized(size_of::<abi::ErrorDetails>());
    let mut details = abi::ErrorDetails { header, error, message: c"".as_ptr(), code: 0 };
    // SAFETY: the message lives until the error is destroyed.
    unsafe {
        (api.error_details)(&mut details);
        let message = CStr::from_ptr(details.message).to_string_lossy().into_owned();
        (api.destroy_error)(&mut details);
        Err(message)
    }
}

unsafe extern "C" fn handler(frame: *mut CallFrame) -> Status {
    // SAFETY: XLA passes a frame that is valid for the call.
    unsafe {
        serve(&*frame, abi::TRAIT_COMMAND_BUFFER_COMPATIBLE, record::STAGE_RECORD, |frame| add_stamp(frame))
    }
}

/// # Safety
/// Here and below, the frames are those that XLA made for the current call.
unsafe fn add_stamp(frame: &CallFrame) -> Result<(), Status> {
    // SAFETY: passed on to the caller.
    unsafe {
        let (tag, recorder) = (tag_of(frame)?, Recorder::global());
        let memory = recorder.clock(device_of(frame, CUDA)?).ok().and_then(|it| it.node_memory(tag.module));
        let added = recording_of(frame).and_then(|recording| match recorder.node(tag).zip(memory) {
            None => checked(&*frame.api, ((*recording.api).request_stream_capture)(recording.context)),
            // A node has no buffer of XLA's, so there is never anything to update.
            Some((Some(node), memory)) if recording.action == record::ACTION_CREATE => {
                add_node(&*frame.api, recording, tag, node, memory)
            }
            Some(_) => Ok(()),
        });
        if let Err(cause) = added {
            let cure = "Set HLOPROF_STAMPS=in_line, and report this to hloprof";
            recorder
                .note_failure(tag.module, Error::Driver { action: "put a stamp into a graph", cause, cure });
        }
    }
    Ok(())
}

unsafe fn recording_of(frame: &CallFrame) -> Result<&Frame, String> {
    let header = Header::sized(size_of::<record::FindExtension>());
    let mut query = record::FindExtension {
        header,
        context: frame.context,
        kind: record::EXTENSION.kind,
        found: ptr::null(),
    };
    // SAFETY: this handler is registered only with an XLA that has the longer table.
    unsafe {
        checked(&*frame.api, ((*frame.api.cast::<record::Api>()).find_extension)(&mut query))?;
        let extension = query.found.as_ref().filter(|it| it.id == record::EXTENSION);
        extension
            .and_then(|it| it.frame.as_ref())
            .ok_or_else(|| "XLA records graphs in an unknown way".to_owned())
    }
}

fn by_value<T>(value: &T) -> Argument {
    Argument {
        address: ptr::from_ref(value).cast(),
        size: size_of::<T>() as i64,
        kind: record::ARGUMENT_BY_VALUE,
    }
}

unsafe fn add_node(
    api: &abi::Api,
    recording: &Frame,
    tag: Tag,
    node: Node,
    memory: NodeMemory,
) -> Result<(), String> {
    let stage_at = if node.flushes { 0 } else { memory.staging + u64::from(node.place) * SLOT as u64 };
    let values = [
        by_value(&memory.buffer),
        by_value(&memory.capacity),
        by_value(&tag.module.0),
        by_value(&node.marked_site),
        by_value(&stage_at),
        by_value(&memory.staging),
    ];
    let arguments = record::Arguments { first: values.as_ptr(), count: values.len() as i64 };
    let (threads, is_side) =
        (if node.flushes { node.place + 1 } else { 1 }, node.placement == Placement::Side);
    let launch = |dependencies: &[Command]| {
        let mut command = ptr::null();
        // SAFETY: the arguments follow the parameters of `hloprof_stamp` in node.ptx, and XLA copies them.
        unsafe {
            let status = ((*recording.api).create_launch)(
                recording.context,
                c"hloprof_stamp".as_ptr(),
                PTX.as_ptr(),
                PTX.len() as i64 - 1,
                record::FORMAT_PTX,
                record::Dimensions { grid: [1; 3], block: [threads as i32, 1, 1], cluster: [0; 3] },
                0,
                i32::from(!is_side),
                &arguments,
                dependencies.as_ptr(),
                dependencies.len() as u32,
                &mut command,
            );
            checked(api, status).map(|()| command)
        }
    };
    let awaited = node.after.and_then(|site| LAST_SIDE_STAMP.take().filter(|it| it.0 == Tag { site, ..tag }));
    let command = match awaited {
        // XLA may have ended the graph inside the row. Graphs run in turn, so then there is nothing to wait for.
        Some((_, side_stamp)) => launch(&[side_stamp]).or_else(|_| launch(&[]))?,
        None => launch(&[])?,
    };
    if is_side {
        LAST_SIDE_STAMP.set(Some((tag, command)));
    } else {
        // SAFETY: the list is empty, and has room for several.
        unsafe { (*recording.commands, *recording.command_count) = (command, 1) };
    }
    Ok(())
}
