//! Brings back a GPU's shortest launch gap.
//!
//! After many launches on any stream, an H100 may behave as if it no longer fetched a graph's next
//! launch ahead of time. A launch that may overlap (programmatic dependent launch), on that same stream,
//! usually ends that. NVIDIA documents neither: see "The launch gap" in docs/method.md.

use std::ffi::CStr;
use std::ptr;

use cudarc::driver::sys;

use super::load;
use crate::Cores;
use crate::gpu::Handle;

const PTX: &CStr = c".version 7.8
.target sm_90
.address_size 64
.visible .entry hloprof_overlap() { griddepcontrol.launch_dependents; griddepcontrol.wait; ret; }";
const LEAST_COMPUTE_CAPABILITY: [u32; 2] = [9, 0];

#[derive(Clone, Copy)]
pub struct OverlappingKernel(Handle);

impl OverlappingKernel {
    /// `None` if the GPU or its driver has no such launches. The GPU must be entered.
    pub fn load(cores: Cores) -> Option<Self> {
        let is_able = cores.compute_capability >= LEAST_COMPUTE_CAPABILITY;
        let [kernel] = is_able.then(|| load(PTX, [c"hloprof_overlap"]))?.ok()?;
        Some(Self(kernel))
    }

    /// # Safety
    /// The stream is live.
    pub unsafe fn run(self, stream: Handle) {
        let mut overlaps = sys::CUlaunchAttribute {
            id: sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: [0; 4],
            value: sys::CUlaunchAttributeValue { programmaticStreamSerializationAllowed: 1 },
        };
        let config = sys::CUlaunchConfig {
            gridDimX: 1,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: 1,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            hStream: stream.0.cast(),
            attrs: &mut overlaps,
            numAttrs: 1,
        };
        // SAFETY: the kernel has no parameters, and the other pointers are to locals.
        unsafe { sys::cuLaunchKernelEx(&config, self.0.0.cast(), ptr::null_mut(), ptr::null_mut()) };
    }
}
