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
fn the_report_gives_operations_their_lanes_and_opens_a_folded_line() -> Result<()> {
    let calls = [
        ("message", "process orders", None, 100_000),
        ("java", "Orders.take", None, 95_000),
        ("db", "HGET", Some("redis://cache"), 9000),
        ("db", "HGET", Some("redis://cache"), 9000),
        ("sql", "select 1", Some("postgresql://db"), 9000),
        ("message", "send refunds", Some("kafka://broker"), 9000),
        ("java", "quick", None, 3),
        ("java", "quicker", None, 2),
        ("java", "quickest", None, 1),
    ];
    let call = |(id, (kind, name, origin, time)): (u64, (_, _, Option<&str>, u64))| {
        let start = if id > 2 { 10_000 * (id - 2) } else { 0 };
        serde_json::json!({
            "id": id, "parent": (id - 1).min(2), "flow": 1, "kind": kind, "name": name,
            "origin": origin, "async": origin.is_some(), "end": "return",
            "start_ns": start, "inclusive_ns": time, "exclusive_ns": time.min(9000),
        })
    };
    let calls: Vec<_> = (1..).zip(calls).map(call).collect();
    let trace = serde_json::json!({ "schema": 1, "calls": calls });
    play("operations", &Saved::of(trace.to_string().as_bytes())?, "html")
}

#[test]
fn an_empty_report_says_why() -> Result<()> {
    play("empty", &Saved::odd()?, "html --url /nothing")
}
