//! The clock of an NVIDIA GPU: `%globaltimer`, read by a kernel of one thread.

mod buffer;
mod driver;

use std::ffi::{CStr, c_void};
use std::sync::{Mutex, PoisonError};

use cudarc::driver::sys::CUstream;

use self::buffer::Buffer;
use self::driver::{Context, Kernel};
use crate::sample::gaps;
use crate::{CAPACITY, Clock, Device, DeviceInfo, Drained, EmptyIntervals, Error, Launch, Nanos, Tag, Ticks};

const PTX: &CStr = match CStr::from_bytes_with_nul(concat!(include_str!("kernels.ptx"), "\0").as_bytes()) {
    Ok(text) => text,
    Err(_) => panic!("kernels.ptx holds a NUL"),
};
const CALIBRATION_STAMPS: usize = 256;
/// Long enough for the host to queue every calibration stamp, and for an idle GPU to speed up.
const LEAD_NANOS: u32 = 10_000_000;

pub(crate) struct CudaClock {
    info: DeviceInfo,
    context: Context,
    stamp: Kernel,
    timer_step: Kernel,
    samples: Buffer,
    scratch: Mutex<Buffer>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for CudaClock {}
// SAFETY: as above.
unsafe impl Sync for CudaClock {}

impl CudaClock {
    pub fn open(device: Device) -> Result<Self, Error> {
        // cudarc panics when the driver lacks a symbol.
        std::panic::catch_unwind(|| {
            let context = Context::retain(device.ordinal)?;
            let entered = context.enter()?;
            let [stamp, timer_step] = entered.load(PTX, [c"hloprof_stamp", c"hloprof_timer_step"])?;
            Ok(Self {
                info: DeviceInfo { device, model: context.model()?, tick: Nanos(1.0) },
                context,
                stamp,
                timer_step,
                samples: Buffer::new(&entered, CAPACITY)?,
                scratch: Mutex::new(Buffer::new(&entered, CALIBRATION_STAMPS + 1)?),
            })
        })
        .unwrap_or(Err(Error::Driver {
            action: "load the CUDA driver",
            cause: "it lacks a function".to_owned(),
            cure: "Update to a driver that supports CUDA 12 or newer",
        }))
    }

    /// # Safety
    /// The stream is live.
    unsafe fn launch(
        &self,
        stream: CUstream,
        buffer: &Buffer,
        tag: Tag,
        hold_nanos: u32,
    ) -> Result<(), Error> {
        // SAFETY: the arguments follow the kernel's parameters in kernels.ptx.
        unsafe {
            let in_graph = u32::from(driver::is_capturing(stream)?);
            let mut arguments = [
                argument(&buffer.address),
                argument(&buffer.capacity),
                argument(&tag.module.0),
                argument(&tag.site),
                argument(&in_graph),
                argument(&hold_nanos),
            ];
            self.stamp.launch(stream, &mut arguments)
        }
    }
}

/// The driver only reads through it.
fn argument<T>(value: &T) -> *mut c_void {
    std::ptr::from_ref(value).cast_mut().cast()
}

impl Clock for CudaClock {
    fn info(&self) -> DeviceInfo {
        self.info.clone()
    }

    unsafe fn stamp(&self, tag: Tag, launch: Launch) -> Result<(), Error> {
        let _entered = self.context.enter()?;
        // SAFETY: passed on to the caller.
        unsafe { self.launch(launch.stream.cast(), &self.samples, tag, 0) }
    }

    fn drain(&self) -> Result<Drained, Error> {
        self.samples.drain(&self.context.enter()?)
    }

    fn calibrate(&self) -> Result<EmptyIntervals, Error> {
        let scratch = self.scratch.lock().unwrap_or_else(PoisonError::into_inner);
        let entered = self.context.enter()?;
        let stream = entered.stream()?;
        // SAFETY: the stream outlives the closure.
        let stamp = |hold_nanos| unsafe { self.launch(stream.raw(), &scratch, Tag::default(), hold_nanos) };
        let series = || stamp(LEAD_NANOS).and_then(|()| (0..CALIBRATION_STAMPS).try_for_each(|_| stamp(0)));

        series()?;
        let outside_graph = gaps(&scratch.drain(&entered)?.samples);
        stream.launch(&stream.capture(series)?)?;
        let in_graph = gaps(&scratch.drain(&entered)?.samples);
        // SAFETY: the kernel writes one word, at the start of the buffer.
        unsafe { self.timer_step.launch(stream.raw(), &mut [argument(&scratch.address)]) }?;
        Ok(EmptyIntervals { timer_step: Ticks(scratch.take_count(&entered)?), in_graph, outside_graph })
    }
}
