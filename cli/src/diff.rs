//! `hloprof diff`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use hloprof_profile::rounded;
use hloprof_report::{Comparison, ProgramComparison};
use itertools::{Itertools, chain};

use crate::arguments::at_least_one;
use crate::screen::Look;
use crate::{Error, browser, files, say};

/// Of each kind, so that the verdict stays on the screen.
const CHANGES_ON_A_TERMINAL: usize = 6;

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
    /// List only the N largest lines, scopes and ops of each program. On a terminal it is 6
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    top: Option<usize>,
    /// Also compare set-up programs, and list every change
    #[arg(long)]
    all: bool,
    /// By default the ending of PATH tells, or else it is table
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write the page, to PATH or else to a temporary file, and open it in a browser
    #[arg(long, conflicts_with = "format")]
    open: bool,
    /// Where to write; `-` is standard output
    #[arg(short, long, value_name = "PATH", default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    look: Look,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
    Html,
}

impl Diff {
    fn format(&self) -> Format {
        self.format.unwrap_or(match hloprof_report::Format::of_path(&self.output) {
            _ if self.open => Format::Html,
            Some(hloprof_report::Format::Html) => Format::Html,
            _ if self.output.extension().is_some_and(|ending| ending == "json") => Format::Json,
            _ => Format::Table,
        })
    }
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
    let mut changes = Comparison::of(&files::load(&call.before)?, &files::load(&call.after)?, call.all);
    if changes.programs.is_empty() {
        let cause = "the profiles have no program in common".to_owned();
        return Err(Error::Failed(chain([cause], changes.warnings).join("; ")));
    }
    let verdict = call.fail_above.map_or(Ok(()), |limit| fail_above(&changes, limit));
    let text = match call.format() {
        Format::Table => {
            let screen = call.look.screen(&call.output);
            hloprof_report::comparison_table(
                &changes,
                call.top.or((screen.is_terminal() && !call.all).then_some(CHANGES_ON_A_TERMINAL)),
                screen,
            )
        }
        Format::Json => {
            changes.warnings.iter().for_each(|warning| say("warning", warning));
            changes.truncate(call.top.unwrap_or(usize::MAX));
            hloprof_report::json(&changes)
        }
        Format::Html => {
            hloprof_report::comparison_page(&changes, &inputs.map(|path| files::title(path)).join(" → "))
        }
    };
    let write = if call.open { browser::show } else { files::write };
    write(&call.output, text.as_bytes())?;
    verdict
}

fn cannot_judge(ProgramComparison { diff, different_work, .. }: &ProgramComparison) -> String {
    let cause = match different_work {
        Some(cause) => format!("whose two steps may not do the same work: {cause}"),
        None => "which needs two timed steps in both profiles".to_owned(),
    };
    format!("--fail-above cannot judge {}, {cause}", diff.module)
}

fn fail_above(Comparison { programs, .. }: &Comparison, limit: f64) -> Result<(), Error> {
    // That lesser programs pass must not open the gate for the main one.
    let main = programs.first().filter(|program| program.different_work.is_some());
    let unjudged = main.map(|program| Error::Failed(cannot_judge(program)));
    let judged =
        programs.iter().filter_map(|program| Some((&program.diff, program.diff.slowdown()?))).collect_vec();
    let Some(&(slowest, slowdown)) = judged.iter().max_by(|a, b| a.1.total_cmp(&b.1)) else {
        let other_work = programs.iter().find(|program| program.different_work.is_some());
        let cause = "--fail-above has nothing to judge: no program has two timed steps in both profiles";
        return Err(Error::Failed(other_work.map_or(cause.to_owned(), cannot_judge)));
    };
    let is_slower = slowdown > limit;
    let others = programs.iter().skip(usize::from(main.is_some() && !is_slower));
    for program in others.filter(|program| program.diff.slowdown().is_none()) {
        say("warning", &cannot_judge(program));
    }
    for (program, _) in judged.iter().filter(|(program, _)| limit < program.step_drift) {
        let step = format!("the step of {} on {}", program.module, program.device);
        let percent = program.step_drift * 100.0;
        say("warning", &format!("{step} must change by {percent}% to be told from another process's"));
    }
    if is_slower {
        let (module, slowdown, limit) = (&slowest.module, slowdown * 100.0, rounded(limit * 100.0));
        return Err(Error::Failed(format!("{module} is {slowdown:.1}% slower, which is above {limit}%")));
    }
    unjudged.map_or(Ok(()), Err)
}
