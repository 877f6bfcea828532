//! `hloprof diff`.

use std::path::PathBuf;

use clap::Args;
use hloprof_profile::{Diff as Changes, rounded};
use itertools::{Itertools, chain};

use crate::arguments::{Format, at_least_one};
use crate::screen::Look;
use crate::{Error, files, say};

#[derive(Args)]
pub struct Diff {
    /// The earlier profile
    #[arg(value_name = "A")]
    before: PathBuf,
    /// The later profile
    #[arg(value_name = "B")]
    after: PathBuf,
    /// Exit with status 1 if a program's step is slower by more than this, such as 5%, and by more than the error
    #[arg(long, value_name = "PERCENT", value_parser = fraction)]
    fail_above: Option<f64>,
    /// List only the N largest changes of each program. On a terminal it is 20
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    top: Option<usize>,
    /// Also compare set-up programs, and list every change
    #[arg(long)]
    all: bool,
    /// By default it is json if PATH ends in .json, or else table
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Where to write; `-` is standard output
    #[arg(short, long, value_name = "PATH", default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    look: Look,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    percent
        .filter(|percent| percent.is_finite() && *percent >= 0.0)
        .map(|percent| percent / 100.0)
        .ok_or("it must be a percentage, such as 5%")
}

pub fn diff(call: &Diff) -> Result<(), Error> {
    let inputs = [&call.before, &call.after];
    if inputs.iter().all(|path| files::is_standard_stream(path)) {
        return Err(Error::WrongCall("only one profile can come from standard input".to_owned()));
    }
    inputs.iter().try_for_each(|path| files::refuse_to_overwrite(path, "profile", &call.output))?;
    let mut changes = Changes::of(&files::load(&call.before)?, &files::load(&call.after)?, call.all);
    if changes.programs.is_empty() {
        let cause = "the profiles have no program in common".to_owned();
        return Err(Error::Failed(chain([cause], changes.warnings).join("; ")));
    }
    let verdict = call.fail_above.map_or(Ok(()), |limit| fail_above(&changes, limit));
    let is_json = call.output.extension().is_some_and(|ending| ending == "json");
    let text = match call.format.unwrap_or(if is_json { Format::Json } else { Format::Table }) {
        Format::Table => {
            let screen = call.look.screen(&call.output);
            hloprof_report::diff_table(&changes, call.top.or(screen.usual_top.filter(|_| !call.all)), screen)
        }
        Format::Json => {
            changes.warnings.iter().for_each(|warning| say("warning", warning));
            let top = call.top.unwrap_or(usize::MAX);
            changes.programs.iter_mut().for_each(|program| program.changes.truncate(top));
            hloprof_report::json(&changes)
        }
    };
    files::write(&call.output, text.as_bytes())?;
    verdict
}

fn fail_above(changes: &Changes, limit: f64) -> Result<(), Error> {
    let judged = changes.programs.iter().filter_map(|program| Some((&program.module, program.slowdown()?)));
    let Some((module, slowdown)) = judged.max_by(|a, b| a.1.total_cmp(&b.1)) else {
        let cause = "no program has two timed steps in both profiles";
        return Err(Error::Failed(format!("--fail-above has nothing to judge: {cause}")));
    };
    for program in changes.programs.iter().filter(|program| program.slowdown().is_none()) {
        let cause = "which needs two timed steps in both profiles";
        say("warning", &format!("--fail-above cannot judge {}, {cause}", program.module));
    }
    for program in changes.programs.iter().filter(|program| limit < program.step_drift) {
        let step = format!("the step of {} on {}", program.module, program.device);
        let percent = program.step_drift * 100.0;
        say("warning", &format!("{step} must change by {percent}% to be told from another process's"));
    }
    if slowdown > limit {
        let (slowdown, limit) = (slowdown * 100.0, rounded(limit * 100.0));
        return Err(Error::Failed(format!("{module} is {slowdown:.1}% slower, which is above {limit}%")));
    }
    Ok(())
}
