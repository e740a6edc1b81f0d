use anyhow::Result;
use tracer_core::{model::time::Nanos, view::stat};

use super::Saved;
use crate::{
    capture,
    cli::{Paging, Stat},
    messages::warn,
    settings::Show,
};

/// Returns the exit status.
pub fn run(Stat { interval, files, paging, mut capture }: Stat) -> Result<u8> {
    // Here the flag is a table's, and names no file.
    let as_json = capture.outputs.json.take().is_some();
    let interval = Nanos::from(interval);
    if files.is_empty() {
        return capture::run(capture.settings(Show::Rates { interval, as_json }));
    }
    print(Saved::open_files(&files, &capture.filters)?, interval, as_json, paging).map(|()| 0)
}

fn print(mut saved: Saved, interval: Nanos, as_json: bool, paging: Paging) -> Result<()> {
    let mut stat = stat::Stat::new(interval);
    saved.gather(|flow, catalog| stat.add(flow, catalog))?;
    paging.show(!as_json, |out| match as_json {
        true => Ok(stat.write_json(out, saved.catalog())?),
        false => Ok(stat.write(out, saved.catalog())?),
    })?;
    if stat.interval != interval {
        warn(format_args!("the trace is too long for that interval, so it is {}", stat.interval));
    }
    saved.warn_of_gaps();
    Ok(())
}
