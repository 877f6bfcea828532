//! What a probed module's copies mean.

use std::fmt;

use serde::Serialize;

use crate::{Access, OpId, SiteMap};

/// Whether two fusions of the same code take so nearly the same time that one probe serves both.
/// A larger difference comes from their data or from the cache.
pub fn are_alike(a_us: f64, b_us: f64) -> bool {
    a_us.max(b_us) <= a_us.min(b_us) * 1.15 + 1.0
}

/// The note on a fusion that has no probe, and the one on each of its ops.
pub fn not_probed_notes(reason: &str) -> (String, String) {
    (format!("not probed: {reason}"), format!("its fusion was not probed: {reason}"))
}

/// Names a copy's code, whichever module and fusion it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CopyKey(pub u64);

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FusionCopy {
    /// All its runs are stamped under this op.
    pub op: OpId,
    #[serde(skip)]
    pub key: CopyKey,
    /// HLO text that defines the copy apart from the module, for a trial compile.
    #[serde(skip)]
    pub computations: String,
    /// HLO text that calls it there.
    #[serde(skip)]
    pub calls: String,
}

/// A weighted sum of the times of copies, each given by its place in [`Probe::copies`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Contrast(pub Vec<(usize, f64)>);

/// How an op's own cost is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// As what the kernel saves without it.
    Removed,
    /// As what each of several repeats adds. Ops of one opcode and shape share the figure.
    Repeated,
    /// As what a second reduction adds.
    Doubled,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProbedOp {
    /// Its place in its fusion: see [`SiteMap::fused`].
    pub position: usize,
    /// The place in [`Probe::ops`] of its nearest post-dominator, which comes later.
    pub dominator: Option<usize>,
    /// `None` if the op has a note that says why.
    pub own: Option<(Method, Contrast)>,
    /// The loads that only it needs, those of the ops below it included.
    pub loads: Option<Contrast>,
}

/// A load or a store.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProbedAccess {
    pub kind: Access,
    /// Among the kernel's operands for a load, and among its results for a store.
    pub position: usize,
    /// Of all that are measured together with it.
    pub cost: Contrast,
    /// Its part of their bytes.
    pub fraction: f64,
    /// What the whole kernel saves without it.
    pub saving: Option<Contrast>,
}

/// What a kernel takes apart from the ops that copies remove or repeat.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Parts {
    pub launch: Contrast,
    pub traffic: Vec<ProbedAccess>,
    /// An op that no altered copy can do without, such as a matmul: its place in [`Probe::ops`], and what
    /// the memory-only copy takes beyond its launch and its traffic.
    pub core: Option<(usize, Contrast)>,
}

/// Ever more repeats of one op.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Ladder {
    /// Its place in [`Probe::ops`].
    pub op: usize,
    pub rungs: Vec<Rung>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rung {
    pub repeats: usize,
    /// What they take.
    pub added: Contrast,
    /// How much longer than the kernel a copy has become. Once that is much, nothing hides the repeats.
    pub growth: Contrast,
}

/// What one of a copy's runs finds in the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cache {
    /// Nothing of use: a kernel has just written over all of it.
    Cold,
    /// What another copy left. The run is not counted.
    Unsettled,
    /// What the same code left.
    Warm,
}

/// The copies of one fusion.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Probe {
    /// The fusion that the copies run beside, then those of the same code that have no probe.
    pub fusions: Vec<OpId>,
    /// The first is exact.
    pub copies: Vec<FusionCopy>,
    /// The runs that each makes back to back.
    pub burst: &'static [Cache],
    pub ops: Vec<ProbedOp>,
    /// What all its ops cost together.
    pub total: Option<Contrast>,
    pub parts: Option<Parts>,
    /// For the ops that the user chose.
    pub ladders: Vec<Ladder>,
}

impl Probe {
    pub(crate) fn describe(&self, map: &SiteMap, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |id| map.op(id).name.as_str();
        let op_name = |op: &ProbedOp| name(SiteMap::fused(self.fusions[0], op.position));
        let clause = |word: &str, contrast: Option<&Contrast>| {
            let terms = contrast.into_iter().flat_map(|contrast| &contrast.0);
            let terms: String = terms.map(|(copy, weight)| format!(" {weight:+.3}×copy{copy}")).collect();
            if terms.is_empty() { terms } else { format!(", {word}{terms}") }
        };
        let fusions: Vec<_> = self.fusions.iter().copied().map(name).collect();
        writeln!(f, "probe of {}{}", fusions.join(" and "), clause("all ops", self.total.as_ref()))?;
        for op in &self.ops {
            let above =
                op.dominator.map(|at| format!(" below {}", op_name(&self.ops[at]))).unwrap_or_default();
            let own = op.own.as_ref().map(|(method, own)| clause(&format!("{method:?}"), Some(own)));
            let (own, loads) = (own.unwrap_or_default(), clause("loads", op.loads.as_ref()));
            writeln!(f, "  {}{above}{own}{loads}", op_name(op))?;
        }
        if let Some(Parts { launch, traffic, core }) = &self.parts {
            let core = core.as_ref().map(|(op, cost)| clause(op_name(&self.ops[*op]), Some(cost)));
            writeln!(f, "  parts{}{}", clause("launch", Some(launch)), core.unwrap_or_default())?;
            for ProbedAccess { kind, position, cost, fraction, saving } in traffic {
                let cost = clause(&format!("{fraction:.3} of"), Some(cost));
                writeln!(f, "  {kind:?} {position}{cost}{}", clause("saving", saving.as_ref()))?;
            }
        }
        for Ladder { op, rungs } in &self.ladders {
            let rung = |rung: &Rung| clause(&format!("{} repeats", rung.repeats), Some(&rung.added));
            writeln!(
                f,
                "  {} unhidden{}",
                op_name(&self.ops[*op]),
                rungs.iter().map(rung).collect::<String>()
            )?;
        }
        Ok(())
    }
}
