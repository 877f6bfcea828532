//! What the page's scripts are given. A block is parsed only when a view needs it.

mod code;
mod run;
mod timeline;

use hloprof_profile::{Profile, WallClock};
use itertools::{Itertools, chain};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::cells::inert;
use crate::formats::table::{comparison, diff};
use crate::view::View;
use crate::{Comparison, ProgramComparison, findings, summary, wall_clock};

/// Each with the id of its element.
pub(super) type Blocks = Vec<(String, Value)>;

/// Without nulls, and with nothing in any text that could reorder what is around it.
fn as_shown(value: Value) -> Value {
    match value {
        Value::String(text) => inert(&text.replace('\t', "    ")).into(),
        Value::Array(items) => items.into_iter().map(as_shown).collect(),
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(|(_, value)| !value.is_null());
            kept.map(|(key, value)| (key, as_shown(value))).collect::<Map<_, _>>().into()
        }
        other => other,
    }
}

/// A record without what its run says once, and with `more`.
fn with(record: impl Serialize, more: Value) -> Value {
    let (Value::Object(mut fields), Value::Object(more)) = (json!(record), more) else {
        unreachable!("both are objects")
    };
    fields.retain(|key, _| !["module", "module_id", "device"].contains(&key.as_str()));
    fields.extend(more);
    fields.into()
}

fn clock(profile: &Profile, clock: &WallClock) -> Value {
    let lines = wall_clock::host_lines(clock, &View::default()).into_iter();
    let lines = lines.map(|it| with(&it, json!({ "activity": it.activity.map(|it| it.to_string()) })));
    json!({
        "device": clock.device,
        "headline": wall_clock::headline(clock),
        "about": wall_clock::about(profile, clock),
        "doubts": wall_clock::doubts(profile, clock),
        "parts": wall_clock::parts(clock),
        "lines": lines.collect_vec(),
        "code": clock.code.iter().collect_vec(),
    })
}

pub(super) fn of_profile(profile: &Profile, view: &View) -> Blocks {
    let (mut blocks, mut runs, set_up) = (Vec::new(), Vec::new(), profile.set_up());
    for (index, (module, mut of_module)) in view.programs(profile).into_iter().enumerate() {
        let is_slowest = |run| module.slowest_run().is_some_and(|slowest| std::ptr::eq(slowest, run));
        of_module.sort_by_key(|&run| !is_slowest(run));
        let (scopes, spread) = (crate::scope::Scopes::of(module), summary::spread(module));
        for run in of_module {
            let found = findings::of(profile, module, run);
            let block = run::of(profile, module, run, &scopes, &found);
            blocks.push((format!("run-{}", runs.len()), as_shown(block)));
            runs.push(json!({
                "title": summary::title(profile, module, run), "module": index, "program": module.name,
                "device": run.device, "model": profile.device(&run.device).map(|it| &it.model),
                "steps": run.steps, "step_us": run.step.map(|it| it.median_us),
                "error_us": run.step.and_then(|it| it.error_us), "total_us": run.total_us(),
                "saving_us": found.all.first().map(|it| it.saving_us), "spread": spread,
                "has_hlo": !module.hlo.is_empty(), "is_slowest": is_slowest(run), "is_set_up": set_up.contains(&module.id),
            }));
        }
        blocks.push((format!("code-{index}"), as_shown(code::of(module))));
    }
    let notes =
        chain(profile.devices.iter().map(summary::of_device), profile.notes.iter().flatten().cloned());
    let clocks = wall_clock::in_view(profile, &View { all: true, ..view.clone() });
    let index = json!({
        "runs": runs,
        "clocks": clocks.into_iter().map(|it| clock(profile, it)).collect_vec(),
        "compiles": wall_clock::compiles(profile, view),
        "notes": notes.collect_vec(),
        "warnings": profile.warnings,
    });
    blocks.push(("index".to_owned(), as_shown(index)));
    blocks
}

pub(super) fn of_comparison(comparison: &Comparison, title: &str) -> Blocks {
    let program = |it: &ProgramComparison| {
        let headline = diff::headline(&it.diff).filter(|_| it.different_work.is_none());
        let sentences = json!({
            "title": format!("{} on {}", it.diff.module, it.diff.device), "verdict": comparison::step(it),
            "outcome": comparison::outcome(it), "headline": headline, "unlisted": diff::unmarked(&it.diff),
        });
        with(it, sentences)
    };
    let runs = comparison.programs.iter().map(program).collect_vec();
    vec![(
        "index".to_owned(),
        as_shown(
            json!({ "title": title, "runs": runs, "scopes_legend": comparison::SCOPES_LEGEND, "warnings": comparison.warnings }),
        ),
    )]
}
