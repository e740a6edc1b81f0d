use std::path::Path;

use anyhow::{Context, Result};
use tracer_core::export::json;

use super::Saved;
use crate::{
    cli::{Format, Reading},
    output::Destination,
};

pub fn run(reading: &Reading, Format::Json: Format, path: &Path) -> Result<()> {
    let mut saved = Saved::open(reading)?;
    let (mut destination, sink) = Destination::create(path)?;
    let mut writer = json::Writer::new(sink);
    let written = saved.for_each(|flow, catalog| writer.add(flow, catalog));
    match written.and_then(|()| Ok(writer.finish(saved.catalog())?)) {
        Err(error) if error.is::<std::io::Error>() => {
            return Err(error).context(destination.failure());
        }
        other => other?,
    }
    destination.publish()?;
    saved.warn_of_gaps();
    Ok(())
}
