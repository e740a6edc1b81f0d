use std::time::Duration;

use anyhow::Result;
use tracer_core::{
    model::time::Nanos,
    view::{json, objects, warnings},
};

use super::Saved;
use crate::{
    cli::Table,
    messages::{refusal, warn},
};

pub fn run(table: &Table, interval: Option<Duration>) -> Result<()> {
    let mut saved = Saved::open(&table.reading)?;
    saved.gather(|_, _| {})?;
    let catalog = saved.catalog();
    let Some(counted) = &catalog.objects else {
        return Err(refusal("the trace has no objects", "trace Firefox or a JVM with --objects"));
    };
    let (asked, resolution) = (interval.map(Nanos::from), counted.resolution());
    if asked.is_some_and(|asked| asked < resolution) {
        warn(format_args!("this trace has no intervals shorter than {resolution}"));
    }
    let tenth = Nanos::seconds((catalog.ended.0 / Nanos::seconds(10).0).max(1));
    let rows = counted.rows(asked.unwrap_or(tenth));
    table.show(|out| match table.json {
        true => Ok(json::write_rows(out, "objects", &rows, catalog)?),
        false => Ok(objects::write(out, &rows)?),
    })?;
    warnings::all(catalog, 0).iter().for_each(warn);
    if rows.is_empty() {
        warn("the traced code created no objects");
    }
    Ok(())
}
