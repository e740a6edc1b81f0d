//! What the report says of the whole trace.

use serde::Serialize;
use serde_json::{Value, json};

use super::{About, Sums};
use crate::{
    analyse::{call_paths::CallPaths, split::Share},
    export::CREATOR,
    model::{catalog::Catalog, function::FunctionKey},
    view::{
        info,
        json::{FunctionRow, processes},
        text, warnings,
    },
};

pub fn paths(paths: &CallPaths) -> impl Serialize {
    let rows =
        paths.paths.iter().map(|it| (it.parent, it.function.index(), it.calls, it.exclusive));
    rows.collect::<Vec<_>>()
}

pub fn of(about: &About, sums: &Sums, catalog: &Catalog) -> Value {
    let function = |key: FunctionKey| {
        let mut row = json!(FunctionRow::new(key, sums.totals.get(key), catalog));
        if catalog.samples.is_shown {
            row["calls"] = json!(sums.totals.get(key).map_or(0, |total| total.calls));
        }
        let name = text::name_cell(catalog[key].kind, text::short_name(&catalog[key]));
        let location = text::location_cell(&catalog[key]);
        row["short"] = json!(name.text);
        row["location"] = json!(location.as_ref().map(|it| &it.text));
        row["label"] = json!(Vec::from_iter([name].into_iter().chain(location)));
        row
    };
    let edges = sums.graph.edges().into_iter().map(|edge| {
        json!({
            "caller": edge.caller.map(FunctionKey::index),
            "callee": edge.callee.index(),
            "calls": if catalog.samples.is_shown { catalog.samples.count_in(edge.inclusive) } else { edge.calls },
            "inclusive": edge.inclusive,
            "isAsync": edge.is_async,
            "isEstimate": edge.is_estimate,
        })
    });
    json!({
        "title": about.title,
        "isFiltered": about.is_filtered,
        "isProfile": catalog.samples.is_shown,
        "samples": catalog.samples.all.count,
        "creator": CREATOR,
        "started": catalog.started(),
        "duration": catalog.ended,
        "counts": sums.info,
        "probeCost": sums.totals.probe_cost,
        "shares": Share::ALL.map(Share::name),
        "processes": processes(catalog),
        "clocks": Value::from_iter(catalog.clocks.iter().map(info::describe)),
        "warnings": warnings::of_losses(catalog),
        "skipped": catalog.skipped,
        "functions": Value::from_iter(catalog.keys().map(function)),
        "edges": Value::from_iter(edges),
    })
}
