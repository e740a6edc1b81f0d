//! `check`, for a CI step that fails when a route does more for each request.

use std::path::PathBuf;

use anyhow::Result;
use tracer_core::{
    analyse::routes::Routes,
    view::{check::Check, json},
};

use super::{Saved, views::warn_of_both};
use crate::{
    cli::{self, CheckFormat},
    messages::{refusal, some_of, warn},
};

const GOT_WORSE: u8 = 3;

/// Returns the exit status.
pub fn run(cli::Check { baseline, format, table }: &cli::Check) -> Result<u8> {
    let read = |files: &[PathBuf]| -> Result<_> {
        let (mut saved, mut routes) =
            (Saved::open_files(files, &table.reading.filters)?, Routes::default());
        saved.gather(|flow, catalog| routes.add(flow, catalog))?;
        Ok((saved, routes))
    };
    let (old, new) = (read(baseline)?, read(&table.reading.files)?);
    warn_of_both(&old.0, &new.0);
    let check = Check::new((&old.1, old.0.catalog()), (&new.1, new.0.catalog()));
    if check.compared == 0 {
        return Err(refusal(
            "no route was served by a traced server in both traces",
            "record the server both times, under the same tests; `ajaxtrace routes` lists a trace's",
        ));
    }
    table.show(|screen| match format {
        _ if table.json => {
            Ok(json::write_rows(&mut screen.out, "worse", &check.worse, new.0.catalog())?)
        }
        CheckFormat::Text => Ok(check.draw(screen)?),
        CheckFormat::Markdown => Ok(check.write_markdown(screen)?),
    })?;
    if !check.unmatched.is_empty() {
        let routes = some_of(&check.unmatched);
        warn(format_args!("not compared, as only one trace has them: {routes}"));
    }
    Ok(if check.worse.is_empty() { 0 } else { GOT_WORSE })
}
