//! A run's findings, each as a paragraph.

use anstyle::Style;
use hloprof_profile::{ModuleProfile, Profile, Run};
use itertools::chain;

use crate::findings::{self, Finding};
use crate::view::{Screen, View};

/// Above a table of kernels.
const MOST: usize = 5;

pub(super) fn paragraph(finding: &Finding, opening: &str, screen: Screen) -> String {
    let [observed, advice, saving] = &finding.sentences;
    let saving = screen.styled(&screen.paragraph([format!("  {saving}")]), Style::new().bold());
    format!("{}\n{saving}", screen.paragraph([format!("- {opening}{observed}"), format!("  {advice}")]))
}

pub(super) fn of(profile: &Profile, module: &ModuleProfile, run: &Run, view: &View) -> String {
    let (screen, found) = (view.screen, findings::of(profile, module, run));
    let limit = screen.paragraph([found.limit.clone()]);
    // Above a table, `top` counts kernels.
    let all = if view.by.is_some() { found.shown(view) } else { found.all };
    let (listed, rest) =
        all.split_at(if view.by.is_some() || view.all { all.len() } else { all.len().min(MOST) });
    let paragraph = |finding| paragraph(finding, "", screen);
    let rest = (!rest.is_empty()).then(|| format!("`--by finding` lists {} more.", rest.len()));
    chain!([screen.heading("Findings:")], listed.iter().map(paragraph), rest, [limit])
        .collect::<Vec<_>>()
        .join("\n")
}
