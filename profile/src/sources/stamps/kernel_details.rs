//! Gives each op its kernels and copies from a `jax.profiler` trace of one step with stamps.
//!
//! Inside a GPU graph the trace names no op. It does show the stamps, and what ran between two of
//! them belongs to the op that the first one opened.

use hloprof_model::{Mark, SiteMap, Timing};
use prost::Message;
use rustc_hash::FxHashMap;

use crate::schema::launch::Work;
use crate::xspace::{Event, GPU_PLANE, Line, Space};
use crate::{MemoryCopy, Row, rounded};

const STAMP_KERNEL: &str = "hloprof_stamp";

#[derive(Clone, Debug, Default)]
pub struct TracedStep {
    /// What the first execution of each op launched, and how many stamps had run before it.
    by_op: FxHashMap<String, (Vec<Work>, usize)>,
    pub(crate) transfers: Vec<MemoryCopy>,
}

/// A decoded `xplane.pb`.
pub struct Trace(Space);

impl Trace {
    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        Space::decode(bytes).map(Self).map_err(|error| format!("the trace cannot be read: {error}"))
    }

    /// `marks` are those of the stamps that `module` ran on that GPU during the trace, in order.
    pub fn step(
        &self,
        ordinal: u32,
        module: &str,
        map: &SiteMap,
        marks: &[Mark],
    ) -> Result<TracedStep, String> {
        let plane = self.0.planes.iter().find(|plane| plane.name == format!("{GPU_PLANE}{ordinal}"));
        let plane =
            plane.ok_or("the trace has no GPU events: is CUPTI installed, and free of other profilers?")?;
        let is_own =
            |event: &Event| plane.shown(&event.stats, "hlo_module").is_some_and(|name| name == module);
        let is_stamp = |event: &Event| is_own(event) && plane.name_of(event) == STAMP_KERNEL;
        let mut events: Vec<_> = plane.events().collect();
        events.sort_by_key(|(line, event)| {
            i128::from(line.timestamp_ns) * 1000 + i128::from(event.offset_ps.unwrap_or(0))
        });
        let stamps = events.iter().filter(|(_, event)| is_stamp(event)).count();
        if stamps != marks.len() || stamps == 0 {
            return Err(format!("the trace shows {stamps} stamps where {} ran", marks.len()));
        }

        let timings: FxHashMap<_, _> = map.ops.iter().map(|op| (op.name.as_str(), op.timing)).collect();
        let (mut step, mut cursor) = (TracedStep::default(), Cursor::default());
        for (&Line { id: line, .. }, event) in events {
            if is_stamp(event) {
                cursor.pass(&marks[cursor.stamps], line, &timings);
                continue;
            }
            let (name, us) = (plane.name_of(event), rounded(event.duration_ps as f64 / 1e6));
            let stat = |key: &str| plane.shown(&event.stats, key);
            let work = Work::parse(name, us, stat);
            if !is_own(event) {
                if let (Some(Work::Copy(copy)), None) = (work, stat("hlo_module")) {
                    step.transfers.push(copy);
                }
                continue;
            }
            let path = stat("hlo_op");
            let named = path.as_deref().and_then(|path| path.rsplit("::").next());
            // A graph in a loop is named after the loop.
            let launches = |op: &&str| {
                timings.get(op).is_some_and(|timing| !matches!(timing, Timing::ControlFlow { .. }))
            };
            let Some(op) = named.filter(launches).or_else(|| cursor.owner_on(line).filter(launches)) else {
                continue;
            };
            let (launched, after) = step.by_op.entry(op.to_owned()).or_insert((Vec::new(), cursor.stamps));
            launched.extend(work.filter(|_| *after == cursor.stamps));
        }
        Ok(step)
    }
}

/// How far a step has come.
#[derive(Default)]
struct Cursor<'m> {
    stamps: usize,
    open: Vec<&'m str>,
    async_in_flight: usize,
    /// That of the last stamp.
    line: i64,
}

impl<'m> Cursor<'m> {
    fn pass(&mut self, mark: &'m Mark, line: i64, timings: &FxHashMap<&str, Timing>) {
        (self.stamps, self.line) = (self.stamps + 1, line);
        let [closes, opens] = mark.closes_and_opens();
        match closes.and_then(|_| timings.get(self.open.pop()?)) {
            Some(Timing::AsyncStart) => self.async_in_flight += 1,
            Some(Timing::AsyncDone { .. }) => self.async_in_flight = self.async_in_flight.saturating_sub(1),
            _ => {}
        }
        self.open.extend(opens);
    }

    /// While async work runs, what is on another stream may be that work.
    fn owner_on(&self, line: i64) -> Option<&'m str> {
        self.open.last().copied().filter(|_| line == self.line || self.async_in_flight == 0)
    }
}

impl TracedStep {
    pub(crate) fn fill(&self, rows: &mut [Row]) {
        for row in rows {
            self.by_op.get(&row.name).inspect(|(launched, _)| row.set_launches(launched));
        }
    }
}
