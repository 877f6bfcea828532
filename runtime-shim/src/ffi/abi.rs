//! The parts of XLA's C interface (`xla/ffi/api/c_api.h`) that a stamp uses.
//!
//! XLA only appends to these structs, so each ends at the last field that we touch. bindgen would need
//! clang and XLA's header to build.

use std::ffi::{c_char, c_int, c_void};

/// The oldest minor version that has all of the below.
pub const API_VERSION: (c_int, c_int) = (0, 3);
pub const EXTENSION_METADATA: c_int = 1;
pub const STAGE_EXECUTE: c_int = 3;
pub const ATTRIBUTE_SCALAR: c_int = 3;
pub const TYPE_S64: c_int = 5;
pub const TRAIT_COMMAND_BUFFER_COMPATIBLE: u32 = 1;
pub const ERROR_INVALID_ARGUMENT: c_int = 3;

/// `XLA_FFI_Error*`; null means success.
pub type Status = *mut c_void;

#[repr(C)]
pub struct Header {
    pub struct_size: usize,
    pub extension: *mut Extension,
}

impl Header {
    pub fn sized(struct_size: usize) -> Self {
        Self { struct_size, extension: std::ptr::null_mut() }
    }
}

#[repr(C)]
pub struct Extension {
    pub struct_size: usize,
    pub kind: c_int,
    pub next: *mut Extension,
}

#[repr(C)]
pub struct MetadataExtension {
    pub base: Extension,
    pub metadata: *mut Metadata,
}

#[repr(C)]
pub struct Metadata {
    pub struct_size: usize,
    pub version: Version,
    pub traits: u32,
}

#[repr(C)]
pub struct Version {
    pub header: Header,
    pub major: c_int,
    pub minor: c_int,
}

#[repr(C)]
pub struct Buffers {
    pub header: Header,
    pub size: i64,
    pub types: *const c_int,
    pub values: *const *const c_void,
}

#[repr(C)]
pub struct Attributes {
    pub header: Header,
    pub size: i64,
    pub types: *const c_int,
    pub names: *const *const ByteSpan,
    pub values: *const *const c_void,
}

#[repr(C)]
pub struct ByteSpan {
    pub start: *const u8,
    pub length: usize,
}

#[repr(C)]
pub struct Scalar {
    pub data_type: c_int,
    pub value: *const c_void,
}

#[repr(C)]
pub struct CallFrame {
    pub header: Header,
    pub api: *const Api,
    pub context: *mut c_void,
    pub stage: c_int,
    pub arguments: Buffers,
    pub results: Buffers,
    pub attributes: Attributes,
}

#[repr(C)]
pub struct ErrorArguments {
    pub header: Header,
    pub message: *const c_char,
    pub code: c_int,
}

/// `destroy_error` reads only as far as `error`.
#[repr(C)]
pub struct ErrorDetails {
    pub header: Header,
    pub error: Status,
    pub message: *const c_char,
    pub code: c_int,
}

/// The arguments of each call that reads one value from the execution context.
#[repr(C)]
pub struct Query<T> {
    pub header: Header,
    pub context: *mut c_void,
    pub out: T,
}

pub type Getter<T> = unsafe extern "C" fn(*mut Query<T>) -> Status;

#[repr(C)]
pub struct Api {
    pub header: Header,
    pub version: Version,
    pub internal: *const c_void,
    pub create_error: unsafe extern "C" fn(*mut ErrorArguments) -> Status,
    pub error_details: unsafe extern "C" fn(*mut ErrorDetails),
    pub destroy_error: unsafe extern "C" fn(*mut ErrorDetails),
    /// Its arguments differ between versions.
    pub register_handler: unsafe extern "C" fn(*mut c_void) -> Status,
    pub stream: Getter<*mut c_void>,
    pub before_run_id: [*const c_void; 11],
    pub run_id: Getter<i64>,
    pub device_ordinal: Getter<i32>,
}
