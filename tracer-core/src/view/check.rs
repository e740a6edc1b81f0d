//! What got worse for each request of a route. It compares counts, which no slower machine changes.

use std::io;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{
    row::{name, number, word},
    screen::Screen,
};
use crate::{
    analyse::{
        routes::{Counts, Route, Routes},
        work::Subject,
    },
    model::{catalog::Catalog, text::counted},
};

/// A percentile of the new requests, and the one of the old that it must pass. The gap between
/// them lets a route's counts vary, as with a cache, in the same way in both traces.
const PERCENTILES: [(u64, u64); 2] = [(50, 90), (90, 100)];

pub type Side<'a> = (&'a Routes, &'a Catalog);

#[derive(Serialize)]
pub struct Worse<'a> {
    route: &'a str,
    what: &'static str,
    old: u64,
    new: u64,
    /// The statement or route that grew most.
    subject: Option<&'a str>,
}

#[derive(Default)]
pub struct Check<'a> {
    pub worse: Vec<Worse<'a>>,
    pub compared: u64,
    /// The routes that a traced server had in only one of the traces.
    pub unmatched: Vec<&'a str>,
}

fn growth(old: &Counts, new: &Counts) -> Option<(u64, u64)> {
    let has_grown =
        |&(of_new, of_old): &(u64, u64)| new.percentile(of_new) > old.percentile(of_old);
    let (percent, _) = PERCENTILES.into_iter().find(has_grown)?;
    old.percentile(percent).zip(new.percentile(percent))
}

/// How often a request asks for each statement, or for each route.
fn rates<'a>(route: &'a Route, catalog: &'a Catalog, of_queries: bool) -> FxHashMap<&'a str, f64> {
    let subjects =
        route.subjects.iter().filter(|it| matches!(it.0, Subject::Query(_)) == of_queries);
    let requests = route.made[0].requests() as f64;
    subjects.map(|(subject, &count)| (subject.name(catalog), count as f64 / requests)).collect()
}

fn served<'a>(routes: &'a Routes, name: &str) -> Option<&'a Route> {
    routes.all.get(name).filter(|route| route.made[0].requests() > 0)
}

impl<'a> Check<'a> {
    pub fn new((before, old_catalog): Side<'a>, (after, new_catalog): Side<'a>) -> Self {
        let mut check = Self::default();
        let further = before.all.keys().filter(|name| !after.all.contains_key(*name));
        for route in after.all.keys().chain(further) {
            let (old, new) = (served(before, route), served(after, route));
            let Some((old, new)) = old.zip(new) else {
                check.unmatched.extend(old.or(new).map(|_| route.as_str()));
                continue;
            };
            check.compared += 1;
            for (at, what) in ["queries", "requests"].into_iter().enumerate() {
                let Some(counts) = growth(&old.made[at], &new.made[at]) else { continue };
                let earlier = rates(old, old_catalog, at == 0);
                let grown = rates(new, new_catalog, at == 0).into_iter();
                let grown = grown.map(|(it, rate)| (rate - earlier.get(it).unwrap_or(&0.0), it));
                let most = grown.max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1)));
                let (old, new) = counts;
                check.worse.push(Worse { route, what, old, new, subject: most.map(|it| it.1) });
            }
            if old.errors == 0 && new.errors > 0 {
                let (old, new) = (old.errors, new.errors);
                check.worse.push(Worse { route, what: "errors", old, new, subject: None });
            }
        }
        check
    }

    fn verdict(&self) -> String {
        let routes = counted(self.compared, "route", "routes");
        match self.worse.len() as u64 {
            0 => format!("Nothing got worse in {routes}."),
            count => format!("{} got worse in {routes}.", counted(count, "count", "counts")),
        }
    }

    pub fn draw(&self, screen: &mut Screen) -> io::Result<()> {
        let cells = |it: &Worse| {
            let texts = [it.route, it.subject.unwrap_or("-")].map(name);
            [word(it.what), number(it.old), number(it.new)].into_iter().chain(texts).collect()
        };
        if !self.worse.is_empty() {
            screen
                .table(&["WHAT", "OLD", "NEW", "ROUTE", "MOSTLY"], self.worse.iter().map(cells))?;
        }
        screen.prose(self.verdict())
    }

    pub fn write_markdown(&self, screen: &mut Screen) -> io::Result<()> {
        // Nothing can close a code span but its quote, and nothing end a cell but a bar.
        let code = |text: &str| {
            let text = crate::model::text::printable(text);
            format!("`{}`", text.replace('`', "'").replace('\\', "＼").replace('|', "\\|"))
        };
        writeln!(screen.out, "{}", self.verdict())?;
        if !self.worse.is_empty() {
            writeln!(screen.out, "\n| Route | What | Old | New | Mostly |\n|---|---|--:|--:|---|")?;
        }
        for Worse { route, what, old, new, subject } in &self.worse {
            let (route, subject) = (code(route), subject.map(code).unwrap_or_default());
            writeln!(screen.out, "| {route} | {what} | {old} | {new} | {subject} |")?;
        }
        Ok(())
    }
}
