//! Where a stamp stands in a GPU graph, and which stamps a step can do without.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use strum::EnumString;

use crate::Sample;

/// How a stamp is tied to the kernels around it. Each costs less than the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Placement {
    /// It is launched once the kernel before it has ended, and the next kernel waits for it.
    #[default]
    InLine,
    /// The same, but its launch overlaps the kernel before it (programmatic dependent launch).
    Overlapped,
    /// It follows the kernel before it on a side branch, and no kernel waits for it. It may run late.
    Side,
}

impl Placement {
    pub const ALL: [Self; 3] = [Self::InLine, Self::Overlapped, Self::Side];

    /// The cheapest kind that `HLOPROF_STAMPS` allows, or what is wrong with its value.
    pub fn cheapest_allowed() -> Result<Self, String> {
        let Some(value) = std::env::var_os("HLOPROF_STAMPS").filter(|it| !it.is_empty()) else {
            return Ok(Self::Side);
        };
        let wrong = || format!("HLOPROF_STAMPS is {value:?}, but must be in_line, overlapped or side");
        value.to_str().and_then(|it| it.parse().ok()).ok_or_else(wrong)
    }
}

/// Whose reading a sample has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadBy {
    Own(Placement),
    /// One stamp stood for this site and the one before it.
    Shared,
    /// The site was passed, but its stamp was left out of this step.
    Nobody,
    /// A side stamp that ran too late for its reading to mean anything.
    Late,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlacedSample {
    pub sample: Sample,
    pub read_by: ReadBy,
}

impl From<Sample> for PlacedSample {
    fn from(sample: Sample) -> Self {
        Self { sample, read_by: ReadBy::Own(Placement::InLine) }
    }
}

/// What runs between a site and the next by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Adjacent,
    /// One op, which XLA keeps in the graph.
    InGraph,
    /// One op, which the host may launch by itself.
    ByHost,
    /// Control flow, ops with no stamps, or the end of a computation.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SiteLayout {
    /// Its stamp stays out of graphs.
    pub is_on_stream: bool,
    /// It begins or ends the step, whose time needs a reading that is never skipped or late.
    pub bounds_step: bool,
    pub to_next: Link,
}

/// How a module's stamps are to be put into graphs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// By site.
    pub layout: Vec<SiteLayout>,
    /// What stamps cost has been measured, so adjacent sites share one, and most of those on a stream are skipped.
    pub is_lean: bool,
    /// By site: whether it keeps its stamp all the same, because the graph may be slow to go on after it,
    /// or for a baseline.
    pub kept: Vec<bool>,
    /// By site: whether its stamp is on the side branch. Only those for which [`Self::can_branch`] holds may be.
    pub side: Vec<bool>,
}

impl Plan {
    /// In a lean plan, stamps on a stream run one time in so many. A prime falls on every trip of a loop in turn.
    pub const STREAM_PERIOD: u64 = 17;
    /// A row's last stamp has a thread for each of the row's samples, and is one block.
    pub const LONGEST_ROW: usize = 1024;

    pub fn new(layout: Vec<SiteLayout>) -> Self {
        let none = vec![false; layout.len()];
        Self { layout, is_lean: false, kept: none.clone(), side: none }
    }

    /// Whether the next site's stamp is in the same graph, and always follows.
    pub fn continues_row(&self, site: usize) -> bool {
        let [this, next] = [site, site + 1].map(|it| self.layout.get(it).filter(|it| !it.is_on_stream));
        let is_cut = (site + 1).is_multiple_of(Self::LONGEST_ROW);
        !is_cut && next.and(this).is_some_and(|it| matches!(it.to_next, Link::Adjacent | Link::InGraph))
    }

    /// Whether the next site's stamp can stand for this one's.
    pub fn can_merge(&self, site: usize) -> bool {
        self.continues_row(site) && self.layout[site].to_next == Link::Adjacent
    }

    pub fn is_merged(&self, site: usize) -> bool {
        self.is_lean && self.can_merge(site) && !self.kept[site]
    }

    /// Whether the host is known to launch a graph that begins with the row whose first site is `start`.
    pub fn starts_graph(&self, start: usize) -> bool {
        let follows_host =
            |before| self.leads_on_stream(before) || self.layout[before].to_next == Link::ByHost;
        self.layout[start].bounds_step || start.checked_sub(1).is_some_and(follows_host)
    }

    /// Whether no op follows it in its row.
    pub fn ends_ops(&self, site: usize) -> bool {
        (site..).find(|&it| !self.can_merge(it)).is_some_and(|it| !self.continues_row(it))
    }

    /// Each row's sites.
    pub fn rows(&self) -> impl Iterator<Item = Range<usize>> {
        let ends = (0..self.layout.len()).filter(|&site| !self.continues_row(site));
        ends.scan(0, |start, last| Some(std::mem::replace(start, last + 1)..last + 1))
    }

    pub fn can_branch(&self, site: usize) -> bool {
        let mut merged = (0..site).rev().take_while(|&before| self.is_merged(before));
        self.continues_row(site)
            && self.layout[site].to_next == Link::InGraph
            && !merged.any(|it| self.layout[it].bounds_step)
    }

    /// Whether it is on a stream, and the next site's sample shows that it was passed.
    pub fn can_skip(&self, site: usize) -> bool {
        self.leads_on_stream(site) && !self.layout[site].bounds_step
    }

    /// Whether it is on a stream, and the next site always follows.
    pub fn leads_on_stream(&self, site: usize) -> bool {
        self.layout.get(site).is_some_and(|it| it.is_on_stream && it.to_next != Link::Unknown)
    }
}
