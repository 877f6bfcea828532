//! An NVIDIA GPU, whose clock is `%globaltimer`.

mod prefetch;

use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use self::prefetch::OverlappingKernel;
use crate::backend::Backend;
use crate::gpu::{CRASH_CURE, Driver, GpuClock, Handle, OUT_OF_MEMORY_CURE, SharedWords, text};
use crate::{Cores, Device, DeviceInfo, Error, Nanos, Platform, ffi};

const PTX: &str = include_str!("kernels.ptx");
/// The low bits of the timer that a build with the feature `coarse-timer` drops, as GPUs before Hopper do.
const COARSE_BITS: u32 = 10;

pub(crate) const BACKEND: Backend = Backend {
    open: |device| Ok(Arc::new(open(device)?)),
    stream_handler: ffi::on_stream::<{ Platform::Cuda as usize }>,
    graph_handler: Some(ffi::in_graph::<{ Platform::Cuda as usize }>),
    // Graphs and host-wait stamps keep the host ahead.
    needs_head_start: false,
    wrong_rate_advice: "Stop other work on the GPU. If it fails again, its times cannot be trusted",
};

fn open(device: Device) -> Result<GpuClock<Cuda>, Error> {
    // cudarc panics when the driver lacks a symbol.
    std::panic::catch_unwind(|| GpuClock::open(Cuda::retain(device)?)).unwrap_or(Err(Error::Driver {
        action: "load the CUDA driver",
        cause: "it lacks a function".to_owned(),
        cure: "Update to a driver that supports CUDA 12 or newer",
    }))
}

/// The driver's errors, with their cures.
fn check(action: &'static str, status: CUresult) -> Result<(), Error> {
    let cure = match status {
        CUresult::CUDA_SUCCESS => return Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => OUT_OF_MEMORY_CURE,
        CUresult::CUDA_ERROR_NO_DEVICE | CUresult::CUDA_ERROR_INVALID_DEVICE => {
            "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
        }
        CUresult::CUDA_ERROR_JIT_COMPILER_NOT_FOUND | CUresult::CUDA_ERROR_JIT_COMPILATION_DISABLED => {
            "Install the driver's libnvidia-ptxjitcompiler, and unset CUDA_DISABLE_PTX_JIT"
        }
        CUresult::CUDA_ERROR_ILLEGAL_ADDRESS | CUresult::CUDA_ERROR_LAUNCH_FAILED => CRASH_CURE,
        _ => "Check that the program runs without hloprof, and that the driver supports CUDA 12 or newer",
    };
    Err(Error::Driver { action, cause: format!("{status:?}"), cure })
}

fn kernels() -> String {
    let masked =
        |line: &str| match line.strip_suffix(" %globaltimer;").and_then(|it| it.split_once("mov.u64")) {
            Some((_, register)) if cfg!(feature = "coarse-timer") => {
                format!("{line}\nand.b64{register}{register} {};\n", -1_i64 << COARSE_BITS)
            }
            _ => format!("{line}\n"),
        };
    PTX.lines().map(masked).collect()
}

fn load<const N: usize>(ptx: &CStr, names: [&CStr; N]) -> Result<[Handle; N], Error> {
    let (mut module, mut kernels) = (ptr::null_mut(), [ptr::null_mut(); N]);
    // SAFETY: the strings end in NUL, and the other pointers are to locals.
    unsafe {
        check("load the stamp kernel", sys::cuModuleLoadData(&mut module, ptx.as_ptr().cast()))?;
        for (kernel, name) in kernels.iter_mut().zip(names) {
            check("find the stamp kernel", sys::cuModuleGetFunction(kernel, module, name.as_ptr()))?;
        }
    }
    Ok(kernels.map(|kernel| Handle(kernel.cast())))
}

#[derive(Clone, Copy)]
pub(crate) struct Cuda {
    device: Device,
    raw: sys::CUdevice,
    /// The primary one, which XLA uses too. It is never released.
    context: Handle,
    overlapping: Option<OverlappingKernel>,
    /// Nothing waits for it.
    event: Handle,
}

pub(crate) struct Entered(());

impl Drop for Entered {
    fn drop(&mut self) {
        // SAFETY: undoes the push that made this value.
        unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
    }
}

