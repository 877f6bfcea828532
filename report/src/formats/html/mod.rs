//! One page that needs no network. Its scripts draw it from the JSON of [`data`], and only ever as text.

mod data;

use hloprof_profile::Profile;
use itertools::Itertools;

use self::data::Blocks;
use super::Spec;
use crate::records::escaped;
use crate::{Comparison, View};

pub(super) const SPEC: Spec =
    Spec::new(&[".html", ".htm"], |profile, view, _| Ok(page(profile, view).into()));

macro_rules! scripts {
    ($($name:literal),*) => { concat!($(include_str!(concat!("scripts/", $name, ".js"))),*) };
}

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const COMMON: &str = scripts!("dom", "figures", "route", "table", "columns", "shell");
const PROFILE: &str = concat!(
    include_str!("vendor/libraries.min.js"),
    scripts!(
        "run",
        "zoom",
        "details/source",
        "details/graph",
        "details/kernel",
        "details/totals",
        "views/overview",
        "views/host",
        "views/listings",
        "views/scopes",
        "views/memory",
        "views/timeline",
        "views/roofline",
        "views/search",
        "profile"
    )
);
const COMPARISON: &str = scripts!("comparison");

fn filled(script: &str, blocks: Blocks) -> String {
    let block = |(id, data): (String, serde_json::Value)| {
        let json = escaped(&data.to_string(), |c| matches!(c, '<' | '>' | '&'));
        format!("<script type=\"application/json\" id=\"{id}\">{json}</script>")
    };
    // The data goes in last, so that nothing in it is taken for a place to fill.
    let page = PAGE.replace("/*style*/", STYLE).replace("/*script*/", &[COMMON, script].concat());
    page.replacen("<!--data-->", &blocks.into_iter().map(block).join("\n"), 1)
}

fn page(profile: &Profile, view: &View) -> String {
    filled(PROFILE, data::of_profile(profile, view))
}

/// `title` says what was compared.
pub fn comparison_page(comparison: &Comparison, title: &str) -> String {
    filled(COMPARISON, data::of_comparison(comparison, title))
}

fn framed(page: &str) -> String {
    let page = page.replace('&', "&amp;").replace('\'', "&#39;").replace('<', "&lt;");
    format!(
        "<iframe title='hloprof' sandbox='allow-scripts' style='width:100%;height:720px;border:0' srcdoc='{page}'></iframe>"
    )
}

/// The page inside a frame, for a notebook, whose own styles and scripts it cannot reach.
pub fn frame(profile: &Profile) -> String {
    framed(&page(profile, &View::default()))
}

pub fn comparison_frame(comparison: &Comparison) -> String {
    framed(&comparison_page(comparison, "diff"))
}
