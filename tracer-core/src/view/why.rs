//! Findings, in a few lines each: the cause, the place, the cure and the next command.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use serde::Serialize;

use super::{
    View, json,
    row::{Cell, Meaning, Style, name, word},
    screen::Screen,
    sql, text,
};
use crate::{
    analyse::{
        findings::{Cause, Evidence, Findings, Scope},
        work::Subject,
    },
    model::{
        catalog::Catalog,
        flow::Flow,
        function::{FunctionKey, Kind},
        text::counted,
        time::Nanos,
    },
};

const MAX_COLD_NAMED: usize = 3;

#[derive(Serialize)]
pub struct Place<'a> {
    name: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
}

#[derive(Serialize)]
pub struct Row<'a> {
    pub kind: Cause,
    route: Option<&'a str>,
    subject: String,
    #[serde(rename = "where")]
    place: Option<Place<'a>>,
    flows: u64,
    count: u64,
    time_ns: Nanos,
    pub example: u64,
    pub advice: &'static str,
    #[serde(skip)]
    pub head: String,
    /// The subject, and where it is.
    #[serde(skip)]
    pub cells: Vec<Cell>,
    /// The request of the example, and the function of its line.
    #[serde(skip)]
    pub line: (Option<u64>, Option<FunctionKey>),
}

#[derive(Default)]
pub struct Why {
    pub findings: Findings,
    /// The traces, as a command would name them. A live one may have none.
    files: Option<String>,
}

/// Its title, what it counts if that tells anything, and its cure.
fn words_of(cause: Cause) -> (&'static str, Option<&'static str>, &'static str) {
    match cause {
        Cause::Exception => {
            ("Failure", None, "Mend its cause, or answer it with a status under 500.")
        }
        Cause::RepeatedQuery => {
            ("N+1 query", Some("statement"), "Do it for all rows in one statement, or in a batch.")
        }
        Cause::RepeatedRequest => {
            ("N+1 request", Some("request"), "Ask for all of them in one request.")
        }
        Cause::SerialRequests => {
            ("Serial requests", Some("request"), "Send at once those that need no other's reply.")
        }
        Cause::SlowQuery => {
            ("Slow query", None, "Read its plan, and add an index or fetch fewer rows.")
        }
        Cause::SlowRequest => {
            ("Slow request", None, "Trace its server too, or keep its reply in a cache.")
        }
        Cause::LongTask => {
            ("Long task", None, "Do less at once, do it in turns, or move it to a worker.")
        }
        Cause::HotFunction => (
            "Hot function",
            None,
            "Do less in it, or keep its result. --sample 99 shows the untraced code beneath.",
        ),
        Cause::PoolWait => {
            ("Pool wait", None, "Hold each connection for less long, or enlarge the pool.")
        }
        Cause::LockWait => ("Lock wait", None, "Do the slow part outside the lock."),
        Cause::GcPause => (
            "Collection pause",
            None,
            "Allocate less, or enlarge the heap. --objects shows which lines allocate.",
        ),
        Cause::Queueing => {
            ("Queueing", None, "Shorten the work that is ahead of it, or add threads.")
        }
        Cause::Sleep => ("Sleep", None, "Wait for the event itself, or not within the request."),
        Cause::Tail => (
            "Slow tail",
            None,
            "Its quick requests lack this. Find what sets it off: --values records arguments.",
        ),
    }
}

fn head(kind: Cause, route: Option<&str>, scope: &Scope, it: &Evidence) -> String {
    let ((title, noun, _), seen) = (words_of(kind), it.seen.all);
    let mean = |time: Nanos| time.share(1, seen.flows);
    let mut figures = mean(seen.time).to_string();
    if let Some(noun) = noun {
        figures =
            format!("{} in {figures}", counted(it.count / seen.flows, noun, &format!("{noun}s")));
    }
    if kind == Cause::SerialRequests {
        figures += &format!(" for {} at once", mean(it.at_once));
    }
    let Some(route) = route else {
        return format!("{title}: {figures} (in {})", counted(seen.flows, "flow", "flows"));
    };
    let among = format!(
        "{} of {}",
        text::count(seen.flows),
        counted(scope.requests.all.flows, "request", "requests")
    );
    let whole = it.whole.all.time;
    let share = text::percent(seen.time.min(whole), whole);
    match kind {
        Cause::Exception => format!("{title} in {route}: {among}"),
        Cause::Tail => {
            let median = scope.times.percentile(50).unwrap_or_default();
            format!(
                "{title} in {route}: {among} take {} against {median}, {share} of that here",
                mean(whole)
            )
        }
        _ => format!("{title} in {route}: {figures}, {share} of its time ({among})"),
    }
}

