//! The clock of a GPU of either vendor, read by a kernel of one thread.

mod buffer;
mod driver;
mod gate;
mod rate;

use std::sync::{Mutex, MutexGuard, PoisonError};

use self::buffer::{Buffer, Shelves, Slots};
pub(crate) use self::driver::{Driver, Handle, SharedWords, text};
use self::driver::{Stream, argument};
use self::gate::{Gate, Ticket};
use crate::clock::gaps;
use crate::{
    CAPACITY, Clock, DeviceInfo, Drained, EmptyIntervals, Error, Launch, Nanos, RawSample, Role, SERIES, Tag,
    Ticks,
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
struct Errand {
    /// It lasts this many ticks, unless the gate lets it go sooner.
    hold: u32,
    ticket: Ticket,
    /// Where it leaves its sample instead, unless that is 0.
    park: u64,
    shelf: u64,
    carried: u32,
}

#[derive(Clone, Copy)]
struct StampKernel<D> {
    driver: D,
    kernel: Handle,
}

impl<D: Driver> StampKernel<D> {
    /// # Safety
    /// The stream is live.
    unsafe fn launch(self, stream: Handle, slots: Slots, tag: Tag, errand: Errand) -> Result<(), Error> {
        // SAFETY: the arguments follow the parameters of `hloprof_stamp`. ROCm's lacks the last four.
        unsafe {
            let in_graph = u32::from(self.driver.is_capturing(stream)?);
            let mut arguments = [
                argument(&slots.address),
                argument(&slots.capacity),
                argument(&tag.module.0),
                argument(&tag.site),
                argument(&in_graph),
                argument(&errand.hold),
                argument(&errand.park),
                argument(&errand.shelf),
                argument(&errand.ticket.address),
                argument(&errand.ticket.number),
            ];
            self.driver.launch(stream, self.kernel, errand.carried + 1, &mut arguments)
        }
    }

    /// Their sites count from 0, and the first lasts `hold` ticks.
    fn series(self, stream: &Stream<D>, slots: Slots, hold: u32, count: usize) -> Result<(), Error> {
        (0..count as u32).try_for_each(|site| {
            let errand = Errand { hold: if site == 0 { hold } else { 0 }, ..Errand::default() };
            // SAFETY: the stream is ours.
            unsafe { self.launch(stream.raw, slots, Tag { site, ..Tag::default() }, errand) }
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
    gate: Option<Gate>,
    shelves: Option<Shelves>,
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
        let shelves = D::HAS_SHELF.then(|| Shelves::new(driver)).transpose()?;
        // Last, as a failure above would leak it again for each program that is compiled.
        let samples = Buffer::new(&stream, swap, CAPACITY)?;
        Ok(Self {
            info,
            driver,
            is_tick_measured: reported.is_none(),
            stamp,
            timer_step,
            slots: samples.slots,
            shelves,
            gate: driver.share_words(gate::WORDS).map(Gate::new),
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
        let (stream, plain) = (Handle(launch.stream), Errand::default());
        let errand = match (role, &self.shelves) {
            (Role::Holds(hold), _) => Errand { hold: self.ticks(hold), ..plain },
            (Role::Parks(place), Some(shelves)) => {
                Errand { park: shelves.address(tag.module, place), ..plain }
            }
            (Role::Carries(carried), Some(shelves)) => {
                Errand { shelf: shelves.address(tag.module, 0), carried, ..plain }
            }
            _ => plain,
        };
        // SAFETY: passed on to the caller.
        let stamp = |errand| unsafe { self.stamp.launch(stream, self.slots, tag, errand) };
        match &self.gate {
            Some(gate) if launch.is_gated => gate.pass(tag.module, |ticket| {
                stamp(Errand { hold: self.ticks(gate::PATIENCE), ticket, ..errand })?;
                // SAFETY: as above.
                unsafe { self.driver.after_gate(stream) };
                Ok(())
            }),
            Some(gate) => gate.pass(tag.module, |_| stamp(errand)),
            None => stamp(errand),
        }?;
        // XLA launches gated ops one by one, and a whole step after any compile. That may leave the gap long.
        let leaves_gate = self.gate.as_ref().is_some_and(|gate| gate.is_left(tag.module, launch.is_gated));
        // SAFETY: as above.
        unsafe {
            if (leaves_gate || role == Role::Ends) && !self.driver.is_capturing(stream)? {
                self.driver.shorten_launch_gap(stream);
            }
        }
        Ok(())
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
