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

pub(super) struct Cause {
    pub kind: &'static str,
    pub title: &'static str,
    /// It measures a gap and names no cure, so it gets what the others leave.
    pub is_general: bool,
    find: for<'a> fn(&Step<'a>, &[Group<'a>]) -> Vec<Gain<'a>>,
}

macro_rules! causes {
    ($($kind:ident: $title:literal, $is_general:literal;)*) => {
        const CAUSES: &[Cause] = &[
            $(Cause { kind: stringify!($kind), title: $title, is_general: $is_general, find: $kind::find },)*
        ];
    };
}

causes! {
    attention: "stored attention scores", false;
    product_order: "the order of matmuls", false;
    repeat: "a stored repeat", false;
    one_hot: "a one-hot matmul", false;
    fill: "a fill of zeros", false;
    sort: "a whole sort", false;
    unused: "results that nothing reads", false;
    donation: "an argument that is copied", false;
    loop_copy: "a copy in a loop", false;
    rewrite: "a state that is written whole", false;
    layout: "a change of layout", false;
    wide_type: "a wider type", false;
    invariant: "the same work in each trip", false;
    tiny_loop: "a loop of tiny kernels", false;
    launches: "many tiny kernels", false;
    scatter: "a slow scatter", false;
    gather: "scattered reads", false;
    matmul: "a slow matmul", false;
    arithmetic: "expensive arithmetic", false;
    recomputation: "recomputation", false;
    collective: "a collective that nothing overlaps", false;
    intermediates: "large arrays between kernels", true;
    slow_kernel: "a kernel far below its roof", true;
}

pub(super) fn find<'a>(step: &Step<'a>) -> Vec<(&'static Cause, Gain<'a>)> {
    let groups = groups::of(step);
    let gains =
        |cause: &'static Cause| (cause.find)(step, &groups).into_iter().map(move |gain| (cause, gain));
    CAUSES.iter().flat_map(gains).collect()
}
