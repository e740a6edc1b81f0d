use std::io::Write;

use anyhow::Result;
use tracer_core::view::requests;

use super::Saved;
use crate::{cli::Table, messages::warn, output};

pub fn run(table: &Table) -> Result<()> {
    let (mut saved, mut out) = (Saved::open(&table.reading)?, output::stdout());
    let mut requests = requests::Table::begin(&mut out, table.json)?;
    saved.for_each(|flow, catalog| requests.add(&mut out, flow, catalog))?;
    requests.finish(&mut out, saved.catalog())?;
    out.flush()?;
    saved.warn_of_gaps();
    if requests.rows == 0 && saved.filter.flows_out > 0 {
        warn("there are calls but no requests; `ajaxtrace flow` shows the calls");
    }
    Ok(())
}
