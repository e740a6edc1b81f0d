//! Objects by class and site: the totals, and each site's course, in which a leak keeps rising.

use std::io;

use super::{
    row::{Cell, Meaning, name, number},
    screen::Screen,
    text,
};
use crate::model::{objects::Row, time::Time};

/// How many sites the totals after a capture show, and how many have their course shown.
pub const SITES_SHOWN: usize = 10;

fn site_cells(row: &Row) -> [Cell; 2] {
    let place = row.site.file.as_deref().map(|file| text::place(file, row.site.line));
    [name(&row.site.class), Cell::new(Meaning::Location, place.unwrap_or("-".into()))]
}

pub fn draw_totals(screen: &mut Screen, rows: &[Row], limit: usize) -> io::Result<()> {
    let cells = |row: &Row| [[row.created, row.alive].map(number), site_cells(row)].concat();
    screen.table(&["CREATED", "ALIVE", "CLASS", "SITE"], rows.iter().take(limit).map(cells))?;
    let more @ 1.. = rows.len().saturating_sub(limit) else { return Ok(()) };
    screen.prose(format!("{more} more, which `ajaxtrace objects` lists for a saved trace."))
}

pub fn draw(screen: &mut Screen, rows: &[Row]) -> io::Result<()> {
    draw_totals(screen, rows, usize::MAX)?;
    for row in rows.iter().take(SITES_SHOWN) {
        let intervals = (row.intervals.iter())
            .map(|it| vec![number(it.end_ns - Time(0)), number(it.created), number(it.alive)]);
        screen.blank()?;
        screen.row(site_cells(row))?;
        screen.table(&["UNTIL", "CREATED", "ALIVE"], intervals)?;
    }
    if rows.len() > SITES_SHOWN {
        screen.blank()?;
        screen.prose("--json has the intervals of every site.")?;
    }
    Ok(())
}
