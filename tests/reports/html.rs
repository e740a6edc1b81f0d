//! The report in Chromium. `tests/consumers/report.mjs` has each scene.

use crate::{saved::Saved, *};

fn play(scene: &str, saved: &Saved, format: &str) -> Result<()> {
    saved.text(&format!("export --format {format} -o report.html"))?;
    let files = [saved.path("report.html"), saved.path("t.json")];
    stdout_of(consumer("report.mjs").arg(scene).args(files)).map(drop)
}

#[test]
fn the_report_leads_from_the_list_to_the_slow_request_and_where_its_time_went() -> Result<()> {
    play("requests", &Saved::real()?, "html")
}

#[test]
fn the_report_has_links_functions_a_flame_graph_keys_and_two_themes() -> Result<()> {
    play("links", &Saved::real()?, "html")
}

#[test]
fn the_report_shows_every_kind_of_call_and_hostile_names_as_text() -> Result<()> {
    play("odd", &Saved::odd()?, "html")
}

#[test]
fn the_report_survives_recursion_100_000_deep() -> Result<()> {
    play("deep", &Saved::deep(100_000)?, "html")
}

#[test]
fn an_empty_report_says_why() -> Result<()> {
    play("empty", &Saved::odd()?, "html --url /nothing")
}
