//! The output formats. Each has a module with its [`Spec`], and a line in the table below.

mod csv;
pub(crate) mod html;
mod json;
mod perfetto;
mod pgle;
pub(crate) mod table;
mod xplane;

use std::path::{Path, PathBuf};

use hloprof_profile::Profile;
use strum::{Display, EnumIter, EnumString, IntoEnumIterator, VariantNames};

use crate::{Error, Sort, View};

macro_rules! formats {
    ($($name:ident => $spec:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumString, VariantNames)]
        #[strum(serialize_all = "lowercase")]
        pub enum Format {
            $($name,)*
        }

        const SPECS: &[Spec] = &[$($spec,)*];
    };
}

formats! {
    Table => table::SPEC,
    Json => json::SPEC,
    Csv => csv::SPEC,
    Html => html::SPEC,
    Perfetto => perfetto::SPEC,
    Xplane => xplane::SPEC,
    Pgle => pgle::SPEC,
}

/// What a format gave, and what its reader should know.
pub struct Report<T> {
    pub content: T,
    pub notes: Vec<String>,
}

/// Each with its path in a folder.
type Files = Vec<(PathBuf, Vec<u8>)>;
/// It adds what the reader should know to the notes.
type Render = fn(&Profile, &View, notes: &mut Vec<String>) -> Result<Vec<u8>, Error>;
type RenderFolder = fn(&Profile, &View, run: &str, notes: &mut Vec<String>) -> Result<Files, Error>;

struct Spec {
    /// Of the names of its files, in lower case.
    endings: &'static [&'static str],
    is_binary: bool,
    /// It can filter, sort and roll up. Otherwise it shows every op.
    picks_rows: bool,
    render: Render,
    render_folder: Option<RenderFolder>,
}

impl Spec {
    /// One text file that shows every op.
    const fn new(endings: &'static [&'static str], render: Render) -> Self {
        Self { endings, is_binary: false, picks_rows: false, render, render_folder: None }
    }
}

impl Format {
    fn spec(self) -> &'static Spec {
        &SPECS[self as usize]
    }

    /// By the ending of a file's name. The longest that fits decides.
    pub fn of_path(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let endings =
            Self::iter().flat_map(|format| format.spec().endings.iter().map(move |it| (it, format)));
        let fitting = endings.filter(|(ending, _)| name.ends_with(*ending));
        fitting.max_by_key(|(ending, _)| ending.len()).map(|(_, format)| format)
    }

    pub fn is_binary(self) -> bool {
        self.spec().is_binary
    }

    /// Whether its tool reads a folder.
    pub fn fills_a_folder(self) -> bool {
        self.spec().render_folder.is_some()
    }

    fn check(self, profile: &Profile, view: &View) -> Result<(), Error> {
        let picks_rows =
            view.filters_ops() || view.by.is_some() || view.top.is_some() || view.sort != Sort::Share;
        if picks_rows && !self.spec().picks_rows {
            let mut able: Vec<_> =
                Self::iter().filter(|it| it.spec().picks_rows).map(|it| it.to_string()).collect();
            let (last, others) = (able.pop().unwrap_or_default(), able.join(", "));
            return Err(Error::WrongCall(format!(
                "{self} shows every op: only {others} and {last} can be filtered, sorted or rolled up"
            )));
        }
        view.check(profile)
    }

    pub fn render(self, profile: &Profile, view: &View) -> Result<Report<Vec<u8>>, Error> {
        self.check(profile, view)?;
        let mut notes = Vec::new();
        Ok(Report { content: (self.spec().render)(profile, view, &mut notes)?, notes })
    }

    /// The files that its tool expects in a folder. `run` names the profile there.
    pub fn render_folder(self, profile: &Profile, view: &View, run: &str) -> Result<Report<Files>, Error> {
        let one_file = || Error::WrongCall(format!("{self} is one file, and fills no folder"));
        let (render, mut notes) = (self.spec().render_folder.ok_or_else(one_file)?, Vec::new());
        self.check(profile, view)?;
        Ok(Report { content: render(profile, view, run, &mut notes)?, notes })
    }
}
