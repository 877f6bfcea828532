//! One page that needs no network. Its scripts draw it from the JSON of [`data`], and only ever as text.

mod data;

use hloprof_profile::Profile;

use super::Spec;
use crate::View;
use crate::records::escaped;

pub(super) const SPEC: Spec =
    Spec::new(&[".html", ".htm"], |profile, view, _| Ok(page(profile, view).into()));

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = concat!(
    include_str!("dom.js"),
    include_str!("flame.js"),
    include_str!("roofline.js"),
    include_str!("table.js"),
    include_str!("graph.js"),
    include_str!("kernel.js"),
    include_str!("main.js"),
);

fn page(profile: &Profile, view: &View) -> String {
    let data = escaped(&data::of(profile, view).to_string(), |c| matches!(c, '<' | '>' | '&'));
    // The data goes in last, so that nothing in it is taken for a place to fill.
    PAGE.replace("/*style*/", STYLE).replace("/*script*/", SCRIPT).replace("/*data*/", &data)
}

/// The page inside a frame, for a notebook, whose own styles and scripts it cannot reach.
pub fn frame(profile: &Profile) -> String {
    let page =
        page(profile, &View::default()).replace('&', "&amp;").replace('\'', "&#39;").replace('<', "&lt;");
    format!(
        "<iframe title='hloprof' sandbox='allow-scripts' style='width:100%;height:820px;border:0' srcdoc='{page}'></iframe>"
    )
}
