use std::io::Write;

use anyhow::Result;
use tracer_core::{
    totals::Totals,
    view::report::{self, Order},
};

use super::Saved;
use crate::{cli::Table, output};

pub fn run(table: &Table, order: Order) -> Result<()> {
    let (mut saved, mut out) = (Saved::open(&table.reading)?, output::stdout());
    let mut totals = Totals::default();
    saved.for_each(|flow, catalog| {
        totals.add(flow, catalog);
        Ok(())
    })?;
    match table.json {
        true => report::write_json(&mut out, &totals, saved.catalog(), order)?,
        false => {
            report::write(&mut out, &totals, saved.catalog(), order, saved.filter.compensates())?
        }
    }
    out.flush()?;
    saved.warn_of_gaps();
    Ok(())
}
