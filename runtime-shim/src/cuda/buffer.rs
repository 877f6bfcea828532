//! The sample buffer in GPU memory.

use cudarc::driver::sys;

use super::driver::{Entered, check};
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

/// The count of stamps takes the first slot.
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

/// It is never freed, as graphs may hold its address.
pub struct Buffer {
    pub address: sys::CUdeviceptr,
    pub capacity: u64,
}

impl Buffer {
    pub fn new(context: &Entered, capacity: usize) -> Result<Self, Error> {
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        check("allocate the sample buffer", unsafe {
            sys::cuMemAlloc_v2(&mut address, (capacity + 1) * SLOT)
        })?;
        let buffer = Self { address, capacity: capacity as u64 };
        buffer.clear(context).map(|()| buffer)
    }

    /// Waits for the GPU, reads the first word and sets it to zero.
    pub fn take_count(&self, context: &Entered) -> Result<u64, Error> {
        context.synchronize()?;
        let mut count = 0_u64;
        // SAFETY: both sides hold eight bytes.
        check("read the samples", unsafe { sys::cuMemcpyDtoH_v2((&raw mut count).cast(), self.address, 8) })?;
        self.clear(context).map(|()| count)
    }

    pub fn drain(&self, context: &Entered) -> Result<Drained, Error> {
        let count = self.take_count(context)?;
        let mut records = vec![Record::default(); count.min(self.capacity) as usize];
        if !records.is_empty() {
            let (source, bytes) = (self.address + SLOT as u64, records.len() * SLOT);
            // SAFETY: both sides hold that many records, and any bytes are a valid `Record`.
            check("read the samples", unsafe {
                sys::cuMemcpyDtoH_v2(records.as_mut_ptr().cast(), source, bytes)
            })?;
        }
        Ok(Drained {
            dropped: count - records.len() as u64,
            samples: records.into_iter().map(Into::into).collect(),
        })
    }

    fn clear(&self, context: &Entered) -> Result<(), Error> {
        // SAFETY: the first slot is within the allocation.
        check("clear the sample buffer", unsafe { sys::cuMemsetD8_v2(self.address, 0, SLOT) })?;
        // XLA's streams do not wait for the default one.
        context.synchronize()
    }
}