/// Once an attached Node's function is handed back to the compiler, its time is its caller's.
fn handed_back_from(scope: &Scope, key: FunctionKey, catalog: &Catalog) -> Option<FunctionKey> {
    let caller = Some(key).filter(|&key| catalog[key].kind != Kind::Http);
    let beneath = scope.found.keys().filter(|(_, step)| step.1 == caller);
    let mut callees =
        beneath.filter_map(|(_, step)| step.0.key()).filter(|it| catalog.at_least.contains(it));
    let first = callees.next()?;
    callees.all(|other| other == first).then_some(first)
}

impl<'a> Row<'a> {
    fn new(
        kind: Cause,
        (route, scope): (Option<&'a str>, &Scope),
        subject: &Subject,
        it: &Evidence,
        catalog: &'a Catalog,
    ) -> Self {
        let sum = &it.example.sum;
        let unseen = subject.key().and_then(|key| handed_back_from(scope, key, catalog));
        let is_own = |key: &FunctionKey| matches!(catalog[*key].kind, Kind::Js | Kind::Java);
        let own = unseen.or(subject.key()).filter(is_own);
        let function = own.or(sum.caller).map(|key| &catalog[key]);
        let mut place =
            function.map(|it| Place { name: &it.name, file: it.file.as_deref(), line: it.line });
        let mut at = place.as_ref().and_then(|it| Some(text::place(it.file?, it.line)));
        let name_of = unseen.map_or(subject.name(catalog), |key| &catalog[key].name).to_owned();
        let shown = match (subject, own) {
            (_, Some(key)) => name(catalog[key].short_name()),
            (Subject::Query(_), _) => Cell::new(Meaning::Text, sql::short(&name_of)),
            (Subject::Wait(key), _) => name(format!("{} {name_of}", catalog[*key].name).trim_end()),
            _ => name(&name_of),
        };
        if let Subject::Exception(thrown) = subject
            && let Some(file) = &thrown.file
        {
            at = Some(text::place(file, thrown.line));
            place
                .iter_mut()
                .filter(|it| it.file == Some(file))
                .for_each(|it| it.line = thrown.line);
        }
        let mut cells = vec![shown];
        let each = it.count / it.seen.all.flows;
        cells.extend(
            (each > 1 && subject.key().is_some()).then(|| word(format!("×{}", text::count(each)))),
        );
        cells.extend(
            function.filter(|_| own.is_none()).map(|it| name(format!("from {}", it.short_name()))),
        );
        cells.extend(at.map(|at| Cell::new(Meaning::Location, at).style(Style::Faint)));
        cells.extend(sum.holder.as_ref().map(|it| name(format!("held by {it}"))));
        cells.extend(unseen.map(|_| word("or its caller: it was handed back")));
        Self {
            kind,
            route,
            subject: if name_of.is_empty() { cells[0].text.clone() } else { name_of },
            place,
            flows: it.seen.all.flows,
            count: it.count,
            time_ns: it.seen.all.time,
            example: it.example.flow,
            advice: words_of(kind).2,
            head: head(kind, route, scope, it),
            cells,
            line: (it.example.request, sum.function),
        }
    }
}

impl Why {
    pub fn new(files: Option<String>) -> Self {
        Self { files, ..Self::default() }
    }

