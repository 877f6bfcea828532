//! The width and the colours of the place where a table goes.

use std::io::{IsTerminal, stdout};
use std::os::fd::AsFd;
use std::path::Path;

use clap::{Args, ColorChoice};
use hloprof_report::Screen;

use crate::files;

pub const NARROWEST: u16 = 40;
const USUAL_WIDTH: usize = 80;
const KERNELS_ON_A_TERMINAL: usize = 20;

#[derive(Args)]
pub struct Look {
    /// Fit a table into this many columns. By default it fits a terminal, and a pipe gets every column
    #[arg(long, value_name = "COLUMNS", value_parser = clap::value_parser!(u16).range(i64::from(NARROWEST)..))]
    width: Option<u16>,
    /// Cut no cell, and leave out no column
    #[arg(long, conflicts_with = "width")]
    pub wide: bool,
    /// auto: on a terminal, unless NO_COLOR is set
    #[arg(long, value_name = "WHEN", default_value_t)]
    color: ColorChoice,
}

impl Look {
    pub fn screen(&self, output: &Path) -> Screen {
        let found = if files::is_standard_stream(output) { screen_of(&stdout()) } else { Screen::default() };
        let has_color =
            self.color == ColorChoice::Always || (self.color == ColorChoice::Auto && found.has_color);
        let width = self.width.map(usize::from).or(self.wide.then_some(Screen::UNLIMITED));
        Screen { width: width.or(found.width), has_color, ..found }
    }
}

pub fn screen_of(stream: &impl AsFd) -> Screen {
    if !stream.as_fd().is_terminal() {
        return Screen::default();
    }
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let width = variable("COLUMNS").and_then(|text| text.parse().ok()).filter(|&width| width > 0);
    let width = width.or_else(|| Some(terminal_size::terminal_size_of(stream)?.0.0));
    Screen {
        width: Some(width.map_or(USUAL_WIDTH, |width| width.max(NARROWEST).into())),
        has_color: variable("NO_COLOR").is_none() && variable("TERM").is_none_or(|name| name != "dumb"),
        usual_top: Some(KERNELS_ON_A_TERMINAL),
    }
}
