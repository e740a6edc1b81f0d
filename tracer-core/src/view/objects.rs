//! Objects by class and site: the totals, and each site's course, in which a leak keeps rising.

use std::io::{self, Write};

use super::text;
use crate::model::{
    objects::Row,
    text::printable,
    time::{Nanos, Time},
};

/// How many sites the totals after a capture show, and how many have their course shown.
pub const SITES_SHOWN: usize = 10;

fn site_cells(row: &Row) -> [String; 2] {
    let place = row.site.file.as_deref().map(|file| text::place(file, row.site.line));
    [&row.site.class, &place.unwrap_or("-".into())].map(|cell| printable(cell).into_owned())
}

pub fn write_totals(out: &mut impl Write, rows: &[Row], limit: usize) -> io::Result<()> {
    let mut table = text::table(&["CREATED", "ALIVE", "CLASS", "SITE"], 2);
    for row in rows.iter().take(limit) {
        table
            .add_row([[row.created, row.alive].map(|it| it.to_string()), site_cells(row)].concat());
    }
    writeln!(out, "{}", table.trim_fmt())?;
    match rows.len().saturating_sub(limit) {
        0 => Ok(()),
        more => writeln!(out, "{more} more, which `ajaxtrace objects` lists for a saved trace."),
    }
}

pub fn write(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    write_totals(out, rows, usize::MAX)?;
    for row in rows.iter().take(SITES_SHOWN) {
        let mut table = text::table(&["UNTIL", "CREATED", "ALIVE"], 3);
        for interval in &row.intervals {
            let until: Nanos = interval.end_ns - Time(0);
            table.add_row([
                until.to_string(),
                interval.created.to_string(),
                interval.alive.to_string(),
            ]);
        }
        writeln!(out, "\n{}\n{}", site_cells(row).join("  "), table.trim_fmt())?;
    }
    if rows.len() > SITES_SHOWN {
        writeln!(out, "\n--json has the intervals of every site.")?;
    }
    Ok(())
}
