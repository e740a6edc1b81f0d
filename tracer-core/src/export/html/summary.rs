//! What the report says of the whole trace.

use serde::Serialize;
use serde_json::{Value, json};

use super::{About, Sums};
use crate::{
    analyse::{call_paths::Path, findings::Cause, split::Share},
    export::CREATOR,
    model::{
        catalog::Catalog,
        function::{Function, FunctionKey, Kind},
    },
    view::{
        info,
        json::{FunctionRow, processes},
        routes, sql, text, warnings, why,
    },
};

pub fn paths(Sums { paths, untraced, .. }: &Sums) -> impl Serialize {
    let untraced = |at| untraced.get(&at).copied().unwrap_or_default();
    let row = |(at, it): (u32, &Path)| {
        (it.parent, it.function.index(), it.calls, it.exclusive, untraced(at))
    };
    Vec::from_iter((0..).zip(&paths.paths).map(row))
}

fn finding(row: &why::Row) -> Value {
    json!({
        "isFailure": row.kind == Cause::Exception,
        "head": row.head,
        "cells": row.cells,
        "advice": row.advice,
        "flow": row.example,
        "request": row.line.0,
        "function": row.line.1.map(|key| key.index() + 1),
    })
}

pub fn of(about: &About, sums: &Sums, catalog: &Catalog) -> Value {
    let function = |key: FunctionKey| {
        let mut row = json!(FunctionRow::new(key, sums.totals.get(key), catalog));
        if catalog.samples.is_shown {
            row["calls"] =
                json!(sums.totals.get(key).map_or(0, |it| catalog.samples.count_in(it.inclusive)));
        }
        let Function { kind, name, signature, .. } = &catalog[key];
        let name = text::name_cell(
            *kind,
            match (kind, signature) {
                (Kind::Sql, _) => sql::short(name),
                (Kind::Wait, Some(what)) => format!("{name} {what}").into(),
                _ => catalog[key].short_name().into(),
            },
        );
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
    let findings = sums.why.rows(catalog);
    json!({
        "findings": Value::from_iter(findings.iter().map(finding)),
        "caveat": sums.why.caveat(&findings, catalog),
        "actions": sums.actions.rows(),
        "routes": routes::rows(&sums.routes),
        "requests": sums.requests,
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
