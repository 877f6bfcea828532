//! XLA's interface for handlers that record graph nodes themselves (`xla/ffi/api/record_c_api.h`).
//!
//! It changes from release to release. These are its structs in the one release that is named here.

use std::ffi::{c_char, c_int, c_void};

use super::Handler;
use super::abi::{self, ByteSpan, Header, Status};

pub const JAXLIB: &str = "0.11.2";
pub const API_VERSION: (c_int, c_int) = (0, 4);
pub const EXTENSION: ExtensionId = ExtensionId { kind: 128, major: 0, minor: 1 };
pub const STAGE_RECORD: c_int = 4;
pub const ACTION_CREATE: c_int = 0;
pub const FORMAT_PTX: c_int = 0;
pub const ARGUMENT_BY_VALUE: c_int = 1;

/// `XLA_FFI_Command*`, which is opaque.
pub type Command = *const c_void;

#[repr(C)]
pub struct Api {
    pub stable: abi::Api,
    pub find_extension: unsafe extern "C" fn(*mut FindExtension) -> Status,
}

#[repr(C)]
pub struct Registration {
    pub header: Header,
    pub name: ByteSpan,
    pub platform: ByteSpan,
    /// Instantiate, prepare, initialize, execute and record.
    pub handlers: [Option<Handler>; 5],
    pub traits: u32,
}

#[repr(C)]
pub struct FindExtension {
    pub header: Header,
    pub context: *mut c_void,
    pub kind: i64,
    pub found: *const Extension,
}

#[repr(C)]
#[derive(PartialEq, Eq)]
pub struct ExtensionId {
    pub kind: i64,
    pub major: i32,
    pub minor: i32,
}

#[repr(C)]
pub struct Extension {
    pub struct_size: usize,
    pub id: ExtensionId,
    pub next: *const c_void,
    pub frame: *const Frame,
}

#[repr(C)]
pub struct Frame {
    pub context: *mut c_void,
    pub api: *const Functions,
    pub action: c_int,
    /// What the next op waits for. With none, it waits for what this handler's op does.
    pub commands: *mut Command,
    pub command_count: *mut i64,
    pub most_commands: i64,
}

#[repr(C)]
pub struct Dimensions {
    pub grid: [i32; 3],
    pub block: [i32; 3],
    pub cluster: [i32; 3],
}

#[repr(C)]
pub struct Argument {
    pub address: *const c_void,
    pub size: i64,
    pub kind: c_int,
}

#[repr(C)]
pub struct Arguments {
    pub first: *const Argument,
    pub count: i64,
}

#[repr(C)]
pub struct Functions {
    /// The node waits for `dependencies`, and for what the handler's op waits for.
    pub create_launch: unsafe extern "C" fn(
        context: *mut c_void,
        name: *const c_char,
        code: *const u8,
        code_size: i64,
        format: c_int,
        dimensions: Dimensions,
        shared_bytes: u32,
        overlaps: i32,
        arguments: *const Arguments,
        dependencies: *const Command,
        dependency_count: u32,
        created: *mut Command,
    ) -> Status,
    pub before_capture: [*const c_void; 3],
    pub request_stream_capture: unsafe extern "C" fn(context: *mut c_void) -> Status,
}
