//! Compares the devices that ran one module.

use rustc_hash::FxHashMap;

use crate::{ModuleProfile, Row};

/// An async op's own time need not hold its work.
fn compared(row: &Row) -> Option<f64> {
    row.wait_us.and(row.span_us).or(row.time_us).or(row.self_us).or(row.alone_us).or(row.span_us)
}

impl ModuleProfile {
    /// Names on each row the device that took longest for the op, if several have a figure for it.
    pub(crate) fn mark_slowest_devices(&mut self) {
        let mut by_op = FxHashMap::<String, (usize, f64, String)>::default();
        for row in self.runs.iter().flat_map(|run| &run.rows).filter(|_| self.runs.len() > 1) {
            let Some(us) = compared(row) else { continue };
            let (seen, most_us, device) = by_op.entry(row.name.clone()).or_insert((0, -1.0, String::new()));
            *seen += 1;
            if us > *most_us {
                (*most_us, *device) = (us, row.device.clone());
            }
        }
        for row in self.runs.iter_mut().flat_map(|run| &mut run.rows) {
            let slowest = by_op.get(&row.name).filter(|(seen, ..)| *seen > 1);
            (row.slowest_us, row.slowest_device) =
                slowest.map(|(_, us, device)| (*us, device.clone())).unzip();
        }
    }
}
