use anyhow::Result;

use super::Saved;
use crate::{
    cli::{Paging, Reading},
    present::print,
    settings::Look,
};

pub fn run(reading: &Reading, look: Look, paging: Paging) -> Result<()> {
    let mut saved = Saved::open(reading)?.or_profile();
    paging
        .show(!look.full, |out| saved.for_each(|flow, catalog| print(out, flow, catalog, look)))?;
    saved.warn_of_gaps();
    Ok(())
}
