//! The first screen: where the time went, what to change, and the most expensive lines and kernels.

use anstyle::{AnsiColor, Style};
use hloprof_profile::{ModuleProfile, Profile, Run, WallClock};
use itertools::{Itertools, chain};

use super::layout::Need::{Needed, Wanted};
use super::layout::{Columns, Legends, shortened};
use super::{grid, joined, share_style, tree, unhidden};
use crate::cells::{self, counted, time, whole_percent};
use crate::findings::{self, Finding, Findings};
use crate::rollup::{self, Total};
use crate::view::{By, Screen, Shown, View};
use crate::{Error, breakdown, loops, summary, wall_clock};

/// With the command above it and the prompt below, that fills 50 lines.
const HEIGHT: usize = 47;
const WIDTH_IN_A_PIPE: usize = 100;
const MOST_SHARES: usize = 8;
/// Of the step: timed ops that make up more get a sentence.
const OVERLAPPING: f64 = 1.05;

/// How many of each thing the screen holds.
#[derive(Clone, Copy)]
struct Room {
    whole_findings: usize,
    findings: usize,
    host_lines: usize,
    lines: usize,
    kernels: usize,
    /// Of each kernel.
    parts: usize,
    warnings: usize,
    notes: usize,
}

const LEAST_ROOM: Room = Room {
    whole_findings: 1,
    findings: 1,
    host_lines: 1,
    lines: 2,
    kernels: 2,
    parts: 0,
    warnings: 1,
    notes: 0,
};

/// The most useful first. Each is taken if it still fits.
const GROWTH: [fn(&mut Room); 20] = [
    |it| it.findings = 3,
    |it| it.parts = 1,
    |it| it.warnings = 2,
    |it| (it.lines, it.kernels) = (3, 3),
    |it| it.host_lines = 2,
    |it| it.parts = 2,
    |it| it.lines = 5,
    |it| it.findings = 5,
    |it| it.whole_findings = 2,
    |it| it.parts = 3,
    |it| it.kernels = 4,
    |it| it.warnings = 4,
    |it| it.host_lines = 3,
    |it| it.kernels = 5,
    |it| it.whole_findings = 3,
    |it| it.notes = 2,
    |it| it.parts = 6,
    |it| it.notes = 6,
    |it| (it.whole_findings, it.findings) = (5, 5),
    |it| (it.lines, it.kernels) = (8, 8),
];

/// The program that took longest, with all that is slow to work out.
struct Brief<'p> {
    profile: &'p Profile,
    view: &'p View,
    module: &'p ModuleProfile,
    run: &'p Run,
    findings: Findings,
    lines: Vec<Total>,
    kernels: Vec<Shown<'p>>,
}

