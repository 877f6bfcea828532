//! What the HLO alone says of each kernel.

use std::borrow::Cow;

use hlo_parser::Module;
use hloprof_instrument::{array_uses, matmul_in, purpose};
use rustc_hash::FxHashMap;

use crate::{DeviceProfile, Matmul, ModuleProfile, Row, Run, Traffic};

impl ModuleProfile {
    /// A run from before format 6 gets `does`, `matmul` and its traffic from the HLO, with no times.
    pub fn with_traffic<'r>(&self, run: &'r Run) -> Cow<'r, Run> {
        if run.rows.iter().any(|row| row.does.is_some() && row.traffic.is_some()) {
            return Cow::Borrowed(run);
        }
        let mut run = run.clone();
        KernelFacts::of(&self.hlo).fill(run.rows.iter_mut());
        Cow::Owned(run)
    }

    /// Such a run gets `does`, `matmul` and `flops_share`, and no more traffic than it had.
    pub fn described<'r>(&self, run: &'r Run, device: Option<&DeviceProfile>) -> Cow<'r, Run> {
        let mut described = self.with_traffic(run);
        if let Cow::Owned(Run { rows, .. }) = &mut described {
            rows.iter_mut().zip(&run.rows).for_each(|(row, saved)| row.traffic.clone_from(&saved.traffic));
            device.inspect(|device| device.fill_flops_shares(rows));
        }
        described
    }
}

#[derive(Clone, Debug)]
struct Facts {
    traffic: Vec<Traffic>,
    does: Option<String>,
    matmul: Option<Matmul>,
}

/// By the kernels' names.
#[derive(Clone, Debug, Default)]
pub(crate) struct KernelFacts(FxHashMap<String, Facts>);

impl KernelFacts {
    /// Empty if `hlo` is damaged.
    pub fn of(hlo: &str) -> Self {
        let Ok(module) = Module::parse(hlo) else { return Self::default() };
        let ops: FxHashMap<_, _> = module.instructions().map(|op| (op.name(), op)).collect();
        let facts = array_uses(&module).unwrap_or_default().into_iter().map(|(name, uses)| {
            let (op, traffic) =
                (ops.get(name.as_str()).copied(), uses.into_iter().map(Traffic::from).collect());
            let matmul = op.and_then(matmul_in).map(|(_, matmul)| matmul);
            (name, Facts { traffic, does: op.and_then(purpose), matmul })
        });
        Self(facts.collect())
    }

    pub fn fill<'r>(&self, kernels: impl Iterator<Item = &'r mut Row>) {
        for row in kernels {
            let Some(Facts { traffic, does, matmul }) = self.0.get(&row.name).cloned() else { continue };
            (row.does, row.matmul) = (does, matmul);
            row.traffic.get_or_insert(traffic);
        }
    }
}
