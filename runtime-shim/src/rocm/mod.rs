//! An AMD GPU, through HIP. `docs/rocm.md` says what has been checked, and what has not.

mod api;
mod bundle;
mod library;

use std::ffi::{CStr, c_int, c_void};
use std::ptr;
use std::sync::Arc;

use self::api::{Attribute, Hip};
use crate::backend::Backend;
use crate::gpu::{Driver, GpuClock, Handle, text};
use crate::{Device, DeviceInfo, Error, Nanos, Platform, ffi};

const NO_DEVICE_CURE: &str = "Check `rocminfo`, that you may open /dev/kfd and /dev/dri, \
                              and HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES";
/// Most later GPUs have a larger cache behind the L2, whose size HIP does not tell.
const L2_IS_LAST_CACHE: [&str; 4] = ["gfx900", "gfx906", "gfx908", "gfx90a"];

/// Several times the size of any `hipDeviceProp_t`.
#[repr(C, align(16))]
struct PropertiesRoom([u8; 8192]);
/// The marketing name, with which the properties start.
const NAME_BYTES: usize = 256;

pub(crate) const BACKEND: Backend = Backend {
    open: |device| Ok(Arc::new(open(device)?)),
    stream_handler: ffi::on_stream::<{ Platform::Rocm as usize }>,
    // Replaying a graph with stamps has crashed HIP.
    graph_handler: None,
    needs_head_start: true,
    wrong_rate_advice: "Stop other work on the GPU. If it fails again, HIP reports a wrong rate: set \
                        HLOPROF_MEASURE_CLOCK_RATE=1 here and for every profile",
};

fn open(device: Device) -> Result<GpuClock<Rocm>, Error> {
    let (hip, mut count) = (Hip::get()?, 0);
    // SAFETY: the pointer is to a local. With XLA running, HIP has started already.
    unsafe {
        hip.check("start HIP", (hip.hipInit)(0))?;
        hip.check("count the GPUs", (hip.hipGetDeviceCount)(&mut count))?;
    }
    if i64::from(device.ordinal) >= count.into() {
        let cause = format!("HIP shows {count}, numbered from 0");
        return Err(Error::Driver { action: "find the GPU", cause, cure: NO_DEVICE_CURE });
    }
    GpuClock::open(Rocm { hip, device })
}

/// XLA's ordinal is HIP's: both count the devices that are left visible.
#[derive(Clone, Copy)]
pub(crate) struct Rocm {
    hip: &'static Hip,
    device: Device,
}

pub(crate) struct Entered {
    hip: &'static Hip,
    /// The thread's own device, if that is another.
    left: Option<c_int>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        if let Some(ordinal) = self.left {
            // SAFETY: it takes no pointer.
            let _ = self.hip.check("leave the GPU", unsafe { (self.hip.hipSetDevice)(ordinal) });
        }
    }
}

impl Rocm {
    fn ordinal(self) -> c_int {
        self.device.ordinal as c_int
    }

    fn attribute(self, attribute: Attribute) -> Option<u32> {
        let mut value = 0;
        // SAFETY: the pointer is to a local.
        let status = unsafe { (self.hip.hipDeviceGetAttribute)(&mut value, attribute, self.ordinal()) };
        self.hip.check("ask about the GPU", status).ok().and((value > 0).then_some(value as u32))
    }

    /// Such as `gfx942`, from `gfx942:sramecc+:xnack-`. That field has moved between major versions of
    /// HIP, so it is found by its text.
    fn target(self) -> Result<String, Error> {
        let (action, mut room) = ("find the GPU's architecture", PropertiesRoom([0; _]));
        // SAFETY: there is room for the struct, and it is aligned for it.
        let status = unsafe { (self.hip.hipGetDeviceProperties)((&raw mut room).cast(), self.ordinal()) };
        self.hip.check(action, status)?;
        let fields = &room.0[NAME_BYTES..];
        let start = fields.windows(3).position(|bytes| bytes == b"gfx").ok_or(Error::Driver {
            action,
            cause: "HIP names none".to_owned(),
            cure: "Check that `rocminfo` shows a name such as gfx942",
        })?;
        let name = fields[start..].iter().take_while(|&&byte| byte.is_ascii_graphic() && byte != b':');
        Ok(name.map(|&byte| char::from(byte)).collect())
    }
}

impl Driver for Rocm {
    type Entered = Entered;

    fn enter(self) -> Result<Entered, Error> {
        let (hip, mut current) = (self.hip, 0);
        // SAFETY: the pointer is to a local.
        hip.check("select the GPU", unsafe { (hip.hipGetDevice)(&mut current) })?;
        let left = (current != self.ordinal()).then_some(current);
        if left.is_some() {
            // SAFETY: it takes no pointer.
            hip.check("select the GPU", unsafe { (hip.hipSetDevice)(self.ordinal()) })?;
        }
        Ok(Entered { hip, left })
    }

