use anyhow::Result;
use tracer_core::view::info::Info;

use super::Saved;
use crate::{cli::Table, terminal};

pub fn run(table: &Table) -> Result<()> {
    let (mut saved, mut info) = (Saved::open(&table.reading)?, Info::default());
    saved.gather(|flow, _| info.add(flow))?;
    table.show(|out| match table.json {
        true => Ok(info.write_json(out, saved.catalog())?),
        false => Ok(info.write(out, saved.catalog(), terminal::width())?),
    })?;
    // It has listed everything that was skipped.
    super::warn_of_gaps(saved.catalog(), &saved.filter, usize::MAX);
    Ok(())
}
