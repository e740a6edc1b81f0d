use anyhow::Result;
use tracer_core::view::requests::{self, Layout};

use super::Saved;
use crate::{cli::Table, messages::warn, terminal};

pub fn run(table: &Table) -> Result<()> {
    let mut saved = Saved::open(&table.reading)?;
    let layout = if table.json { Layout::Json } else { Layout::for_width(terminal::width()) };
    let rows = table.show(|out| {
        let mut requests = requests::Table::begin(out, layout)?;
        saved.for_each(|flow, catalog| requests.add(out, flow, catalog))?;
        requests.finish(out, saved.catalog())?;
        Ok(requests.rows)
    })?;
    saved.warn_of_gaps();
    if rows == 0 && saved.filter.flows_out > 0 {
        warn("there are calls but no requests; `ajaxtrace flow` shows the calls");
    }
    Ok(())
}
