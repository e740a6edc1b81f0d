use anyhow::Result;
use tracer_core::view::{hist::Histograms, report::Order};

use super::Saved;
use crate::{cli::Table, output};

pub fn run(table: &Table, order: Order) -> Result<()> {
    let (mut saved, mut histograms) = (Saved::open(&table.reading)?, Histograms::default());
    saved.gather(|flow, catalog| histograms.add(flow, catalog))?;
    table.show(|out| match table.json {
        true => Ok(histograms.write_json(out, saved.catalog(), order)?),
        false => Ok(histograms.write(out, saved.catalog(), order, output::palette())?),
    })?;
    saved.warn_of_gaps();
    Ok(())
}
