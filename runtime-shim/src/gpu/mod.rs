//! The clock of a GPU of either vendor, read by a kernel of one thread.

mod buffer;
mod driver;
mod host_wait;
mod rate;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use self::buffer::SLOT;
use self::buffer::{Buffer, Slots, StagingBuffers};
pub(crate) use self::driver::{Driver, Handle, SharedWords, text};
use self::driver::{Stream, argument};
use self::host_wait::{HostWait, Ticket};
use crate::clock::gaps;
use crate::role::STAGING_SLOTS;
use crate::{
    CAPACITY, Clock, DeviceInfo, Drained, EmptyIntervals, Error, Launch, ModuleId, Nanos, NodeMemory, Plan,
    RawSample, Role, SERIES, Tag, Ticks,
};

pub(crate) const OUT_OF_MEMORY_CURE: &str =
    "hloprof needs about 140 MB beside XLA's pool: lower XLA_PYTHON_CLIENT_MEM_FRACTION";
pub(crate) const CRASH_CURE: &str = "An earlier kernel crashed: check that the program runs without hloprof";

/// Long enough for the host to queue a series of stamps, and for an idle GPU to speed up.
const CALIBRATION_LEAD: Nanos = Nanos(10e6);
/// After a series of stamps, one does not always shorten the launch gap.
const SHORTENING_LAUNCHES: usize = 8;

/// What a stamp does beside appending its sample.
#[derive(Clone, Copy, Default)]
struct StampOptions {
    /// It lasts this many ticks, unless the host releases it sooner.
    hold: u32,
    ticket: Ticket,
    /// Where it leaves its sample instead, unless that is 0.
    stage_at: u64,
    /// It first appends `flushed` samples from this staging buffer.
    staging: u64,
    flushed: u32,
}

#[derive(Clone, Copy)]
struct StampKernel<D> {
    driver: D,
    kernel: Handle,
}

impl<D: Driver> StampKernel<D> {
    /// # Safety
    /// The stream is live.
    unsafe fn launch(
        self,
        stream: Handle,
        slots: Slots,
        tag: Tag,
        options: StampOptions,
    ) -> Result<(), Error> {
        // SAFETY: the arguments follow the parameters of `hloprof_stamp`. ROCm's lacks the last four.
        unsafe {
            let in_graph = u32::from(self.driver.is_capturing(stream)?);
            let mut arguments = [
                argument(&slots.address),
                argument(&slots.capacity),
                argument(&tag.module.0),
                argument(&tag.site),
                argument(&in_graph),
                argument(&options.hold),
                argument(&options.stage_at),
                argument(&options.staging),
                argument(&options.ticket.address),
                argument(&options.ticket.number),
            ];
            self.driver.launch(stream, self.kernel, options.flushed + 1, &mut arguments)
        }
    }

    /// Their sites count from 0, and the first lasts `hold` ticks.
    fn series(self, stream: &Stream<D>, slots: Slots, hold: u32, count: usize) -> Result<(), Error> {
        (0..count as u32).try_for_each(|site| {
            let options = StampOptions { hold: if site == 0 { hold } else { 0 }, ..StampOptions::default() };
            // SAFETY: the stream is ours.
            unsafe { self.launch(stream.raw, slots, Tag { site, ..Tag::default() }, options) }
        })
    }
}

/// What one thread at a time may use.
struct Exclusive<D: Driver> {
    stream: Stream<D>,
    samples: Buffer,
    scratch: Buffer,
}

pub(crate) struct GpuClock<D: Driver> {
    info: DeviceInfo,
    driver: D,
    is_tick_measured: bool,
    stamp: StampKernel<D>,
    timer_step: Handle,
    slots: Slots,
    host_wait: Option<HostWait>,
    staging: Option<StagingBuffers>,
    node_staging: Option<StagingBuffers>,
    exclusive: Mutex<Exclusive<D>>,
}

impl<D: Driver> GpuClock<D> {
    pub fn open(driver: D) -> Result<Self, Error> {
        let _entered = driver.enter()?;
        let [kernel, swap, timer_step] =
            driver.load([c"hloprof_stamp", c"hloprof_swap", c"hloprof_timer_step"])?;
        let (stamp, stream) = (StampKernel { driver, kernel }, Stream::new(driver)?);
        let mut scratch = Buffer::new(&stream, swap, SERIES)?;
        let read_clock = || {
            stamp.series(&stream, scratch.slots, 0, 1)?;
            Ok(scratch.drain(&stream)?.samples.first().ok_or(Error::NoSample)?.reading.enter)
        };
        let reported = driver.tick();
        let info = driver.info(reported.map_or_else(|| rate::measure_tick(read_clock), Ok)?)?;
        let staging = D::HAS_STAGING.then(|| StagingBuffers::new(driver, STAGING_SLOTS)).transpose()?;
        let node_staging =
            driver.has_nodes().then(|| StagingBuffers::new(driver, Plan::LONGEST_ROW as u32)).transpose()?;
        // Last, as a failure above would leak it again for each program that is compiled.
        let samples = Buffer::new(&stream, swap, CAPACITY)?;
        Ok(Self {
            info,
            driver,
            is_tick_measured: reported.is_none(),
            stamp,
            timer_step,
            slots: samples.slots,
            staging,
            node_staging,
            host_wait: driver.share_words(host_wait::WORDS).map(HostWait::new),
            exclusive: Mutex::new(Exclusive { stream, samples, scratch }),
        })
    }

