use std::{io, path::Path};

use anyhow::{Context, Result};
use tracer_core::export::{
    ByPath, Exporter, chrome, firefox, folded, html, json, otlp, pprof, speedscope,
};

use super::Saved;
use crate::{
    cli::{Export, Format},
    messages::refusal,
    otlp::{Endpoint, HELP, Sender, Source},
    output::{self, Destination, Sink},
    terminal,
};

pub fn run(export: &Export) -> Result<()> {
    let mut saved = Saved::open(&export.reading)?;
    if export.format != Format::Otlp {
        saved = saved.or_profile();
    }
    if let Some(endpoint) = &export.endpoint {
        return send(saved, endpoint);
    }
    let path = &export.output;
    if output::is_stdout(path) && io::IsTerminal::is_terminal(&io::stdout()) {
        terminal::progress::end();
        if export.format == Format::Pprof {
            return Err(refusal("pprof's format is not text", "name a file with -o"));
        }
    }
    if export.reading.files.iter().any(|input| is_same_file(input, path)) {
        let cause = format!("{} is also a file to read, and would be replaced", path.display());
        return Err(refusal(cause, "give -o another name"));
    }
    let (mut destination, sink) = Destination::create(path)?;
    let mut writer = writer(export, sink);
    let written = saved.for_each(|flow, catalog| writer.add(flow, catalog));
    match written.and_then(|()| Ok(writer.finish(saved.input.catalog_mut())?)) {
        Err(error) if error.is::<io::Error>() => return Err(error).context(destination.failure()),
        other => other?,
    }
    destination.publish()?;
    saved.warn_of_gaps();
    Ok(())
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    one.is_file() && one.canonicalize().ok() == other.canonicalize().ok()
}

fn writer(export: &Export, sink: Sink) -> Box<dyn Exporter> {
    match export.format {
        Format::Json => Box::new(json::Writer::new(sink)),
        Format::Html => {
            let names = export.reading.files.iter().filter_map(|path| path.file_name());
            let title = names.map(|name| name.to_string_lossy()).collect::<Vec<_>>().join(", ");
            let about = html::About { title, is_filtered: export.reading.filters.are_given() };
            Box::new(html::Writer::new(sink, about))
        }
        Format::Chrome => Box::new(chrome::Writer::new(sink)),
        Format::Firefox => Box::new(firefox::Writer::new(sink)),
        Format::Speedscope => Box::new(speedscope::Writer::new(sink)),
        Format::Folded => Box::new(ByPath::new(sink, folded::write)),
        Format::Pprof => Box::new(ByPath::new(sink, pprof::write)),
        Format::Otlp => Box::new(otlp::Writer::new(sink)),
    }
}

fn send(mut saved: Saved, endpoint: &Endpoint) -> Result<()> {
    let mut sender = Sender::start(endpoint, Source::Saved)?;
    let sent = saved.for_each(|flow, catalog| sender.add(flow, catalog));
    let tally = match sent.and_then(|()| Ok(sender.finish(saved.catalog())?)) {
        Err(error) if error.is::<io::Error>() => {
            return Err(refusal(format!("gave up on {endpoint}: {error}"), HELP));
        }
        other => other?,
    };
    saved.warn_of_gaps();
    match tally.dropped() {
        0 => Ok(()),
        _ if tally.sent == 0 => Err(refusal(format!("dropped {}", tally.describe_drops()), HELP)),
        _ => anyhow::bail!("dropped {}", tally.describe_drops()),
    }
}
