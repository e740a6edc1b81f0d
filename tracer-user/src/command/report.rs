use std::path::PathBuf;

use anyhow::Result;
use tracer_core::{
    analyse::totals::Totals,
    view::{
        diff::{self, Side},
        report::{self, Order},
    },
};

use super::Saved;
use crate::{cli::Table, messages::say};

fn totals(saved: &mut Saved) -> Result<Totals> {
    let mut totals = Totals::default();
    saved.gather(|flow, catalog| totals.add(flow, catalog))?;
    Ok(totals)
}

pub fn run(table: &Table, order: Order) -> Result<()> {
    let mut saved = Saved::open(&table.reading)?.or_profile();
    let (totals, catalog) = (totals(&mut saved)?, saved.catalog());
    table.show(|out| match table.json {
        true => Ok(report::write_json(out, &totals, catalog, order)?),
        false => Ok(report::write(out, &totals, catalog, order, saved.filter.compensates())?),
    })?;
    saved.warn_of_gaps();
    Ok(())
}

pub fn compare(table: &Table, old_files: &[PathBuf], order: Order) -> Result<()> {
    let mut old = Saved::open_files(old_files, &table.reading.filters)?.or_profile();
    let old_totals = totals(&mut old)?;
    let mut new = Saved::open(&table.reading)?.or_profile();
    let new_totals = totals(&mut new)?;
    let before = Side { totals: &old_totals, catalog: old.catalog() };
    let after = Side { totals: &new_totals, catalog: new.catalog() };
    table.show(|out| match table.json {
        true => Ok(diff::write_json(out, before, after, order)?),
        false => Ok(diff::write(out, before, after, order)?),
    })?;
    for (name, saved) in [("old", old), ("new", new)].iter().filter(|it| it.1.has_gaps()) {
        say(format_args!("In the {name} trace:"));
        saved.warn_of_gaps();
    }
    Ok(())
}