impl Cuda {
    fn retain(device: Device) -> Result<Self, Error> {
        let (mut context, mut raw) = (ptr::null_mut(), 0);
        // SAFETY: the library is there before any call, and the pointers are to locals.
        unsafe {
            if !sys::is_culib_present() {
                return Err(Error::NoDriver { library: "libcuda.so" });
            }
            check("start CUDA", sys::cuInit(0))?;
            check("find the GPU", sys::cuDeviceGet(&mut raw, device.ordinal as i32))?;
            check("open the GPU", sys::cuDevicePrimaryCtxRetain(&mut context, raw))?;
        }
        let (context, mut event) = (Handle(context.cast()), ptr::null_mut());
        let gpu = Self { device, raw, context, overlapping: None, event: Handle(ptr::null_mut()) };
        let _entered = gpu.enter()?;
        let untimed = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the pointer is to a local.
        check("create an event", unsafe { sys::cuEventCreate(&mut event, untimed) })?;
        Ok(Self {
            overlapping: gpu.cores().and_then(OverlappingKernel::load),
            event: Handle(event.cast()),
            ..gpu
        })
    }

    fn attribute(self, attribute: Attribute) -> Option<u32> {
        let mut value = 0;
        // SAFETY: the pointer is to a local.
        let status = unsafe { sys::cuDeviceGetAttribute(&mut value, attribute, self.raw) };
        (status == CUresult::CUDA_SUCCESS && value > 0).then_some(value as u32)
    }

    fn cores(self) -> Option<Cores> {
        let minor = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR).unwrap_or(0);
        Some(Cores {
            multiprocessors: self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            clock_khz: self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?,
            compute_capability: [
                self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                minor,
            ],
        })
    }

    fn peak_bytes_per_us(self) -> Option<f64> {
        let kilohertz = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?;
        let bits = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?;
        // The bus carries data on both edges of its clock.
        Some(2.0 * f64::from(kilohertz) / 1e3 * f64::from(bits) / 8.0)
    }
}

impl Driver for Cuda {
    const HAS_STAGING: bool = true;

    type Entered = Entered;

    fn enter(self) -> Result<Entered, Error> {
        // SAFETY: the context stays retained.
        let status = unsafe { sys::cuCtxPushCurrent_v2(self.context.0.cast()) };
        check("enter the GPU's context", status).map(Entered)
    }

