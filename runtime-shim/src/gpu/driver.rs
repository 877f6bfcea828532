//! What a GPU's clock needs of the vendor's library.

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::atomic::AtomicU64;

use crate::{DeviceInfo, Error, Nanos};

/// A stream or a kernel, in the vendor's own type.
#[derive(Clone, Copy)]
pub struct Handle(pub *mut c_void);

// SAFETY: both vendors let any thread use a handle.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

/// Words of the host's memory that kernels can read.
pub struct SharedWords {
    pub on_host: &'static [AtomicU64],
    pub on_device: u64,
}

/// A kernel's argument. The driver only reads through it.
pub fn argument<T>(value: &T) -> *mut c_void {
    ptr::from_ref(value).cast_mut().cast()
}

/// One GPU. All but `enter` are called while it is entered.
pub trait Driver: Copy + Send + Sync {
    /// Whether its stamp kernel can stage and flush samples.
    const HAS_STAGING: bool = false;

    /// Keeps the GPU current on this thread, and then puts back the one that was.
    type Entered;

    fn enter(self) -> Result<Self::Entered, Error>;

    /// With the tick length that `tick` gives.
    fn info(self, tick: Nanos) -> Result<DeviceInfo, Error>;

    /// `None` if it has to be measured.
    fn tick(self) -> Option<Nanos>;

    /// The library and its version, for people.
    fn describe(self) -> String;

    /// The kernels stay loaded, as graphs may hold them.
    fn load<const N: usize>(self, names: [&CStr; N]) -> Result<[Handle; N], Error>;

    /// The memory is never freed, as graphs may hold its address.
    fn allocate(self, bytes: usize) -> Result<u64, Error>;

    /// `None` if there are none to be had, or the stamp kernel cannot wait for the host.
    fn share_words(self, _count: usize) -> Option<SharedWords> {
        None
    }

    /// See [`crate::Clock::node_memory`].
    fn has_nodes(self) -> bool {
        false
    }

    /// Waits for all streams.
    fn wait(self) -> Result<(), Error>;

    /// One that waits for no other.
    fn create_stream(self) -> Result<Handle, Error>;

    /// # Safety
    /// Here and below, `stream` is a live stream of this GPU.
    unsafe fn destroy_stream(self, stream: Handle);

    unsafe fn synchronize(self, stream: Handle) -> Result<(), Error>;

    /// # Safety
    /// The bytes are within an allocation.
    unsafe fn clear(self, stream: Handle, address: u64, bytes: usize) -> Result<(), Error>;

    /// # Safety
    /// Both sides hold `bytes` until the stream has been synchronized.
    unsafe fn copy_to_host(
        self,
        stream: Handle,
        source: u64,
        target: *mut c_void,
        bytes: usize,
    ) -> Result<(), Error>;

    /// Launches one block.
    ///
    /// # Safety
    /// `arguments` point to values of the kernel's parameter types.
    unsafe fn launch(
        self,
        stream: Handle,
        kernel: Handle,
        threads: u32,
        arguments: &mut [*mut c_void],
    ) -> Result<(), Error>;

    /// Follows a host-wait stamp. Stamps work without it and the next, so neither reports a failure.
    unsafe fn after_host_wait(self, _stream: Handle) {}

    /// See [`crate::Clock::shorten_launch_gap`]. This default and the next two suit a platform whose
    /// stamps stay out of graphs.
    unsafe fn shorten_launch_gap(self, _stream: Handle) {}

    unsafe fn is_capturing(self, _stream: Handle) -> Result<bool, Error> {
        Ok(false)
    }

    /// Runs what `enqueue` launches on the stream as one graph, and waits for it.
    unsafe fn run_as_graph(
        self,
        _stream: Handle,
        _enqueue: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        Ok(())
    }
}

/// A stream of our own, apart from XLA's.
pub struct Stream<D: Driver> {
    pub driver: D,
    pub raw: Handle,
}

impl<D: Driver> Stream<D> {
    pub fn new(driver: D) -> Result<Self, Error> {
        driver.create_stream().map(|raw| Self { driver, raw })
    }

    pub fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: the stream is ours.
        unsafe { self.driver.synchronize(self.raw) }
    }

    /// Copies from the GPU, after all that is queued here.
    ///
    /// # Safety
    /// `source` holds as many valid values as `values` has room for.
    pub unsafe fn read<T>(&self, source: u64, values: &mut [T]) -> Result<(), Error> {
        let (target, bytes) = (values.as_mut_ptr().cast(), size_of_val(values));
        // SAFETY: passed on to the caller; the copy has ended when this returns.
        unsafe { self.driver.copy_to_host(self.raw, source, target, bytes) }?;
        self.synchronize()
    }
}

impl<D: Driver> Drop for Stream<D> {
    fn drop(&mut self) {
        // SAFETY: the stream is ours; the driver lets queued work finish.
        unsafe { self.driver.destroy_stream(self.raw) };
    }
}

/// Has `fill` write a C string into a buffer of the length that it is given.
pub fn text(fill: impl FnOnce(*mut std::ffi::c_char, i32) -> Result<(), Error>) -> Result<String, Error> {
    let mut bytes = [0_u8; 256];
    fill(bytes.as_mut_ptr().cast(), bytes.len() as i32 - 1)?;
    Ok(CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into_owned())
}
