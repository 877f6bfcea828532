//! NVTX ranges that nsys has projected onto the GPU: each runs from its first launch's start to its last one's end.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Span;
use crate::sources::trace::events::{
    Labels, Launch, Source, TraceData, When, Work, is_command_buffer, is_container,
};

/// A process and one of its threads.
pub(super) type Thread = (u64, u64);
const DEEPEST: usize = 1000;

struct Range {
    /// A position in [`Ranges::labels`].
    labels: usize,
    thread: Thread,
    span: Span,
    id: Option<u64>,
    parent: Option<u64>,
}

#[derive(Default)]
pub(super) struct Ranges {
    all: Vec<Range>,
    labels: IndexMap<String, Labels, FxBuildHasher>,
}

impl Ranges {
    pub fn add(&mut self, name: &str, thread: Thread, span: Span, id: Option<u64>, parent: Option<u64>) {
        let known = self.labels.get_index_of(name);
        let labels =
            known.unwrap_or_else(|| self.labels.insert_full(name.to_owned(), Labels::of_range(name)).0);
        self.all.push(Range { labels, thread, span, id, parent });
    }

    /// Makes an event of each op's range, unless that only holds other ops'. `device` names a thread's.
    pub fn add_to(self, data: &mut TraceData, device: impl Fn(Thread) -> String) -> Result<(), String> {
        let labels = |range: &Range| &self.labels[range.labels];
        let mut by_id = FxHashMap::default();
        for (at, range) in self.all.iter().enumerate() {
            if let Some(id) = range.id.filter(|&id| by_id.insert((range.thread, id), at).is_some()) {
                return Err(format!(
                    "two ranges have the id {id}, as with CUDA graphs in nsys 2024.5 and 2024.6. Import the export by `nsys export -t sqlite`"
                ));
            }
        }
        let outer = |at: usize| {
            let parent = |&at: &usize| by_id.get(&(self.all[at].thread, self.all[at].parent?)).copied();
            std::iter::successors(parent(&at), parent).take(DEEPEST)
        };
        let is_op = |at: &usize| labels(&self.all[*at]).op.is_some();
        let mut only_holds = vec![false; self.all.len()];
        for at in (0..self.all.len()).filter(is_op) {
            // nsys nests by time, so an op may also hold one that merely overlaps it.
            let Some(holder) = outer(at).find(is_op) else { continue };
            let [outer, inner] =
                [holder, at].map(|it| labels(&self.all[it]).op.as_deref().unwrap_or_default());
            let runs_beside = is_command_buffer(outer) && inner.contains("-start");
            only_holds[holder] |= self.all[holder].span.start == self.all[at].span.start
                || (is_container(outer) && !runs_beside);
        }
        for at in (0..self.all.len()).filter(|at| is_op(at) && !only_holds[*at]) {
            let (range, module) =
                (&self.all[at], outer(at).find(|&it| labels(&self.all[it]).module.is_some()));
            let of_module = module.map(|it| labels(&self.all[it]).clone()).unwrap_or_default();
            let (labels, device) = (of_module.around(labels(range).clone()), device(range.thread));
            let launch = match labels.op.as_deref().unwrap_or_default() {
                op if is_command_buffer(op) => Launch::of_whole_graph(device, labels),
                op => Launch::new(device, Work::kernel(op), labels),
            };
            let (start_ns, nanos) = (range.span.start, range.span.end as f64 - range.span.start as f64);
            data.add(
                launch,
                When { start_ns, nanos, call: Some(at as u64), step: module.map(|it| it as u64) },
            );
        }
        data.source = Source::ProjectedRanges;
        if data.events.is_empty() && !self.all.is_empty() {
            return Err("none of its ranges is an op of XLA's, and it has no kernels. Import the export by `nsys export -t sqlite`".to_owned());
        }
        Ok(())
    }
}
