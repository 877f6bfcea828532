//! The sample buffer in GPU memory.

use super::driver::{Driver, Handle, Stream, argument};
use crate::{Drained, Error, ModuleId, RawSample, Reading, Tag, Ticks};

/// One slot, as `hloprof_stamp` writes it in cuda/kernels.ptx and rocm/kernels.h.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Record {
    enter: u64,
    cycles: u64,
    module: u32,
    site: u32,
    dwell: u32,
    multiprocessor: u16,
    in_graph: u8,
    host_was_ahead: u8,
}

const HALF_BIT: u32 = 63;
/// The cursor and the reply take the first slot.
pub(crate) const SLOT: usize = size_of::<Record>();
const _: () = assert!(SLOT == 32);

impl From<Record> for RawSample {
    fn from(record: Record) -> Self {
        let reading = Reading {
            enter: Ticks(record.enter),
            leave: Ticks(record.enter.wrapping_add(record.dwell.into())),
            cycles: Some(record.cycles),
            multiprocessor: Some(record.multiprocessor),
            in_graph: record.in_graph != 0,
            host_was_ahead: record.host_was_ahead != 0,
            run: 0,
        };
        Self { tag: Tag { module: ModuleId(record.module), site: record.site }, reading }
    }
}

/// Where stamps write.
#[derive(Clone, Copy)]
pub struct Slots {
    pub address: u64,
    /// Of each half.
    pub capacity: u64,
}

/// Where stamps stage their samples. Two threads may launch two modules at once, so each has its own.
pub struct StagingBuffers {
    address: u64,
    slots_in_each: u32,
}

impl StagingBuffers {
    const SLOTS: u32 = 1 << 17;

    pub fn new(driver: impl Driver, slots_in_each: u32) -> Result<Self, Error> {
        driver.allocate(Self::SLOTS as usize * SLOT).map(|address| Self { address, slots_in_each })
    }

    pub fn address(&self, module: ModuleId, place: u32) -> u64 {
        let first = module.0 % (Self::SLOTS / self.slots_in_each) * self.slots_in_each;
        self.address + u64::from(first + place) * SLOT as u64
    }
}

/// Stamps fill one half while the host reads the other, so a drain loses none from other threads.
pub struct Buffer {
    pub slots: Slots,
    swap: Handle,
    half_in_use: u64,
    /// The other half holds samples, as a read of it failed.
    has_unread: bool,
    read: Drained,
}

impl Buffer {
    pub fn new(stream: &Stream<impl Driver>, swap: Handle, capacity: usize) -> Result<Self, Error> {
        let address = stream.driver.allocate((2 * capacity + 1) * SLOT)?;
        // SAFETY: the first slot is within the allocation.
        unsafe { stream.driver.clear(stream.raw, address, SLOT) }?;
        stream.synchronize()?;
        let slots = Slots { address, capacity: capacity as u64 };
        Ok(Self { slots, swap, half_in_use: 0, has_unread: false, read: Drained::default() })
    }

    /// What the last kernel on `stream` left for the host.
    pub fn reply(&self, stream: &Stream<impl Driver>) -> Result<u64, Error> {
        let mut word = [0_u64];
        // SAFETY: the second word is within the allocation, and any bytes are a valid `u64`.
        unsafe { stream.read(self.slots.address + 8, &mut word) }.map(|()| word[0])
    }

    /// One that fails leaves its samples to the next.
    pub fn drain(&mut self, stream: &Stream<impl Driver>) -> Result<Drained, Error> {
        if self.has_unread {
            self.read_idle_half(stream)?;
        }
        let cursor = (1 - self.half_in_use) << HALF_BIT;
        let mut arguments = [argument(&self.slots.address), argument(&cursor)];
        // SAFETY: the arguments follow the parameters of `hloprof_swap`.
        unsafe { stream.driver.launch(stream.raw, self.swap, 1, &mut arguments) }?;
        (self.half_in_use, self.has_unread) = (1 - self.half_in_use, true);
        self.read_idle_half(stream)?;
        Ok(std::mem::take(&mut self.read))
    }

    fn read_idle_half(&mut self, stream: &Stream<impl Driver>) -> Result<(), Error> {
        let Slots { address, capacity } = self.slots;
        // A stamp fills the slot that it has claimed in less time than this round trip takes.
        let count = self.reply(stream)? & !(1 << HALF_BIT);
        let mut records = vec![Record::default(); count.min(capacity) as usize];
        if !records.is_empty() {
            let first_slot = 1 + (1 - self.half_in_use) * capacity;
            // SAFETY: a half holds that many records, and any bytes are a valid `Record`.
            unsafe { stream.read(address + first_slot * SLOT as u64, &mut records) }?;
        }
        self.has_unread = false;
        self.read.dropped += count - records.len() as u64;
        self.read.samples.extend(records.into_iter().map(RawSample::from));
        Ok(())
    }
}
