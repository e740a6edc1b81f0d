use std::io::Write;

use anyhow::Result;
use tracer_core::view::info::Info;

use super::Saved;
use crate::{cli::Table, output};

pub fn run(table: &Table) -> Result<()> {
    let (mut saved, mut out) = (Saved::open(&table.reading)?, output::stdout());
    let mut info = Info::default();
    saved.for_each(|flow, _| {
        info.add(flow);
        Ok(())
    })?;
    match table.json {
        true => info.write_json(&mut out, saved.catalog())?,
        false => info.write(&mut out, saved.catalog())?,
    }
    out.flush()?;
    // It has listed everything that was skipped.
    super::warn_of_gaps(saved.catalog(), &saved.filter, usize::MAX);
    Ok(())
}
