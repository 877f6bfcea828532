//! The table of rewrites. A new one is a module here that has a [`Rewriter`], and a row.

pub(crate) mod probe;
mod split;
pub(crate) mod stamp;

use std::str::FromStr;

use hlo_parser::Module;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

use crate::body::Draft;
use crate::catalog::Catalog;
use crate::spell_out::{Extent, spell_out};
use crate::{CopyKey, Error, Options, Rewrite, Speeds};

/// What sets one mode apart. Finding the ops, stamping and verifying are the same for all.
struct Rewriter {
    /// For the help of `--mode`.
    summary: &'static str,
    /// Changes the module before it is stamped. The draft's catalog lists the selected ops: enter in it
    /// what is added, and why an op is left alone.
    edit: Option<fn(Draft) -> Result<Draft, Error>>,
    /// See [`Mode::probes`].
    probes: bool,
    /// See [`Mode::changes_schedule`].
    changes_schedule: bool,
}

const TRACE_SUMMARY: &str =
    "take each kernel's time from jax.profiler, with no rewrite, on any JAX from 0.6.2";

macro_rules! modes {
    ($($mode:ident => $rewriter:expr,)*) => {
        /// A rewrite, or the one that a figure came from.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, IntoStaticStr)]
        #[serde(rename_all = "lowercase")]
        #[strum(serialize_all = "lowercase", const_into_str)]
        pub enum Mode {
            $($mode,)*
            /// No rewrite: the figures are from another tool's trace.
            Import,
            /// No rewrite: hloprof runs `jax.profiler`.
            Trace,
        }

        impl Mode {
            /// Those that rewrite.
            pub const ALL: [Self; [$(Self::$mode),*].len()] = [$(Self::$mode),*];
            /// The names of [`Self::ALL`].
            pub const NAMES: [&str; Self::ALL.len()] = [$(Self::$mode.into_str()),*];
            /// Those in which a live program can be profiled.
            pub const LIVE: [Self; Self::ALL.len() + 1] = [$(Self::$mode,)* Self::Trace];

            fn rewriter(self) -> Rewriter {
                match self {
                    $(Self::$mode => $rewriter,)*
                    // A trace has what stamps give: each kernel's time in place.
                    Self::Import => Self::Stamp.rewriter(),
                    Self::Trace => Rewriter { summary: TRACE_SUMMARY, ..Self::Stamp.rewriter() },
                }
            }
        }
    };
}

modes! {
    Stamp => stamp::REWRITER,
    Split => split::REWRITER,
    Probe => probe::REWRITER,
}

impl Mode {
    pub const DEFAULT: Self = Self::Probe;

    pub fn name(self) -> &'static str {
        self.into_str()
    }

    /// What it does, in a clause.
    pub fn summary(self) -> &'static str {
        self.rewriter().summary
    }

    pub fn rewrite(self, module: &Module, options: &Options) -> Result<Rewrite, Error> {
        self.rewrite_at(Speeds::default(), module, options)
    }

    pub fn rewrite_at(self, speeds: Speeds, module: &Module, options: &Options) -> Result<Rewrite, Error> {
        self.rewrite_with(FxHashSet::default(), speeds, module, options)
    }

    /// See [`Draft::afforded`].
    fn rewrite_with(
        self,
        afforded: FxHashSet<CopyKey>,
        speeds: Speeds,
        module: &Module,
        options: &Options,
    ) -> Result<Rewrite, Error> {
        let Some(edit) = self.rewriter().edit else {
            let module = &*spell_out(module, Extent::TopLevel)?;
            return stamp::insert(module, Catalog::of(module, options)?, self, options);
        };
        let module = &*spell_out(module, Extent::Everywhere)?;
        let Draft { editor, catalog, .. } = edit(Draft { afforded, ..Draft::new(module, options, speeds)? })?;
        stamp::insert(&editor.finish()?, catalog, self, options)
    }

    /// The rewrite of a live program's first build. Probes are chosen by the times that stamps gave.
    pub fn first_build(self) -> Self {
        if self.probes() { Self::Stamp } else { self }
    }

    /// The simpler mode to try if a build in this one fails. `None`: the program runs without stamps.
    ///
    /// ```
    /// use hloprof_instrument::Mode;
    ///
    /// let builds = |mode: Mode| std::iter::successors(Some(mode.first_build()), |it| it.fallback());
    /// assert!(builds(Mode::Split).eq([Mode::Split, Mode::Stamp]));
    /// assert!(builds(Mode::Probe).eq([Mode::Stamp]));
    /// ```
    pub fn fallback(self) -> Option<Self> {
        self.rewriter().edit.and(Some(Self::Stamp))
    }

    /// Whether it adds altered copies of fusions. A live program runs those in a second build.
    pub fn probes(self) -> bool {
        self.rewriter().probes
    }

    /// Whether other kernels take the place of the program's own, so that a build may need more memory.
    pub fn changes_schedule(self) -> bool {
        self.rewriter().changes_schedule
    }
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::LIVE.into_iter().find(|mode| mode.name() == name);
        found.ok_or_else(|| {
            format!("unknown mode {name:?}; the modes are {}", Self::LIVE.map(Self::name).join(", "))
        })
    }
}