    /// The one with the most time comes first.
    pub fn rows<'a>(&'a self, catalog: &'a Catalog) -> Vec<Row<'a>> {
        let routes = self.findings.routes.iter().map(|(route, scope)| (Some(&**route), scope));
        let mut rows = Vec::new();
        for (route, scope) in routes.chain([(None, &self.findings.outside)]) {
            for ((cause, (subject, _)), it) in &scope.found {
                let kind = scope.verdict(*cause, it);
                rows.extend(kind.map(|kind| Row::new(kind, (route, scope), subject, it, catalog)));
            }
        }
        rows.sort_by_cached_key(|row| {
            (Reverse(row.time_ns), row.kind, row.route, row.subject.clone())
        });
        // A function that was handed back has been found both before that and after.
        let mut known = rustc_hash::FxHashSet::default();
        rows.retain(|row| {
            known.insert((
                row.kind,
                row.route,
                row.subject.clone(),
                row.place.as_ref().map(|it| (it.name, it.line)),
            ))
        });
        rows
    }

    /// What there is too little of to tell.
    pub fn caveat(&self, rows: &[Row], catalog: &Catalog) -> Option<String> {
        let old = "The first release made this recording, so it has no waits and no types of exceptions. Record it anew for those.";
        let all =
            catalog.lacks_causes.then(|| old.to_owned()).into_iter().chain(self.cold_routes(rows));
        all.reduce(|one, other| one + " " + &other)
    }

    fn cold_routes(&self, rows: &[Row]) -> Option<String> {
        let is_told = |route: &str| rows.iter().any(|row| row.route == Some(route));
        let cold =
            self.findings.routes.iter().filter(|(route, it)| it.is_cold() && !is_told(route));
        let mut names = Vec::from_iter(cold.map(|(route, _)| &**route).take(MAX_COLD_NAMED + 1));
        names.get_mut(MAX_COLD_NAMED).into_iter().for_each(|more| *more = "…");
        let advice = "which may be slow for a warm-up alone. Record more of them.";
        (!names.is_empty())
            .then(|| format!("There are only first requests of {}, {advice}", names.join(", ")))
    }

    fn draw_rows(&self, screen: &mut Screen, rows: &[Row]) -> io::Result<()> {
        for (at, row) in rows.iter().enumerate() {
            screen
                .row([Cell::new(Meaning::Prose, format!("{}. {}", at + 1, row.head))
                    .style(Style::Strong)])?;
            screen.row([word(" ")].into_iter().chain(row.cells.iter().cloned()))?;
            let next = match &self.files {
                Some(files) => format!("See: ajaxtrace flow --flow {} {files}", row.example),
                None => format!("See flow {}.", row.example),
            };
            screen.row([word(" "), Cell::new(Meaning::Prose, format!("{} {next}", row.advice))])?;
            screen.blank()?;
        }
        Ok(())
    }

    /// The end of a live trace, which says nothing if nothing was found.
    pub fn draw_first(
        &self,
        screen: &mut Screen,
        most: usize,
        catalog: &Catalog,
    ) -> io::Result<()> {
        let rows = self.rows(catalog);
        if !rows.is_empty() {
            screen.blank()?;
        }
        self.draw_rows(screen, &rows[..rows.len().min(most)])?;
        let more @ 1.. = rows.len().saturating_sub(most) else { return Ok(()) };
        let how =
            self.files.as_ref().map_or("save a trace with -o, for `ajaxtrace why`".into(), |it| {
                format!("ajaxtrace why {it}")
            });
        screen
            .prose(format!("For {}: {how}", counted(more as u64, "more finding", "more findings")))
    }
}

impl View for Why {
    fn add(&mut self, flow: &Flow, catalog: &Catalog) {
        self.findings.add(flow, catalog);
    }

    fn draw(&mut self, screen: &mut Screen, catalog: &Catalog) -> io::Result<()> {
        let rows = self.rows(catalog);
        self.draw_rows(screen, &rows)?;
        if rows.is_empty() {
            let requests = self.findings.routes.values().map(|it| it.requests.all.flows).sum();
            screen.prose(format!(
                "No cause stands out, in {} to traced servers.",
                counted(requests, "request", "requests")
            ))?;
        }
        self.caveat(&rows, catalog).map_or(Ok(()), |words| screen.prose(words))
    }

    fn write_json(&mut self, out: &mut impl Write, catalog: &Catalog) -> io::Result<()> {
        json::write_rows(out, "findings", &self.rows(catalog), catalog)
    }
}