    fn info(self, tick: Nanos) -> Result<DeviceInfo, Error> {
        // SAFETY: the driver writes at most the length given.
        let (model, pci_bus_id) = unsafe {
            (
                text(|to, room| check("read the GPU's name", sys::cuDeviceGetName(to, room, self.raw)))?,
                text(|to, room| check("read the GPU's bus", sys::cuDeviceGetPCIBusId(to, room, self.raw))),
            )
        };
        Ok(DeviceInfo {
            device: self.device,
            model,
            pci_bus_id: pci_bus_id.ok().map(|id| id.to_lowercase()),
            tick,
            peak_bytes_per_us: self.peak_bytes_per_us(),
            cache_bytes: self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE).map(u64::from),
            cores: self.cores(),
        })
    }

    fn tick(self) -> Option<Nanos> {
        Some(Nanos(1.0))
    }

    fn describe(self) -> String {
        let mut version = 0;
        // SAFETY: the pointer is to a local.
        match unsafe { sys::cuDriverGetVersion(&mut version) } {
            CUresult::CUDA_SUCCESS => format!("NVIDIA's for CUDA {}.{}", version / 1000, version % 1000 / 10),
            _ => "NVIDIA's, of unknown version".to_owned(),
        }
    }

    fn load<const N: usize>(self, names: [&CStr; N]) -> Result<[Handle; N], Error> {
        load(&CString::new(kernels()).expect("kernels.ptx holds no NUL"), names)
    }

    fn allocate(self, bytes: usize) -> Result<u64, Error> {
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        check("allocate the sample buffer", unsafe { sys::cuMemAlloc_v2(&mut address, bytes) })?;
        Ok(address)
    }

    fn share_words(self, count: usize) -> Option<SharedWords> {
        let (mut words, mut on_device) = (ptr::null_mut(), 0);
        // SAFETY: the pointers are to locals, and the words are aligned and never freed.
        unsafe {
            sys::cuMemHostAlloc(&mut words, count * size_of::<u64>(), sys::CU_MEMHOSTALLOC_DEVICEMAP)
                .result()
                .ok()?;
            sys::cuMemHostGetDevicePointer_v2(&mut on_device, words, 0).result().ok()?;
            Some(SharedWords { on_host: std::slice::from_raw_parts(words.cast(), count), on_device })
        }
    }

    fn has_nodes(self) -> bool {
        self.overlapping.is_some() && ffi::records_nodes() && !cfg!(feature = "coarse-timer")
    }

    fn wait(self) -> Result<(), Error> {
        // SAFETY: a context is current.
        check("wait for the GPU", unsafe { sys::cuCtxSynchronize() })
    }

    fn create_stream(self) -> Result<Handle, Error> {
        let (mut raw, flags) = (ptr::null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
        // SAFETY: the pointer is to a local.
        check("create a stream", unsafe { sys::cuStreamCreate(&mut raw, flags) })?;
        Ok(Handle(raw.cast()))
    }

    unsafe fn destroy_stream(self, stream: Handle) {
        // SAFETY: here and below, passed on to the caller.
        unsafe { sys::cuStreamDestroy_v2(stream.0.cast()) };
    }

    unsafe fn synchronize(self, stream: Handle) -> Result<(), Error> {
        check("wait for the GPU", unsafe { sys::cuStreamSynchronize(stream.0.cast()) })
    }

    unsafe fn clear(self, stream: Handle, address: u64, bytes: usize) -> Result<(), Error> {
        check("clear the sample buffer", unsafe { sys::cuMemsetD8Async(address, 0, bytes, stream.0.cast()) })
    }

    unsafe fn copy_to_host(
        self,
        stream: Handle,
        from: u64,
        to: *mut c_void,
        bytes: usize,
    ) -> Result<(), Error> {
        check("read the samples", unsafe { sys::cuMemcpyDtoHAsync_v2(to, from, bytes, stream.0.cast()) })
    }

    unsafe fn launch(
        self,
        stream: Handle,
        kernel: Handle,
        threads: u32,
        values: &mut [*mut c_void],
    ) -> Result<(), Error> {
        let (kernel, stream, values) = (kernel.0.cast(), stream.0.cast(), values.as_mut_ptr());
        let status = unsafe {
            sys::cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, stream, values, ptr::null_mut())
        };
        check("launch the stamp kernel", status)
    }

    /// With no event here, an H100 often starts the stamp that closes the op 0.9 µs late. Why is not known.
    unsafe fn after_host_wait(self, stream: Handle) {
        unsafe { sys::cuEventRecord(self.event.0.cast(), stream.0.cast()) };
    }

    unsafe fn shorten_launch_gap(self, stream: Handle) {
        if let Some(kernel) = self.overlapping {
            unsafe { kernel.run(stream) }
        }
    }

    unsafe fn is_capturing(self, stream: Handle) -> Result<bool, Error> {
        let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        check("launch the stamp kernel", unsafe { sys::cuStreamIsCapturing(stream.0.cast(), &mut status) })?;
        Ok(status != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    unsafe fn run_as_graph(
        self,
        stream: Handle,
        enqueue: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (raw, mut graph, mut executable) = (stream.0.cast(), ptr::null_mut(), ptr::null_mut());
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        // SAFETY: the graph and its executable are each destroyed after their last use.
        unsafe {
            check("capture a graph", sys::cuStreamBeginCapture_v2(raw, mode))?;
            let enqueued = enqueue();
            check("capture a graph", sys::cuStreamEndCapture(raw, &mut graph))?;
            let built = enqueued.and_then(|()| {
                check("build a graph", sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0))
            });
            sys::cuGraphDestroy(graph);
            built?;
            let ran = check("launch a graph", sys::cuGraphLaunch(executable, raw))
                .and_then(|()| self.synchronize(stream));
            sys::cuGraphExecDestroy(executable);
            ran
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{CUresult, check};

    #[test]
    fn a_driver_error_names_its_cause_and_cure() {
        let message = |status| check("launch the stamp kernel", status).unwrap_err().to_string();
        assert_eq!(
            message(CUresult::CUDA_ERROR_LAUNCH_FAILED),
            "could not launch the stamp kernel: CUDA_ERROR_LAUNCH_FAILED. \
             An earlier kernel crashed: check that the program runs without hloprof"
        );
        assert!(message(CUresult::CUDA_ERROR_OUT_OF_MEMORY).contains("XLA_PYTHON_CLIENT_MEM_FRACTION"));
    }
}
