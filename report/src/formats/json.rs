//! The records as a list of objects.

use super::Spec;
use crate::records::{json, records};

pub(super) const SPEC: Spec = Spec {
    picks_rows: true,
    ..Spec::new(&[".json"], |profile, view, _| Ok(json(&records(profile, view)).into()))
};
