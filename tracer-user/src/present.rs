//! What a live capture and a saved trace show alike.

use std::{io, path::PathBuf};

use tracer_core::{
    analyse::filter::Filter,
    model::{catalog::Catalog, flow::Flow},
    view::{self, screen::Screen, warnings},
};

use crate::{
    messages::{say, warn},
    settings::Look,
};

pub const PROFILE_VIEWS: &str = "`report`, `graph`, `flow` and every export but OTLP show samples";

pub fn print(screen: &mut Screen, flow: &Flow, catalog: &Catalog, look: Look) -> io::Result<()> {
    if !look.full && !view::flow::is_worth_printing(flow, catalog) {
        return Ok(());
    }
    match look.arrows {
        true => view::arrows::draw(screen, flow, catalog),
        false => view::flow::draw(screen, flow, catalog, look.full),
    }
}

/// Says why a trace is empty, or less than whole.
pub fn warn_of_gaps(catalog: &Catalog, filter: &Filter, skipped_shown: usize) {
    warnings::all(catalog, skipped_shown).iter().for_each(warn);
    let is_profile = catalog.is_profile();
    if catalog.samples.all.count == 0 && (is_profile || filter.wants_samples()) {
        warn(
            "there are no samples: none was asked for, or the target never ran on a CPU\n  \
              help: use `ajaxtrace sample` or --sample HZ while it works; --cpu and --syscalls show waiting",
        );
    } else if filter.flows_in == 0 && is_profile {
        say(format_args!("This is a profile, with no calls: {PROFILE_VIEWS}."));
    } else if filter.flows_in == 0 {
        warn(
            "no calls were traced: nothing that was selected ran, or no request came\n  \
              help: `ajaxtrace info` shows the selection; --js-include, --java-include and --java-root change it",
        );
    } else if filter.flows_out == 0 {
        warn(
            "the filters match none of the calls that were traced\n  \
              help: `ajaxtrace report` lists the functions, and `ajaxtrace requests` the URLs and ids",
        );
    }
}

/// Files as a command would name them. `None` if one of them cannot be read again.
pub fn for_shell<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> Option<String> {
    let names = files.into_iter().map(|file| file.to_str().filter(|&name| name != "-"));
    shlex::try_join(names.collect::<Option<Vec<_>>>()?).ok().filter(|words| !words.is_empty())
}
