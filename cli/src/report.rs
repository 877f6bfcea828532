//! `hloprof report`.

use std::fs;
use std::io::{IsTerminal, stdout};
use std::path::{Path, PathBuf};

use clap::Args;
use hloprof_instrument::Selection;
use hloprof_profile::{Profile, unpacked};
use hloprof_report::{By, Format, Report as Rendered, Sort, View};

use itertools::chain;

use crate::arguments::{at_least_one, glob, one_of};
use crate::screen::Look;
use crate::{Error, browser, files, say};

#[derive(Args)]
pub struct Report {
    /// A profile from `hloprof run -o` or `Profile.save`; `-` is standard input
    file: PathBuf,
    /// By default the ending of PATH tells, or else it is table
    #[arg(long, value_parser = one_of::<Format>())]
    format: Option<Format>,
    /// Where to write; `-` is standard output. xplane and pgle can fill a folder, as their tools expect
    #[arg(short, long, value_name = "PATH", default_value = "-")]
    output: PathBuf,
    /// Add up the time of each kernel, opcode, named_scope or source line, or the loads and stores of each array, or list the findings, the host's lines between steps, the compiles, or the arrays at the peak of memory
    #[arg(long, value_parser = one_of::<By>())]
    by: Option<By>,
    /// With `--by scope`: how many levels to tell apart
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    depth: Option<usize>,
    /// share, the default: all executions in a step. time: one execution. self: the most expensive fused op
    #[arg(long, value_parser = one_of::<Sort>())]
    sort: Option<Sort>,
    /// List only the first N kernels, or lines of a roll-up. On a terminal, a roll-up or a search lists 20
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    top: Option<usize>,
    /// Only ops that have all these words in their name, opcode, shape, scope or source, or in an argument that they load
    #[arg(long, value_name = "WORDS")]
    filter: Option<String>,
    /// Only the ops whose names match. May be repeated
    #[arg(long = "op", value_name = "GLOB", value_parser = glob)]
    ops: Vec<String>,
    /// Only the programs whose names match. May be repeated
    #[arg(long = "module", value_name = "GLOB", value_parser = glob)]
    modules: Vec<String>,
    /// Only this device, such as cuda:1
    #[arg(long)]
    device: Option<String>,
    /// Also list set-up modules, every device and kernel, and fused ops that have no figure
    #[arg(long)]
    all: bool,
    /// Show one screen, as a terminal gets by default, also in a pipe
    #[arg(long, conflicts_with_all = ["format", "by", "depth", "sort", "top", "filter", "ops", "all", "open"])]
    brief: bool,
    /// Write the page, to PATH or else to a temporary file, and open it in a browser
    #[arg(long, conflicts_with = "format")]
    open: bool,
    #[command(flatten)]
    look: Look,
}

impl Report {
    fn command(&self) -> String {
        let file =
            if files::is_standard_stream(&self.file) { "FILE".into() } else { self.file.to_string_lossy() };
        let modules = self.modules.iter().flat_map(|glob| ["--module", glob]);
        command_with(chain!([&*file], modules, self.device.iter().flat_map(|name| ["--device", name])))
    }

    fn asks_for_nothing_more(&self) -> bool {
        let picks_rows =
            self.by.is_some() || self.top.is_some() || self.sort.is_some() || self.depth.is_some();
        let searches = self.filter.is_some() || !self.ops.is_empty();
        !(picks_rows || searches || self.all || self.format.is_some() || self.look.wide)
    }
}

/// `hloprof report` with these arguments, as a shell takes it.
pub(crate) fn command_with<'a>(arguments: impl IntoIterator<Item = &'a str>) -> String {
    format!("hloprof report {}", shlex::try_join(arguments).unwrap_or_default())
}

impl From<hloprof_report::Error> for Error {
    fn from(error: hloprof_report::Error) -> Self {
        match error {
            hloprof_report::Error::WrongCall(cause) => Self::WrongCall(cause),
            hloprof_report::Error::Unfit(cause) => Self::Failed(cause),
        }
    }
}

pub fn report(call: &Report) -> Result<(), Error> {
    files::refuse_to_overwrite(&call.file, "profile", &call.output)?;
    let asked = call.format.or(call.open.then_some(Format::Html)).or(call.brief.then_some(Format::Table));
    let format = asked.or_else(|| Format::of_path(&call.output)).unwrap_or(Format::Table);
    if format.is_binary() && files::is_standard_stream(&call.output) && stdout().is_terminal() {
        return Err(Error::WrongCall(format!(
            "{format} is no text: name a file with -o, or send it to a pipe"
        )));
    }
    let selection = |patterns| Selection::new(patterns).map_err(|error| Error::WrongCall(error.to_string()));
    let view = View {
        all: call.all,
        modules: selection(&call.modules)?,
        device: call.device.clone(),
        ops: selection(&call.ops)?,
        filter: call.filter.clone(),
        sort: call.sort.unwrap_or_default(),
        top: call.top,
        by: call.by,
        depth: call.depth,
        screen: call.look.screen(&call.output),
    };
    let profile = files::load(&call.file)?;
    if call.open {
        return browser::show(&call.output, &format.render(&profile, &view)?.content);
    }
    if call.brief || (view.screen.is_terminal() && call.asks_for_nothing_more()) {
        let text = hloprof_report::brief(&profile, &view, &call.command())?;
        return files::write(&call.output, text.as_bytes());
    }
    let name = call.file.file_name().filter(|_| !files::is_standard_stream(&call.file));
    let run = name.and_then(|name| Some(name.to_str()?.trim_end_matches(".gz").trim_end_matches(".hloprof")));
    export(&profile, format, &view, &call.output, run)?;
    if !matches!(format, Format::Table | Format::Html) {
        profile.warnings.iter().for_each(|warning| say("warning", warning));
    }
    Ok(())
}

/// Writes a report, and says what its reader should know. In XProf's folder, `run` names the profile.
pub fn export(
    profile: &Profile,
    format: Format,
    view: &View,
    output: &Path,
    run: Option<&str>,
) -> Result<(), Error> {
    let is_new_folder = !output.exists()
        && (output.extension().is_none() || output.as_os_str().as_encoded_bytes().ends_with(b"/"));
    let is_folder = output.is_dir() || is_new_folder;
    let notes = if is_folder && format.fills_a_folder() && !files::is_standard_stream(output) {
        let run = run.filter(|name| !name.trim_matches('.').is_empty()).unwrap_or("hloprof");
        let Rendered { content, notes } = format.render_folder(profile, view, run)?;
        for (name, bytes) in content {
            let path = output.join(name);
            fs::create_dir_all(path.parent().unwrap_or(output))
                .map_err(|error| files::cannot_write(&path, error))?;
            files::write(&path, &bytes)?;
        }
        notes
    } else {
        files::check_writable(output)?;
        let Rendered { content, notes } = format.render(profile, view)?;
        let wants_plain =
            format == Format::Perfetto && output.extension().is_some_and(|ending| ending == "json");
        let plain = wants_plain.then(|| unpacked(&content).ok()).flatten().flatten();
        files::write(output, plain.as_ref().unwrap_or(&content))?;
        notes
    };
    notes.iter().for_each(|note| say("note", note));
    Ok(())
}