impl Brief<'_> {
    fn clock(&self, clock: &WallClock, room: Room) -> String {
        let screen = self.view.screen;
        let mut lines = wall_clock::host_lines(clock, self.view);
        lines.retain(|it| it.share >= super::wall_clock::LEAST_SHARE);
        lines.truncate(room.host_lines);
        // That column would need a legend.
        lines.iter_mut().for_each(|it| it.overlapped_us = 0.0);
        let columns = super::wall_clock::columns(&lines);
        let grid =
            (!lines.is_empty()).then(|| screen.bare_grid(columns, |it| share_style(Some(it.share))).text);
        let doubts = screen.paragraph(wall_clock::doubts(self.profile, clock));
        stacked(chain!([screen.heading(&wall_clock::headline(clock)), doubts], grid))
    }

    fn step(&self) -> String {
        let &Self { profile, view, module, run, .. } = self;
        let model = profile.device(&run.device).map(|it| format!(" ({})", it.model)).unwrap_or_default();
        let title = view.screen.heading(&(summary::title(profile, module, run) + &model));
        let step = run.step.map(|step| {
            let covered: f64 = run.rows.iter().filter_map(|row| row.share).sum();
            let covered = (covered > OVERLAPPING)
                .then(|| format!(" Its ops overlap, and make up {} of it.", whole_percent(covered)));
            let memory = run.peak_bytes.map(|bytes| format!(", and {} of memory", cells::count(bytes, "B")));
            let us = cells::time_with_error(step.median_us, step.error_us);
            format!(
                "A step takes {us} on the device{}.{}",
                memory.unwrap_or_default(),
                covered.unwrap_or_default()
            )
        });
        let shares = breakdown::of(run);
        let said = shares.iter().map(|it| format!("{} {:.0}%", it.name, it.share * 100.0)).collect_vec();
        let shares = (said.len() > 1).then(|| format!("In it: {}.", cells::some(&said, MOST_SHARES)));
        let longest_loop = loops::among(run, &run.rows).into_iter().next().and_then(|row| {
            let (trips, us) = (cells::per_step(row.trips?), time(row.trip_us?));
            Some(format!(
                "The loop {}{} makes {trips} trips of {us}.",
                row.name,
                cells::at(row.source.as_deref())
            ))
        });
        let spread = summary::spread(module).filter(|_| view.device.is_none());
        stacked([
            title,
            view.screen.paragraph(chain!(step, shares, longest_loop, spread, self.other_programs())),
        ])
    }

    fn other_programs(&self) -> Option<String> {
        let runs = self.view.main_runs(self.profile).into_iter().unique_by(|it| it.0.id).collect_vec();
        let all_us: f64 = runs.iter().map(|it| it.1.total_us()).sum();
        let others = runs
            .iter()
            .skip(1)
            .filter(|_| all_us > 0.0)
            .sorted_by(|a, b| b.1.total_us().total_cmp(&a.1.total_us()));
        let others =
            others.map(|(it, run)| format!("{} {}", it.name, whole_percent(run.total_us() / all_us)));
        let others = others.collect_vec();
        let named = cells::some(&others, 2);
        (!others.is_empty()).then(|| format!("Other programs, of the device's time (`--module`): {named}."))
    }

    fn findings(&self, room: Room) -> String {
        let (screen, all) = (self.view.screen, &self.findings.all);
        let program = |it: &Finding| {
            if it.module_id == self.module.id { String::new() } else { format!("In {}: ", it.module) }
        };
        let whole = |it: &Finding| super::findings::paragraph(it, &program(it), screen);
        let short = |it: &Finding| {
            let (place, us) = (cells::at(it.sources.first().map(String::as_str)), time(it.saving_us));
            screen.paragraph([format!("- {}About {us} a step: {}{place}.", program(it), it.title)])
        };
        let listed = all.iter().take(room.findings).enumerate();
        let listed =
            listed.map(|(index, it)| if index < room.whole_findings { whole(it) } else { short(it) });
        let title = match all.len() > room.findings {
            true => format!("Findings, {} of {}:", room.findings, all.len()),
            false => "Findings:".to_owned(),
        };
        stacked(chain!([screen.heading(&title)], listed, [screen.paragraph([self.findings.limit.clone()])]))
    }

    fn lines(&self, room: Room) -> String {
        let clear = self
            .lines
            .iter()
            .enumerate()
            .filter(|(index, it)| *index == 0 || Some(it.time_us) >= it.error_us);
        let listed = clear.map(|(_, it)| it).take(room.lines).collect_vec();
        if listed.iter().all(|it| it.name.is_none()) {
            return String::new();
        }
        let places = cells::Places::new(listed.iter().filter_map(|it| it.name.as_deref()));
        let columns = Columns::of(&listed)
            .text("line", Needed, |it| {
                it.name.as_deref().map_or("(no line)".to_owned(), |it| places.short(it))
            })
            .whole()
            .figures("µs a step", Needed, |it| cells::figure(Some(it.time_us), it.error_us))
            .figures("± µs", Needed, |it| it.error_us.map(cells::error))
            .figures("share", Needed, |it| it.share.map(cells::percent))
            .text("code", Wanted, |it| it.code.clone());
        self.view.screen.bare_grid(columns, |it| share_style(it.share)).text
    }

    fn kernels(&self, room: Room) -> Vec<String> {
        let screen = self.view.screen;
        let (listed, rest) = self.kernels.split_at(self.kernels.len().min(room.kernels));
        let lines = listed.iter().flat_map(|it| tree::brief(it.kernel, room.parts)).collect_vec();
        if lines.is_empty() {
            return Vec::new();
        }
        let (grid, footnotes) = grid::brief(self.run, &lines, screen);
        let share = rest.iter().filter_map(|it| it.kernel.row.share).reduce(|a, b| a + b);
        let share = share.map(|share| format!(" take {}", cells::percent(share))).unwrap_or_default();
        let rest = (!rest.is_empty()).then(|| format!("{}{share}. ", counted(rest.len(), "more kernel")));
        let parts = match lines.iter().any(|line| line.row.alone_us.is_some()) {
            true => "alone: as its own kernel. ",
            false if lines.len() > listed.len() => "Indented: a kernel's largest parts. ",
            false => "",
        };
        let legend = format!("{}{parts}± is a 95% interval.", rest.unwrap_or_default());
        let below = screen.styled(&screen.paragraph(chain(footnotes, [legend])), Style::new().dimmed());
        let chosen = unhidden::of(&self.kernels, room.kernels, screen, &mut Legends::default());
        vec![stacked([grid, below]), chosen]
    }

    /// Each in at most two lines.
    fn remarks(&self, room: Room) -> String {
        let (screen, warnings) = (self.view.screen, &self.profile.warnings);
        let notes = self.profile.notes.as_deref().unwrap_or_default();
        let longest = screen.limit().map_or(usize::MAX, |width| 2 * width - width / 5);
        let said = |text: String| screen.paragraph([shortened(&text, longest, false)]);
        let warning = |text| screen.styled(&said(format!("Warning: {text}")), AnsiColor::Red.on_default());
        let unsaid = [
            (warnings.len().saturating_sub(room.warnings), "more warning"),
            (notes.len().saturating_sub(room.notes), "note"),
        ];
        let unsaid =
            unsaid.iter().filter(|it| it.0 > 0).map(|&(count, what)| counted(count, what)).join(" and ");
        stacked(chain!(
            warnings.iter().take(room.warnings).map(warning),
            summary::note(self.run).map(said),
            notes.iter().take(room.notes).cloned().map(said),
            (!unsaid.is_empty()).then(|| said(format!("The full table ends with {unsaid}."))),
        ))
    }

    fn text(&self, room: Room, command: &str) -> String {
        let clock = wall_clock::in_view(self.profile, self.view).first().map(|it| self.clock(it, room));
        let by = chain!(
            ["finding"],
            ["source", "scope", "array", "memory"].into_iter().filter(|_| !self.module.hlo.is_empty()),
            clock.is_some().then_some("host"),
        );
        let others = format!("  or --top 20 (the full table), --op NAME, --by {}", { by }.join("|"));
        let more = [format!("More: {command} --open"), others];
        let more = self.view.screen.paragraph(more.into_iter().filter(|_| !command.is_empty()));
        let opening = [self.step(), self.findings(room), self.lines(room)];
        joined(chain!(clock, opening, self.kernels(room), [stacked([self.remarks(room), more])]).collect())
    }
}

fn stacked(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).join("\n")
}

/// One screen on the view's programs and device. `command` shows more, as `hloprof report FILE` does; it may be empty.
pub fn brief(profile: &Profile, view: &View, command: &str) -> Result<String, Error> {
    let screen = Screen { width: view.screen.width.or(Some(WIDTH_IN_A_PIPE)), ..view.screen };
    let view =
        &View { modules: view.modules.clone(), device: view.device.clone(), screen, ..View::default() };
    view.check(profile)?;
    let Some(&(module, run)) = view.main_runs(profile).first() else {
        return Ok(super::table(profile, view));
    };
    let run = &*module.described(run, profile.device(&run.device));
    let (lines, kernels) = (rollup::totals(module, run, view, By::Source), view.kernels(module, run));
    let brief =
        Brief { profile, view, module, run, findings: findings::in_view(profile, view), lines, kernels };
    let grown = |room: Room, grow: &fn(&mut Room)| {
        let mut larger = room;
        grow(&mut larger);
        if brief.text(larger, command).lines().count() <= HEIGHT { larger } else { room }
    };
    Ok(brief.text(GROWTH.iter().fold(LEAST_ROOM, grown), command))
}
