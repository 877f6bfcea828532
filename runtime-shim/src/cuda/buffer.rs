//! The sample buffer in GPU memory.

use std::sync::atomic::{AtomicU64, Ordering};

use cudarc::driver::sys;

use super::driver::{Kernel, Stream, argument, check};
use crate::{Drained, Error, ModuleId, RawSample, Reading, Tag, Ticks};

/// One slot, as `hloprof_stamp` in kernels.ptx writes it.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Record {
    enter: u64,
    cycles: u64,
    module: u32,
    site: u32,
    dwell: u32,
    multiprocessor: u16,
    in_graph: u16,
}

const HALF_BIT: u32 = 63;
/// The cursor and the reply take the first slot.
const SLOT: usize = size_of::<Record>();
const _: () = assert!(SLOT == 32);

impl From<Record> for RawSample {
    fn from(record: Record) -> Self {
        let reading = Reading {
            enter: Ticks(record.enter),
            leave: Ticks(record.enter + u64::from(record.dwell)),
            cycles: Some(record.cycles),
            multiprocessor: Some(record.multiprocessor),
            in_graph: record.in_graph != 0,
            run: 0,
        };
        Self { tag: Tag { module: ModuleId(record.module), site: record.site }, reading }
    }
}

/// Stamps fill one half while the host reads the other, so a drain loses none from other threads.
/// It is never freed, as graphs may hold its address.
pub struct Buffer {
    pub address: sys::CUdeviceptr,
    pub capacity: u64,
    half_in_use: AtomicU64,
}

impl Buffer {
    pub fn new(stream: &Stream, capacity: usize) -> Result<Self, Error> {
        let mut address = 0;
        // SAFETY: the pointer is to a local, and the first slot is within the allocation.
        unsafe {
            check("allocate the sample buffer", sys::cuMemAlloc_v2(&mut address, (2 * capacity + 1) * SLOT))?;
            check("clear the sample buffer", sys::cuMemsetD8Async(address, 0, SLOT, stream.raw()))?;
        }
        stream.synchronize()?;
        Ok(Self { address, capacity: capacity as u64, half_in_use: AtomicU64::new(0) })
    }

    /// What the last kernel on `stream` left for the host.
    pub fn reply(&self, stream: &Stream) -> Result<u64, Error> {
        let mut word = [0_u64];
        // SAFETY: the second word is within the allocation, and any bytes are a valid `u64`.
        unsafe { stream.read(self.address + 8, &mut word) }.map(|()| word[0])
    }

    /// The caller holds the lock on `stream`, so drains do not overlap.
    pub fn drain(&self, stream: &Stream, swap: Kernel) -> Result<Drained, Error> {
        let half = self.half_in_use.load(Ordering::Relaxed);
        let cursor = (1 - half) << HALF_BIT;
        // SAFETY: the arguments follow the kernel's parameters in kernels.ptx.
        unsafe { swap.launch(stream.raw(), &mut [argument(&self.address), argument(&cursor)]) }?;
        self.half_in_use.store(1 - half, Ordering::Relaxed);
        // A stamp fills the slot that it has claimed in less time than this round trip takes.
        let count = self.reply(stream)? & !(1 << HALF_BIT);

        let mut records = vec![Record::default(); count.min(self.capacity) as usize];
        if !records.is_empty() {
            // SAFETY: a half holds that many records, and any bytes are a valid `Record`.
            unsafe { stream.read(self.address + (1 + half * self.capacity) * SLOT as u64, &mut records) }?;
        }
        Ok(Drained {
            dropped: count - records.len() as u64,
            samples: records.into_iter().map(Into::into).collect(),
        })
    }
}