    fn exclusive(&self) -> MutexGuard<'_, Exclusive<D>> {
        self.exclusive.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ticks(&self, nanos: Nanos) -> u32 {
        (nanos.0 / self.info.tick.0).ceil() as u32
    }
}

impl<D: Driver> Clock for GpuClock<D> {
    fn info(&self) -> DeviceInfo {
        self.info.clone()
    }

    fn describe(&self) -> String {
        let measured = if self.is_tick_measured { ", with the clock's rate measured by hloprof" } else { "" };
        self.driver.describe() + measured
    }

    unsafe fn stamp(&self, tag: Tag, launch: Launch, role: Role) -> Result<(), Error> {
        let _entered = self.driver.enter()?;
        let (stream, plain) = (Handle(launch.stream), StampOptions::default());
        let options = match (role, &self.staging) {
            (Role::Holds(hold), _) => StampOptions { hold: self.ticks(hold), ..plain },
            (Role::Parks(place), Some(staging)) => {
                StampOptions { stage_at: staging.address(tag.module, place), ..plain }
            }
            (Role::Carries(flushed), Some(staging)) => {
                StampOptions { staging: staging.address(tag.module, 0), flushed, ..plain }
            }
            _ => plain,
        };
        // SAFETY: passed on to the caller.
        let stamp = |options| unsafe { self.stamp.launch(stream, self.slots, tag, options) };
        match &self.host_wait {
            Some(wait) if launch.is_gated => wait.pass(tag.module, |ticket| {
                stamp(StampOptions { hold: self.ticks(host_wait::TIMEOUT), ticket, ..options })?;
                // SAFETY: as above.
                unsafe { self.driver.after_host_wait(stream) };
                Ok(())
            }),
            Some(wait) => wait.pass(tag.module, |_| stamp(options)),
            None => stamp(options),
        }?;
        // XLA launches the ops behind host-wait stamps one by one, and a whole step after any compile.
        // That may leave the gap long.
        let ends_row = self.host_wait.as_ref().is_some_and(|wait| wait.ends_row(tag.module, launch.is_gated));
        // SAFETY: as above.
        unsafe {
            if (ends_row || role == Role::Ends) && !self.driver.is_capturing(stream)? {
                self.driver.shorten_launch_gap(stream);
            }
        }
        Ok(())
    }

    fn node_memory(&self, module: ModuleId) -> Option<NodeMemory> {
        let staging = self.node_staging.as_ref()?.address(module, 0);
        Some(NodeMemory { buffer: self.slots.address, capacity: self.slots.capacity, staging })
    }

    fn wait(&self) -> Result<(), Error> {
        let _entered = self.driver.enter()?;
        self.driver.wait()
    }

    fn drain(&self) -> Result<Drained, Error> {
        let _entered = self.driver.enter()?;
        let Exclusive { stream, samples, .. } = &mut *self.exclusive();
        samples.drain(stream)
    }

    fn series(&self, hold: Nanos, count: usize) -> Result<Vec<RawSample>, Error> {
        let _entered = self.driver.enter()?;
        let Exclusive { stream, scratch, .. } = &mut *self.exclusive();
        scratch.drain(stream)?; // A series that failed may have left samples.
        self.stamp.series(stream, scratch.slots, self.ticks(hold), count)?;
        Ok(scratch.drain(stream)?.samples)
    }

    fn shorten_launch_gap(&self) -> Result<(), Error> {
        let _entered = self.driver.enter()?;
        let stream = &self.exclusive().stream;
        // SAFETY: the stream is ours.
        (0..SHORTENING_LAUNCHES).for_each(|_| unsafe { self.driver.shorten_launch_gap(stream.raw) });
        stream.synchronize()
    }

    fn calibrate(&self) -> Result<EmptyIntervals, Error> {
        let outside_graph = gaps(&self.series(CALIBRATION_LEAD, SERIES)?);
        self.shorten_launch_gap()?;
        let _entered = self.driver.enter()?;
        let Exclusive { stream, scratch, .. } = &mut *self.exclusive();
        let series = || self.stamp.series(stream, scratch.slots, self.ticks(CALIBRATION_LEAD), SERIES);
        // SAFETY: the stream is ours.
        unsafe { self.driver.run_as_graph(stream.raw, series) }?;
        let in_graph = gaps(&scratch.drain(stream)?.samples);
        // SAFETY: as above, and the kernel takes a buffer.
        unsafe {
            self.driver.launch(stream.raw, self.timer_step, 1, &mut [argument(&scratch.slots.address)])
        }?;
        match scratch.reply(stream)? {
            0 => Err(Error::ClockStopped),
            step => Ok(EmptyIntervals { timer_step: Ticks(step), in_graph, outside_graph }),
        }
    }
}
