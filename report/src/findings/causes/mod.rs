//! Each cause has a file, and a line in the table below. `docs/findings.md` lists their rules.

mod arithmetic;
mod attention;
mod collective;
mod donation;
mod fill;
mod gather;
mod intermediates;
mod invariant;
mod launches;
mod layout;
mod loop_copy;
mod matmul;
mod one_hot;
mod product_order;
mod recomputation;
mod repeat;
mod rewrite;
mod scatter;
mod slow_kernel;
mod sort;
mod tiny_loop;
mod unused;
mod wide_type;

use super::gain::{Cure, Gain, above_the_roof, at, lines, listed, spent, whole};
use super::groups::{self, Group};
use super::roof::SHORTEST_US;
use super::step::{Node, Step, distinct, element_type, elements, grouped, size, total_least_us, total_us};
use super::time;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Basis {
    /// The kernels' times and the HLO.
    Times,
    /// A profile without probes cannot have it.
    Probes,
    /// It measures a gap and names no cure, so it gets what the others leave.
    General,
}

pub(super) struct Cause {
    pub kind: &'static str,
    pub title: &'static str,
    pub basis: Basis,
    find: for<'a> fn(&Step<'a>, &[Group<'a>]) -> Vec<Gain<'a>>,
}

macro_rules! causes {
    ($($kind:ident: $title:literal, $basis:ident;)*) => {
        const CAUSES: &[Cause] = &[
            $(Cause { kind: stringify!($kind), title: $title, basis: Basis::$basis, find: $kind::find },)*
        ];
    };
}

causes! {
    attention: "stored attention scores", Times;
    product_order: "the order of matmuls", Times;
    repeat: "a stored repeat", Times;
    one_hot: "a one-hot matmul", Times;
    fill: "a fill of zeros", Times;
    sort: "a whole sort", Times;
    unused: "results that nothing reads", Times;
    donation: "an argument that is copied", Times;
    loop_copy: "a copy in a loop", Times;
    rewrite: "a state that is written whole", Times;
    layout: "a change of layout", Times;
    wide_type: "a wider type", Times;
    invariant: "the same work in each trip", Times;
    tiny_loop: "a loop of tiny kernels", Times;
    launches: "many tiny kernels", Times;
    scatter: "a slow scatter", Times;
    gather: "scattered reads", Times;
    matmul: "a slow matmul", Times;
    arithmetic: "expensive arithmetic", Probes;
    recomputation: "recomputation", Times;
    collective: "a collective that nothing overlaps", Times;
    intermediates: "large arrays between kernels", General;
    slow_kernel: "a kernel far below its roof", General;
}

pub(super) fn find<'a>(step: &Step<'a>) -> Vec<(&'static Cause, Gain<'a>)> {
    let groups = groups::of(step);
    let gains =
        |cause: &'static Cause| (cause.find)(step, &groups).into_iter().map(move |gain| (cause, gain));
    CAUSES.iter().flat_map(gains).collect()
}
