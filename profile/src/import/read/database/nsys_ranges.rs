//! In which of XLA's ranges the host made each launch of an nsys export.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Database, Row};
use crate::sources::trace::events::Labels;

pub(super) type Strings = FxHashMap<u64, String>;
/// A thread's global id is its process's, with its own number in the low bits.
const THREAD_BITS: u32 = 24;
/// A graph's node is cloned once or twice before it runs.
const MOST_CLONES: usize = 16;

struct Range {
    start: i64,
    end: i64,
    own: Rc<Labels>,
    /// A position in its thread's ranges.
    outer: Option<usize>,
}

#[derive(Clone, Copy)]
struct Moment {
    thread: u64,
    time: i64,
}

impl Moment {
    fn of(row: &Row) -> Option<Self> {
        Some(Self { thread: row.number("globalTid")?, time: row.time("start")? })
    }
}

#[derive(Default)]
pub(super) struct Origin {
    pub labels: Labels,
    pub call: Option<u64>,
    pub step: Option<u64>,
}

#[derive(Default)]
pub(super) struct Host {
    /// By thread, and then by their starts.
    ranges: FxHashMap<u64, Vec<Range>>,
    /// By process and correlation id.
    launches: FxHashMap<(u64, u64), Moment>,
    /// By process and id: when a graph's node was made, and the node that it is a clone of.
    nodes: FxHashMap<(u64, u64), (Moment, Option<u64>)>,
}

impl Host {
    pub fn read(database: &Database, strings: &Strings) -> Result<Self, String> {
        let (mut host, mut known) = (Self::default(), FxHashMap::<String, Rc<Labels>>::default());
        database.each_row("NVTX_EVENTS", |row| {
            let own = row.text("text");
            let text = own.as_ref().or_else(|| strings.get(&row.number("textId")?));
            if let Some((text, Moment { thread, time })) =
                text.filter(|it| it.contains("hlo_")).zip(Moment::of(row))
            {
                let own = known.get(text).cloned().unwrap_or_else(|| Rc::new(Labels::of_range(text)));
                if !known.contains_key(text) {
                    known.insert(text.clone(), own.clone());
                }
                // One that the capture's end cut off has none.
                let range = Range { start: time, end: row.time("end").unwrap_or(i64::MAX), own, outer: None };
                host.ranges.entry(thread).or_default().push(range);
            }
            Ok(())
        })?;
        host.ranges.values_mut().for_each(|ranges| nest(ranges));
        if host.ranges.is_empty() {
            return Ok(host);
        }
        database.each_row("CUPTI_ACTIVITY_KIND_RUNTIME", |row| {
            let launch = Moment::of(row).zip(row.number("correlationId"));
            host.launches.extend(launch.map(|(moment, id)| ((moment.thread >> THREAD_BITS, id), moment)));
            Ok(())
        })?;
        database.each_row("CUDA_GRAPH_NODE_EVENTS", |row| {
            if let Some((moment, id)) = Moment::of(row).zip(row.number("graphNodeId")) {
                let node = host.nodes.entry((moment.thread >> THREAD_BITS, id)).or_insert((moment, None));
                node.1 = node.1.or(row.number("originalGraphNodeId"));
            }
            Ok(())
        })?;
        Ok(host)
    }

    /// The innermost first, each with a number that no other range has.
    fn around(&self, Moment { thread, time }: Moment) -> impl Iterator<Item = (u64, &Labels)> {
        let ranges = self.ranges.get(&thread).map_or(&[][..], Vec::as_slice);
        let last_begun = ranges.partition_point(|range| range.start <= time).checked_sub(1);
        let open = std::iter::successors(last_begun, |&at| ranges[at].outer)
            .filter(move |&at| time <= ranges[at].end);
        open.map(move |at| (thread << 40 | at as u64, &*ranges[at].own))
    }

    /// XLA records each op's nodes within that op's range.
    fn op_of_node(&self, process: u64, id: u64) -> Option<&Labels> {
        let node = |id: u64| self.nodes.get(&(process, id));
        let (made, _) =
            std::iter::successors(node(id), |(_, original)| node((*original)?)).take(MOST_CLONES).last()?;
        self.around(*made).next().map(|it| it.1).filter(|labels| labels.leaf_op().is_some())
    }

    /// For a row of a kernel, a copy or a graph.
    pub fn origin(&self, row: &Row) -> Origin {
        let (process, mut origin) = (row.number("globalPid").unwrap_or(0) >> THREAD_BITS, Origin::default());
        let Some(&moment) = row.number("correlationId").and_then(|id| self.launches.get(&(process, id)))
        else {
            return origin;
        };
        if let Some((step, labels)) = self.around(moment).find(|it| it.1.module.is_some()) {
            (origin.step, origin.labels) = (Some(step), labels.clone());
        }
        let of_node = row.number("graphNodeId").and_then(|id| self.op_of_node(process, id));
        match (of_node, self.around(moment).next()) {
            // A loop inside a graph runs its ops many times in one call.
            (Some(labels), _) => origin.labels = origin.labels.around(labels.clone()),
            (None, Some((call, labels))) => {
                (origin.call, origin.labels) = (Some(call), origin.labels.around(labels.clone()))
            }
            (None, None) => {}
        }
        origin
    }
}

fn nest(ranges: &mut [Range]) {
    ranges.sort_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
    let mut open = Vec::<usize>::new();
    for at in 0..ranges.len() {
        while open.pop_if(|outer| ranges[*outer].end <= ranges[at].start).is_some() {}
        ranges[at].outer = open.last().copied();
        open.push(at);
    }
}
