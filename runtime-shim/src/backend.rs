//! All that differs from one platform to the next. `backend` in lib.rs is their table.

use std::sync::Arc;

use crate::ffi::Handler;
use crate::{Clock, Device, Error};

pub(crate) struct Backend {
    pub open: fn(Device) -> Result<Arc<dyn Clock>, Error>,
    pub stream_handler: Handler,
    /// `None` where stamps stay out of graphs.
    pub graph_handler: Option<Handler>,
    /// A step's first stamp spins, so that the host can launch ahead of the device.
    pub needs_head_start: bool,
    /// What `doctor` advises if the clock's rate disagrees with the host's.
    pub wrong_rate_advice: &'static str,
}
