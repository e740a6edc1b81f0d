//! A flow as a tree, under a head that says where its time went.

use std::io::{self, Write};

use super::{
    fold::{Line, Lines},
    profile,
    text::{self, Palette},
};
use crate::{
    analyse::{
        profile::causes,
        split::{self, Share},
    },
    model::{
        catalog::Catalog,
        event::Role,
        flow::{Call, Flow, Stage},
        function::Kind,
        text::printable,
        time::Nanos,
    },
};

/// Deeper lines are numbered, not indented further.
const MAX_INDENT: usize = 32;
/// How many names a joined chain or a summed-up line spells out.
const MAX_NAMES: usize = 4;
/// A frame of a display.
const NOTICEABLE: Nanos = Nanos::millis(16);

#[derive(Clone, Copy, Default)]
pub struct Style {
    pub full: bool,
    pub palette: Palette,
}

pub fn write(out: &mut impl Write, flow: &Flow, catalog: &Catalog, style: Style) -> io::Result<()> {
    let Some(pieces) = split_by_request(flow) else { return write_tree(out, flow, catalog, style) };
    pieces.iter().try_for_each(|piece| write_tree(out, piece, catalog, style))
}

/// Calls that only say who called: they are shown in other parts, or began before tracing did.
fn is_context(call: &Call) -> bool {
    call.stage != Stage::Final || call.partial
}

/// Splits a flow that goes on into a piece for each request, with its callers and what followed.
fn split_by_request(flow: &Flow) -> Option<Vec<Flow>> {
    let calls = &flow.calls;
    let mut has_request: Vec<bool> =
        calls.iter().map(|call| call.http().is_some() && !is_context(call)).collect();
    if !calls.iter().any(is_context) || has_request.iter().filter(|&&has| has).count() < 2 {
        return None;
    }
    flow.mark_callers(&mut has_request);

    let mut pieces: Vec<Vec<usize>> = Vec::new();
    let mut piece_has_request = Vec::new();
    // For a context call, the piece of its latest child.
    let mut piece_of: Vec<Option<usize>> = vec![None; calls.len()];
    let mut is_frame = vec![false; calls.len()];
    for (index, call) in calls.iter().enumerate() {
        let parent = call.parent_index();
        let under_frame = parent.is_none_or(|parent| is_frame[parent]);
        is_frame[index] = under_frame && is_context(call) && has_request[index];
        if is_frame[index] {
            continue;
        }
        let current = parent.and_then(|parent| piece_of[parent]);
        let fits =
            |&piece: &usize| !(under_frame && has_request[index] && piece_has_request[piece]);
        let piece = current.filter(fits).unwrap_or_else(|| {
            let mut callers: Vec<usize> =
                std::iter::successors(parent, |&at| calls[at].parent_index()).collect();
            callers.reverse();
            pieces.push(callers);
            piece_has_request.push(false);
            pieces.len() - 1
        });
        pieces[piece].push(index);
        piece_has_request[piece] |= has_request[index];
        piece_of[index] = Some(piece);
        parent.into_iter().for_each(|parent| piece_of[parent] = Some(piece));
    }

    let extract = |members: Vec<usize>| {
        let place = |index: usize| members.binary_search(&index).ok().map(|place| place as u32);
        let copy = |&index: &usize| Call {
            parent: calls[index].parent_index().and_then(place),
            ..calls[index].clone()
        };
        Flow { id: flow.id, is_part: true, calls: members.iter().map(copy).collect() }
    };
    Some(pieces.into_iter().map(extract).collect())
}

/// The calls that the head accounts for.
fn own_calls(flow: &Flow) -> impl Iterator<Item = &Call> + Clone {
    let has_own = !flow.calls.iter().all(is_context);
    flow.calls.iter().filter(move |call| !(has_own && is_context(call)))
}

pub(crate) fn span(flow: &Flow, catalog: &Catalog) -> Nanos {
    // A measure may reach back over many flows.
    let calls = own_calls(flow).filter(|call| catalog[call.function].kind != Kind::Measure);
    let start = calls.clone().map(|call| call.start).min().unwrap_or_default();
    calls.map(Call::finish_time).max().unwrap_or_default() - start
}

/// A runtime's upkeep is in the totals, and has a flow printed only if a user could feel it.
pub fn is_worth_printing(flow: &Flow, catalog: &Catalog) -> bool {
    !flow.is_upkeep(catalog) || span(flow, catalog) >= NOTICEABLE
}

pub(super) fn title(flow: &Flow, catalog: &Catalog) -> String {
    let mut processes = Vec::new();
    for call in &flow.calls {
        if !processes.contains(&call.process) {
            processes.push(call.process);
        }
    }
    let known = processes.iter().filter_map(|id| catalog.processes.get(id));
    let names: Vec<String> =
        known.map(|process| format!("{} {}", printable(&process.name), process.pid)).collect();
    if let Some(call) = flow.calls.first().filter(|_| catalog.samples.is_shown) {
        return format!("Thread {}   {}", call.tid, names.concat());
    }
    let trigger = flow.calls.iter().find_map(|call| call.trigger.as_deref());
    let trigger = trigger.map(|name| format!("   {}", printable(name))).unwrap_or_default();
    let part = if flow.is_part { " (part)" } else { "" };
    format!("Flow {}{part}{trigger}   {}", flow.id, names.join(" → "))
}

