use anyhow::Result;
use tracer_core::{
    analyse::{call_graph::CallGraph, totals::Totals},
    view::{graph, report::Order},
};

use super::Saved;
use crate::{cli::Table, output};

pub fn run(table: &Table, order: Order) -> Result<()> {
    let mut saved = Saved::open(&table.reading)?.or_profile();
    let (mut calls, mut totals) = (CallGraph::default(), Totals::default());
    saved.gather(|flow, catalog| {
        calls.add(flow);
        totals.add(flow, catalog);
    })?;
    let (sums, catalog) = ((&calls, &totals), saved.catalog());
    table.show(|out| match table.json {
        true => Ok(graph::write_json(out, sums, catalog, order)?),
        false => Ok(graph::write(out, sums, catalog, order, output::palette())?),
    })?;
    saved.warn_of_gaps();
    Ok(())
}
