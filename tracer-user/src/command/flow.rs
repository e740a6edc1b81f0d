use std::io::{self, Write};

use anyhow::Result;
use tracer_core::{
    catalog::Catalog,
    flow::Flow,
    view::{self, flow::Style},
};

use super::Saved;
use crate::{
    cli::{Look, Paging, Reading},
    output,
};

pub fn run(reading: &Reading, look: Look, paging: Paging) -> Result<()> {
    let mut saved = Saved::open(reading)?.or_profile();
    paging
        .show(!look.full, |out| saved.for_each(|flow, catalog| print(out, flow, catalog, look)))?;
    saved.warn_of_gaps();
    Ok(())
}

pub fn print(out: &mut impl Write, flow: &Flow, catalog: &Catalog, look: Look) -> io::Result<()> {
    if !look.full && !view::flow::is_worth_printing(flow, catalog) {
        return Ok(());
    }
    let palette = output::palette();
    match look.arrows {
        true => view::arrows::write(out, flow, catalog, palette),
        false => view::flow::write(out, flow, catalog, Style { full: look.full, palette }),
    }
}