fn time_split(flow: &Flow, catalog: &Catalog, span: Nanos) -> String {
    if catalog.samples.is_shown {
        let samples = text::counted(catalog.samples.count_in(span), "sample", "samples");
        return format!("{samples}, for about {span} on a CPU");
    }
    let first = flow.calls.first().and_then(|call| catalog.processes.get(&call.process));
    let client =
        if first.is_some_and(|it| it.role == Role::Browser) { "browser" } else { "JavaScript" };
    let split = split::of_flow(flow, catalog);
    let shares = [
        (client, split[Share::Client]),
        ("network and queues", split[Share::Network]),
        ("unlinked requests", split[Share::Unlinked]),
        ("server", split[Share::Server]),
        ("database", split[Share::Database]),
        ("syscalls", split[Share::Disk] + split[Share::Syscalls]),
        ("collection", split[Share::Collection]),
    ];
    let summed = split.total();
    let waiting = Some(("waiting", span - summed)).filter(|waiting| waiting.1 > span.share(1, 100));
    let named = shares.into_iter().chain(waiting).filter(|share| share.1 > Nanos::ZERO);
    let parts: Vec<String> = named.map(|(name, time)| format!("{name} {time}")).collect();
    let overlap = if summed > span + span.share(1, 10) { " (overlapping)" } else { "" };
    format!("{span}{}{}{overlap}", if parts.is_empty() { "" } else { ": " }, parts.join(", "))
}

enum Row {
    Line(usize),
    /// The minor children of this line.
    Rest(usize),
    /// The time for which a server held this line's request outside any traced call.
    Container(Nanos),
    /// Some of a line's samples, in words.
    Sampled(Nanos, String),
}

struct Printer<'a> {
    flow: &'a Flow,
    catalog: &'a Catalog,
    lines: Vec<Line>,
    palette: Palette,
    has_cpu: bool,
}

fn write_tree(
    out: &mut impl Write,
    flow: &Flow,
    catalog: &Catalog,
    style: Style,
) -> io::Result<()> {
    let (palette, span) = (style.palette, span(flow, catalog));
    writeln!(
        out,
        "{}\n{}",
        palette.strong(&title(flow, catalog)),
        time_split(flow, catalog, span)
    )?;
    let has_cpu = flow.calls.iter().any(|call| call.knows_cpu);
    let cpu = if has_cpu { "       CPU  " } else { "" };
    writeln!(out, "{}", palette.faint(&format!(" INCLUSIVE   EXCLUSIVE  {cpu}KIND     CALL")))?;
    let Lines(lines) = Lines::new(flow, catalog, span, style.full);
    let printer = Printer { flow, catalog, lines, palette, has_cpu };

    // The rows that are left at each level, last first.
    let mut levels = vec![printer.rows_beneath(0)];
    while let Some(level) = levels.last_mut() {
        let Some(row) = level.pop() else {
            levels.pop();
            continue;
        };
        let is_async = matches!(row, Row::Line(line) if printer.call(line).is_async);
        printer.write_row(out, &row, &branch(&levels[1..], is_async))?;
        if let Row::Line(line) = row {
            levels.push(printer.rows_beneath(line));
        }
    }
    writeln!(out)
}

fn branch(levels: &[Vec<Row>], is_async: bool) -> String {
    let Some((own, outer)) = levels.split_last() else { return String::new() };
    let rails =
        outer.iter().take(MAX_INDENT).map(|level| if level.is_empty() { "   " } else { "│  " });
    let depth =
        if outer.len() > MAX_INDENT { format!("[{}] ", levels.len()) } else { String::new() };
    let (fork, tip) = (if own.is_empty() { '└' } else { '├' }, if is_async { '▶' } else { '─' });
    format!("{}{fork}{tip} {depth}", rails.collect::<String>())
}

fn list(names: &[String], separator: &str, keep_last: bool) -> String {
    if names.len() <= MAX_NAMES {
        return names.join(separator);
    }
    let first = names[..MAX_NAMES - 1].join(separator);
    match names.last().filter(|_| keep_last) {
        Some(last) => {
            format!("{first}{separator}({} more){separator}{last}", names.len() - MAX_NAMES)
        }
        None => format!("{first}{separator}…"),
    }
}