    fn info(self, tick: Nanos) -> Result<DeviceInfo, Error> {
        let (hip, ordinal, target) = (self.hip, self.ordinal(), self.target()?);
        // SAFETY: HIP writes at most the length given.
        let [name, pci_bus_id] = [hip.hipDeviceGetName, hip.hipDeviceGetPCIBusId].map(|ask| {
            let answer = text(|to, room| hip.check("ask about the GPU", unsafe { ask(to, room, ordinal) }));
            answer.ok().filter(|answer| !answer.is_empty())
        });
        let has_known_cache = L2_IS_LAST_CACHE.contains(&target.as_str());
        Ok(DeviceInfo {
            device: self.device,
            model: format!("{} ({target})", name.as_deref().unwrap_or("AMD GPU")),
            pci_bus_id: pci_bus_id.map(|id| id.to_lowercase()),
            tick,
            // HIP gives the memory controller's clock, far below the data's rate on HBM3 and GDDR6.
            peak_bytes_per_us: None,
            cache_bytes: self.attribute(api::L2_CACHE_BYTES).filter(|_| has_known_cache).map(u64::from),
            cores: None,
        })
    }

    fn tick(self) -> Option<Nanos> {
        if std::env::var_os("HLOPROF_MEASURE_CLOCK_RATE").is_some_and(|on| !on.is_empty() && on != "0") {
            return None;
        }
        self.attribute(api::WALL_CLOCK_KILOHERTZ).map(|kilohertz| Nanos(1e6 / f64::from(kilohertz)))
    }

    fn describe(self) -> String {
        let mut number = 0;
        // SAFETY: the pointer is to a local.
        let status = unsafe { (self.hip.hipRuntimeGetVersion)(&mut number) };
        let version = match self.hip.check("ask for HIP's version", status) {
            Ok(()) => format!("{}.{}.{}", number / 10_000_000, number / 100_000 % 100, number % 100_000),
            Err(_) => "of unknown version".to_owned(),
        };
        format!("HIP {version}, from {}", self.hip.path.display())
    }

    fn load<const N: usize>(self, names: [&CStr; N]) -> Result<[Handle; N], Error> {
        // The allocator aligns the copy as an ELF header needs. HIP may keep pointers into it.
        let image = bundle::code_object(&self.target()?)?.to_vec().leak().as_ptr();
        let (hip, mut module, mut kernels) = (self.hip, ptr::null_mut(), [ptr::null_mut(); N]);
        // SAFETY: the image is a whole code object, the names end in NUL, and the rest are locals.
        unsafe {
            hip.check("load the stamp kernel", (hip.hipModuleLoadData)(&mut module, image.cast()))?;
            for (kernel, name) in kernels.iter_mut().zip(names) {
                hip.check(
                    "find the stamp kernel",
                    (hip.hipModuleGetFunction)(kernel, module, name.as_ptr()),
                )?;
            }
        }
        Ok(kernels.map(Handle))
    }

    fn allocate(self, bytes: usize) -> Result<u64, Error> {
        let mut address = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        self.hip.check("allocate the sample buffer", unsafe { (self.hip.hipMalloc)(&mut address, bytes) })?;
        Ok(address as u64)
    }

    fn wait(self) -> Result<(), Error> {
        // SAFETY: it takes no pointer.
        self.hip.check("wait for the GPU", unsafe { (self.hip.hipDeviceSynchronize)() })
    }

    fn create_stream(self) -> Result<Handle, Error> {
        let mut stream = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        let status = unsafe { (self.hip.hipStreamCreateWithFlags)(&mut stream, api::STREAM_NON_BLOCKING) };
        self.hip.check("create a stream", status).map(|()| Handle(stream))
    }

    unsafe fn destroy_stream(self, stream: Handle) {
        // SAFETY: here and below, passed on to the caller.
        let _ = self.hip.check("destroy a stream", unsafe { (self.hip.hipStreamDestroy)(stream.0) });
    }

    unsafe fn synchronize(self, stream: Handle) -> Result<(), Error> {
        self.hip.check("wait for the GPU", unsafe { (self.hip.hipStreamSynchronize)(stream.0) })
    }

    unsafe fn clear(self, stream: Handle, address: u64, bytes: usize) -> Result<(), Error> {
        let status = unsafe { (self.hip.hipMemsetAsync)(address as _, 0, bytes, stream.0) };
        self.hip.check("clear the sample buffer", status)
    }

    unsafe fn copy_to_host(
        self,
        stream: Handle,
        from: u64,
        to: *mut c_void,
        bytes: usize,
    ) -> Result<(), Error> {
        self.hip.check("read the samples", unsafe {
            (self.hip.hipMemcpyDtoHAsync)(to, from as _, bytes, stream.0)
        })
    }

    unsafe fn launch(
        self,
        stream: Handle,
        kernel: Handle,
        threads: u32,
        values: &mut [*mut c_void],
    ) -> Result<(), Error> {
        let (launch, values) = (self.hip.hipModuleLaunchKernel, values.as_mut_ptr());
        let status =
            unsafe { launch(kernel.0, 1, 1, 1, threads, 1, 1, 0, stream.0, values, ptr::null_mut()) };
        self.hip.check("launch the stamp kernel", status)
    }
}
