//! The functions and constants of HIP that we use, and its errors with their cures.
//!
//! hip-sys links HIP at build time, where we must find the copy that XLA has loaded.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::PathBuf;
use std::sync::OnceLock;

use super::library;
use crate::Error;

// An integer, as HIP gains error codes that no enum of ours would hold.
pub type Status = c_uint;
pub type Attribute = c_uint;
type Stream = *mut c_void;
type Module = *mut c_void;
type Function = *mut c_void;
type Properties = *mut c_void;

pub const L2_CACHE_BYTES: Attribute = 19;
pub const WALL_CLOCK_KILOHERTZ: Attribute = 10017;
pub const STREAM_NON_BLOCKING: c_uint = 1;

const OUT_OF_MEMORY: Status = 2;
const INSUFFICIENT_DRIVER: Status = 35;
const NO_DEVICE: Status = 100;
const INVALID_DEVICE: Status = 101;
const INVALID_IMAGE: Status = 200;
const NO_BINARY_FOR_GPU: Status = 209;
const INVALID_KERNEL_FILE: Status = 218;
const OBJECT_INIT_FAILED: Status = 303;
const ILLEGAL_ADDRESS: Status = 700;
const LAUNCH_FAILURE: Status = 719;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        pub struct Hip {
            pub path: PathBuf,
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        impl Hip {
            fn load() -> Result<Self, Error> {
                let (path, library) = library::open()?;
                // SAFETY: the types are those of HIP's header, and the library is never closed.
                let hip = unsafe {
                    Self { $($name: symbol(&library, &path, stringify!($name))?,)* path }
                };
                std::mem::forget(library);
                Ok(hip)
            }
        }

        /// Compiles only if each signature is hip-sys's, given its names for our integers and handles.
        #[cfg(test)]
        mod signatures {
            use std::ffi::{c_char, c_int, c_uint, c_void};

            use hip_sys::hiprt::{
                self, hipDeviceAttribute_t as Attribute, hipError_t as Status, hipFunction_t as Function,
                hipModule_t as Module, hipStream_t as Stream,
            };

            type Properties = *mut hiprt::hipDeviceProp_t;

            $(const _: unsafe extern "C" fn($($parameter),*) -> $result = hiprt::$name;)*
        }
    };
}

functions! {
    hipInit(c_uint) -> Status;
    hipRuntimeGetVersion(*mut c_int) -> Status;
    hipGetErrorString(Status) -> *const c_char;
    hipGetLastError() -> Status;
    hipGetDeviceCount(*mut c_int) -> Status;
    hipGetDevice(*mut c_int) -> Status;
    hipSetDevice(c_int) -> Status;
    hipGetDeviceProperties(Properties, c_int) -> Status;
    hipDeviceGetName(*mut c_char, c_int, c_int) -> Status;
    hipDeviceGetPCIBusId(*mut c_char, c_int, c_int) -> Status;
    hipDeviceGetAttribute(*mut c_int, Attribute, c_int) -> Status;
    hipDeviceSynchronize() -> Status;
    hipModuleLoadData(*mut Module, *const c_void) -> Status;
    hipModuleGetFunction(*mut Function, Module, *const c_char) -> Status;
    hipModuleLaunchKernel(
        Function, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Stream, *mut *mut c_void,
        *mut *mut c_void
    ) -> Status;
    hipMalloc(*mut *mut c_void, usize) -> Status;
    hipMemsetAsync(*mut c_void, c_int, usize, Stream) -> Status;
    hipMemcpyDtoHAsync(*mut c_void, *mut c_void, usize, Stream) -> Status;
    hipStreamCreateWithFlags(*mut Stream, c_uint) -> Status;
    hipStreamSynchronize(Stream) -> Status;
    hipStreamDestroy(Stream) -> Status;
}

/// From HIP 6 on, the header gives a function that has changed a suffix, and the plain name is the old one.
///
/// # Safety
/// `F` is the function's type, with or without the suffix.
unsafe fn symbol<F: Copy>(
    library: &libloading::os::unix::Library,
    path: &std::path::Path,
    name: &str,
) -> Result<F, Error> {
    // SAFETY: passed on to the caller.
    let found = unsafe { library.get::<F>(format!("{name}R0600").as_str()).or_else(|_| library.get(name)) };
    found.map(|function| *function).map_err(|_| Error::Driver {
        action: "load HIP",
        cause: format!("{} lacks {name}", path.display()),
        cure: "Check that it is AMD's libamdhip64, of ROCm 5 or newer",
    })
}