impl Printer<'_> {
    fn call(&self, line: usize) -> &Call {
        &self.flow.calls[self.lines[line].call.unwrap_or_default()]
    }

    fn rows_beneath(&self, index: usize) -> Vec<Row> {
        let line = &self.lines[index];
        let mut rows: Vec<Row> = line.children.iter().map(|&child| Row::Line(child)).collect();
        let linked = line
            .call
            .and_then(|call| self.flow.calls[call].http())
            .filter(|http| http.link.is_some());
        if let Some(held) = linked.and_then(|http| http.server) {
            let nested = line
                .children
                .iter()
                .chain(&line.minor)
                .filter(|&&child| !self.call(child).is_async);
            let untraced = held - nested.map(|&child| self.lines[child].inclusive).sum();
            if untraced > line.inclusive.share(1, 100) {
                let last_nested =
                    line.children.iter().rposition(|&child| !self.call(child).is_async);
                rows.insert(last_nested.map_or(0, |last| last + 1), Row::Container(untraced));
            }
        }
        rows.extend((!line.minor.is_empty()).then_some(Row::Rest(index)));
        if !line.samples.is_empty() {
            let function = self.call(*line.chain.last().unwrap_or(&index)).function;
            let causes = causes(function, &line.samples, self.catalog);
            let more = causes.get(profile::MAX_CAUSES..).unwrap_or_default();
            rows.extend(causes.iter().take(profile::MAX_CAUSES).map(|cause| {
                let count = text::counted(cause.tally.count, "sample", "samples");
                let words = format!("({count}: {})", profile::describe(cause, self.catalog));
                Row::Sampled(cause.tally.time, words)
            }));
            if !more.is_empty() {
                let count =
                    text::counted(more.iter().map(|it| it.tally.count).sum(), "sample", "samples");
                let time = more.iter().map(|it| it.tally.time).sum();
                rows.push(Row::Sampled(time, format!("({count} elsewhere)")));
            }
        }
        rows.reverse();
        rows
    }

    /// The column, if there is one.
    fn cpu_cell(&self, line: Option<&Line>) -> String {
        let known = line.and_then(|line| Some(text::marked(line.cpu?.0, line.is_estimate)));
        if self.has_cpu { format!("{:>10}  ", known.unwrap_or_default()) } else { String::new() }
    }

    fn write_row(&self, out: &mut impl Write, row: &Row, branch: &str) -> io::Result<()> {
        let aside = |out: &mut dyn Write, time: Nanos, words: &str| {
            writeln!(
                out,
                "{time:>10}  {:10}  {}{:7}  {branch}{}",
                "",
                self.cpu_cell(None),
                "",
                self.palette.faint(&printable(words))
            )
        };
        match *row {
            Row::Line(index) => {
                let line = &self.lines[index];
                let inclusive = text::marked(line.inclusive, line.is_estimate);
                let exclusive =
                    text::marked(line.exclusive, line.is_estimate || line.has_muted_callees);
                let kind = self.palette.kind(self.catalog[self.call(index).function].kind);
                writeln!(
                    out,
                    "{inclusive:>10}  {exclusive:>10}  {}{kind}  {branch}{}",
                    self.cpu_cell(Some(line)),
                    printable(&self.label(index))
                )
            }
            Row::Rest(index) => {
                let mut minor = self.lines[index].minor.clone();
                minor.sort_by_key(|&line| std::cmp::Reverse(self.lines[line].inclusive));
                let mut names: Vec<String> = Vec::new();
                for &line in &minor {
                    let name = text::short_name(&self.catalog[self.call(line).function]).to_owned();
                    names.extend(
                        (names.len() <= MAX_NAMES && !names.contains(&name)).then_some(name),
                    );
                }
                // There is room for one path or socket.
                names[0] = text::call_name(self.call(minor[0]), self.catalog);
                let count = minor
                    .iter()
                    .fold(0u64, |sum, &line| sum.saturating_add(self.lines[line].count));
                let time = minor.iter().map(|&line| self.lines[line].inclusive).sum();
                aside(
                    out,
                    time,
                    &format!("({} more: {})", text::count(count), list(&names, ", ", false)),
                )
            }
            Row::Container(time) => aside(out, time, "(container and other untraced code)"),
            Row::Sampled(time, ref words) => {
                let (time, words) =
                    (text::marked(time, true), self.palette.faint(&printable(words)));
                writeln!(
                    out,
                    "{:10}  {time:>10}  {}{:7}  {branch}{words}",
                    "",
                    self.cpu_cell(None),
                    ""
                )
            }
        }
    }

    fn label(&self, index: usize) -> String {
        let line = &self.lines[index];
        let chain = std::iter::once(&index).chain(&line.chain);
        let names: Vec<String> =
            chain.map(|&link| text::call_name(self.call(link), self.catalog)).collect();
        let mut label = list(&names, " › ", true);
        if line.count > 1 && !self.catalog.samples.is_shown {
            label += &format!(" ×{}", text::count(line.count));
        }
        if !line.is_mixed {
            label +=
                &text::call_outcome(self.call(*line.chain.last().unwrap_or(&index)), self.catalog);
        }
        if line.is_estimate && line.throws > 0 {
            label += &format!("  [{} threw]", text::count(line.throws));
        } else if let Some(remark) =
            line.remarkable.and_then(|call| text::call_remark(&self.flow.calls[call]))
        {
            label += &format!("  [{remark}]");
        }
        if let Some((_, waiting)) = line.cpu.filter(|cpu| cpu.1 > line.inclusive.share(1, 20)) {
            label += &format!("  [{waiting} waiting for a CPU]");
        }
        label
    }
}
