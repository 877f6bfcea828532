//! The kinds of warning that a caller must tell apart.

/// Is in each warning of the kind [`WarningKind::Throttled`].
pub const THROTTLED: &str = "was throttled";
/// Is in the warning that a coarse timer needs more steps.
pub const COARSE_TIMER: &str = "has a timer that steps by";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WarningKind {
    /// The GPU ran below its full rate, which is no fault of the recording.
    Throttled,
    Other,
}

impl WarningKind {
    /// Of one of [`Profile::warnings`](crate::Profile::warnings). The file holds only their text.
    pub fn of(warning: &str) -> Self {
        if warning.contains(THROTTLED) { Self::Throttled } else { Self::Other }
    }
}