impl Hip {
    /// A failure is not kept, as XLA may yet load the library.
    pub fn get() -> Result<&'static Self, Error> {
        static LOADED: OnceLock<Hip> = OnceLock::new();
        match LOADED.get() {
            Some(hip) => Ok(hip),
            None => Self::load().map(|hip| LOADED.get_or_init(|| hip)),
        }
    }

    /// Every status passes through here.
    pub fn check(&self, action: &'static str, status: Status) -> Result<(), Error> {
        let cure = match status {
            0 => return Ok(()),
            OUT_OF_MEMORY => crate::gpu::OUT_OF_MEMORY_CURE,
            NO_DEVICE | INVALID_DEVICE | INSUFFICIENT_DRIVER => super::NO_DEVICE_CURE,
            INVALID_IMAGE | NO_BINARY_FOR_GPU | INVALID_KERNEL_FILE | OBJECT_INIT_FAILED => {
                "Update ROCm, as this one does not take hloprof's code object, and unset HSA_OVERRIDE_GFX_VERSION"
            }
            ILLEGAL_ADDRESS | LAUNCH_FAILURE => crate::gpu::CRASH_CURE,
            _ => "Check that the program runs without hloprof, and run `hloprof doctor` with AMD_LOG_LEVEL=3",
        };
        // SAFETY: any status may be asked about, and the answer is null or a static string.
        let meaning = unsafe {
            // HIP keeps a thread's last error, and XLA would take it for one of its own.
            (self.hipGetLastError)();
            let meaning = (self.hipGetErrorString)(status);
            if meaning.is_null() { c"unknown" } else { CStr::from_ptr(meaning) }
        };
        Err(Error::Driver {
            action,
            cause: format!("HIP error {status} ({})", meaning.to_string_lossy()),
            cure,
        })
    }
}

#[cfg(test)]
mod tests {
    use hip_sys::hiprt::{self, hipDeviceAttribute_t as Theirs, hipError_t as Code};

    use super::*;

    #[test]
    fn constants_and_sizes_are_those_of_hip_sys() {
        let pairs = [
            (L2_CACHE_BYTES, Theirs::hipDeviceAttributeL2CacheSize as c_uint),
            (WALL_CLOCK_KILOHERTZ, Theirs::hipDeviceAttributeWallClockRate as c_uint),
            (STREAM_NON_BLOCKING, hiprt::hipStreamNonBlocking),
            (0, Code::hipSuccess as c_uint),
            (OUT_OF_MEMORY, Code::hipErrorOutOfMemory as c_uint),
            (INSUFFICIENT_DRIVER, Code::hipErrorInsufficientDriver as c_uint),
            (NO_DEVICE, Code::hipErrorNoDevice as c_uint),
            (INVALID_DEVICE, Code::hipErrorInvalidDevice as c_uint),
            (INVALID_IMAGE, Code::hipErrorInvalidImage as c_uint),
            (NO_BINARY_FOR_GPU, Code::hipErrorNoBinaryForGpu as c_uint),
            (INVALID_KERNEL_FILE, Code::hipErrorInvalidKernelFile as c_uint),
            (OBJECT_INIT_FAILED, Code::hipErrorSharedObjectInitFailed as c_uint),
            (ILLEGAL_ADDRESS, Code::hipErrorIllegalAddress as c_uint),
            (LAUNCH_FAILURE, Code::hipErrorLaunchFailure as c_uint),
        ];
        for (ours, theirs) in pairs {
            assert_eq!(ours, theirs);
        }
        assert_eq!(size_of::<(Status, Attribute)>(), size_of::<(Code, Theirs)>());
        assert_eq!(
            size_of::<(Stream, Module, Function)>(),
            size_of::<(hiprt::hipStream_t, hiprt::hipModule_t, hiprt::hipFunction_t)>()
        );
        assert!(size_of::<hiprt::hipDeviceProp_t>() <= size_of::<super::super::PropertiesRoom>());
        assert!(std::mem::offset_of!(hiprt::hipDeviceProp_t, gcnArchName) >= super::super::NAME_BYTES);
    }
}
