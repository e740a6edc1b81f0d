//! A flow as a tree, under a head that says where its time went.

use std::io;

use super::{
    fold::{Folding, Line, Lines},
    profile,
    row::{Cell, Meaning, Row, Style, number, word},
    screen::Screen,
    sql, text,
};
use crate::{
    analyse::{
        profile::{Cause, causes},
        split::{self, Page, Share},
    },
    model::{
        catalog::Catalog,
        event::Role,
        flow::{Call, Exception, Flow, Stage},
        function::Kind,
        time::{Nanos, Time},
    },
};

/// Deeper lines are numbered, not indented further.
const MAX_INDENT: usize = 32;
/// How many names a joined chain or a summed-up line spells out.
const MAX_NAMES: usize = 4;
/// A frame of a display.
const NOTICEABLE: Nanos = Nanos::millis(16);

/// With `full`, every call has a line of its own.
pub fn draw(screen: &mut Screen, flow: &Flow, catalog: &Catalog, full: bool) -> io::Result<()> {
    let folding = if full { Folding::None } else { Folding::Screen };
    let mut draw = |flow: &Flow| draw_tree(screen, flow, catalog, folding);
    match split_by_request(flow) {
        Some(pieces) => pieces.iter().try_for_each(draw),
        None => draw(flow),
    }
}

/// Calls that only say who called: they are shown in other parts, or began before tracing did.
fn is_context(call: &Call) -> bool {
    call.stage != Stage::Final || call.partial
}

/// Splits a flow that goes on into a piece for each request, with its callers and what followed.
fn split_by_request(flow: &Flow) -> Option<Vec<Flow>> {
    let calls = &flow.calls;
    let is_request = |call: &Call| call.http().is_some() && !is_context(call) && !call.is_asset();
    let mut has_request: Vec<bool> = calls.iter().map(is_request).collect();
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
        let current = parent.map_or(pieces.len().checked_sub(1), |parent| piece_of[parent]);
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

/// Upkeep and background work are in the totals, and have a flow printed only if a user could feel it.
pub fn is_worth_printing(flow: &Flow, catalog: &Catalog) -> bool {
    !(flow.is_upkeep(catalog) || flow.is_background(catalog)) || span(flow, catalog) >= NOTICEABLE
}

pub(super) fn title(flow: &Flow, catalog: &Catalog) -> Cell {
    let mut processes = Vec::new();
    for call in &flow.calls {
        if !processes.contains(&call.process) {
            processes.push(call.process);
        }
    }
    let known = processes.iter().filter_map(|id| catalog.processes.get(id));
    let names: Vec<String> = known.map(|it| format!("{} {}", it.name, it.pid)).collect();
    let trigger = flow.trigger().map(|it| match &it.test {
        Some(test) => format!("   {}   in {test}", it.with_element()),
        None => format!("   {}", it.with_element()),
    });
    let trigger = trigger.unwrap_or_default();
    let part = if flow.is_part { " (part)" } else { "" };
    let title = match flow.calls.first().filter(|_| catalog.samples.is_shown) {
        Some(call) => format!("Thread {}   {}", call.tid, names.concat()),
        None => format!("Flow {}{part}{trigger}   {}", flow.id, names.join(" → ")),
    };
    Cell::new(Meaning::Prose, title).style(Style::Strong)
}

fn time_split(flow: &Flow, catalog: &Catalog, span: Nanos) -> String {
    if catalog.samples.is_shown {
        let samples = text::counted(catalog.samples.count_in(span), "sample", "samples");
        return format!("{samples}, for about {span} on a CPU");
    }
    let first = flow.calls.first().and_then(|call| catalog.processes.get(&call.process));
    let client =
        if first.is_some_and(|it| it.role == Role::Browser) { "browser" } else { "JavaScript" };
    let (split, page) = (split::of_flow(flow, catalog), Page::of(flow, catalog));
    let shares = [
        ("input delay", page.queue),
        (client, split[Share::Client] - page.paint - page.queue),
        ("network and queues", split[Share::Network]),
        ("unlinked requests", split[Share::Unlinked]),
        ("server", split[Share::Server]),
        ("database", split[Share::Database]),
        ("syscalls", split[Share::Disk] + split[Share::Syscalls]),
        ("lock", split[Share::Lock]),
        ("pool", split[Share::Pool]),
        ("sleep", split[Share::Sleep]),
        ("queue", split[Share::Queue]),
        ("collection", split[Share::Collection]),
        ("layout and paint", page.paint),
    ];
    let summed = split.total();
    let waiting = Some(("waiting", span - summed)).filter(|waiting| waiting.1 > span.share(1, 100));
    let named = shares.into_iter().chain(waiting).filter(|share| share.1 > Nanos::ZERO);
    let parts: Vec<String> = named.map(|(name, time)| format!("{name} {time}")).collect();
    let overlap = if summed > span + span.share(1, 10) { " (overlapping)" } else { "" };
    format!("{span}{}{}{overlap}", if parts.is_empty() { "" } else { ": " }, parts.join(", "))
}

enum Node {
    Line(usize),
    /// Words that stand for no single line, with an inclusive or an exclusive time.
    Aside([String; 2], String),
}

struct Tree<'a> {
    flow: &'a Flow,
    catalog: &'a Catalog,
    lines: Vec<Line>,
    /// When it began, if its lines are to say when they did.
    start: Option<Time>,
    is_full: bool,
}

fn draw_tree(
    screen: &mut Screen,
    flow: &Flow,
    catalog: &Catalog,
    folding: Folding,
) -> io::Result<()> {
    let span = span(flow, catalog);
    screen.row([title(flow, catalog)])?;
    screen.prose(time_split(flow, catalog, span))?;
    let columns = 2 + usize::from(flow.calls.iter().any(|call| call.knows_cpu));
    let figures =
        |times: [String; 3]| times.into_iter().take(columns).map(|it| number(it).width(10));
    let header = figures(["INCLUSIVE", "EXCLUSIVE", "CPU"].map(String::from));
    screen.styled(Style::Faint, header.chain([word("KIND").width(7), word("CALL")]))?;
    let has_turns = flow.calls.iter().filter(|call| call.http().is_some()).nth(1).is_some()
        || flow.calls.iter().filter(|call| call.trigger.is_some()).nth(1).is_some();
    let start = own_calls(flow).map(|call| call.start).min().filter(|_| has_turns);
    let (lines, is_full) = (Lines::new(flow, catalog, span, folding).all, folding == Folding::None);
    let tree = Tree { flow, catalog, lines, start, is_full };

    // The nodes that are left at each level, last first.
    let mut levels = vec![tree.children(0)];
    while let Some(level) = levels.last_mut() {
        let Some(node) = level.pop() else {
            levels.pop();
            continue;
        };
        let is_async = matches!(node, Node::Line(line) if tree.call(line).is_async);
        let branch = word(branch(&levels[1..], is_async));
        let (times, kind, label) = match node {
            Node::Line(index) => {
                levels.push(tree.children(index));
                let kind = text::kind_cell(catalog[tree.call(index).function].kind);
                (times(&tree.lines[index]), kind, tree.label(index))
            }
            Node::Aside([inclusive, exclusive], words) => {
                let words = Cell::new(Meaning::Text, words).style(Style::Faint).gap(0);
                ([inclusive, exclusive, String::new()], word("").width(7), vec![words])
            }
        };
        screen.row(figures(times).chain([kind, branch]).chain(label))?;
    }
    screen.blank()
}

/// Inclusive, exclusive, and on a CPU.
fn times(line: &Line) -> [String; 3] {
    [
        text::marked(line.inclusive, line.is_estimate),
        text::marked(line.exclusive, line.is_estimate || line.has_muted_callees),
        line.cpu.map(|(running, _)| text::marked(running, line.is_estimate)).unwrap_or_default(),
    ]
}

fn branch(levels: &[Vec<Node>], is_async: bool) -> String {
    let Some((own, outer)) = levels.split_last() else { return String::new() };
    let rails =
        outer.iter().take(MAX_INDENT).map(|level| if level.is_empty() { "   " } else { "│  " });
    let depth =
        if outer.len() > MAX_INDENT { format!("[{}] ", levels.len()) } else { String::new() };
    let (fork, tip) = (if own.is_empty() { '└' } else { '├' }, if is_async { '▶' } else { '─' });
    format!("{}{fork}{tip} {depth}", rails.collect::<String>())
}

impl Tree<'_> {
    fn call(&self, line: usize) -> &Call {
        &self.flow.calls[self.lines[line].call.unwrap_or_default()]
    }

    /// The last comes first.
    fn children(&self, index: usize) -> Vec<Node> {
        let line = &self.lines[index];
        let mut nodes: Vec<Node> = line.children.iter().map(|&child| Node::Line(child)).collect();
        if let Some(time) = line.untraced {
            let last_nested = line.children.iter().rposition(|&child| !self.call(child).is_async);
            let words = "(container and other untraced code)".into();
            let aside = Node::Aside([time.to_string(), String::new()], words);
            nodes.insert(last_nested.map_or(0, |last| last + 1), aside);
        }
        let (assets, minor) = line.minor.iter().partition(|&&it| self.call(it).is_asset());
        nodes.extend(self.summary_of(minor));
        nodes.splice(..0, self.summary_of_assets(assets));
        if !line.samples.is_empty() {
            let function = self.call(*line.chain.last().unwrap_or(&index)).function;
            let causes = causes(function, &line.samples, self.catalog);
            let (named, others) = causes.split_at(causes.len().min(profile::MAX_CAUSES));
            let sampled = |causes: &[Cause], words: &str| {
                let count = text::counted(
                    causes.iter().map(|it| it.tally.count).sum(),
                    "sample",
                    "samples",
                );
                let time = text::marked(causes.iter().map(|it| it.tally.time).sum(), true);
                Node::Aside([String::new(), time], format!("({count}{words})"))
            };
            let describe = |cause| format!(": {}", profile::describe(cause, self.catalog));
            nodes.extend(named.chunks(1).map(|one| sampled(one, &describe(&one[0]))));
            nodes.extend((!others.is_empty()).then(|| sampled(others, " elsewhere")));
        }
        nodes.reverse();
        nodes
    }

    /// They load side by side, so their time is that from the first one's start to the last one's end.
    fn summary_of_assets(&self, assets: Vec<usize>) -> Option<Node> {
        let calls = || assets.iter().map(|&line| self.call(line));
        let time = calls().map(Call::finish_time).max()? - calls().map(|call| call.start).min()?;
        let slowest = calls().max_by_key(|call| call.inclusive)?;
        let words = format!(
            "({}, the slowest {} for {})",
            text::counted(assets.len() as u64, "asset", "assets"),
            slowest.inclusive,
            slowest.http()?.target,
        );
        Some(Node::Aside([time.to_string(), String::new()], words))
    }

    fn summary_of(&self, mut minor: Vec<usize>) -> Option<Node> {
        let lines = &self.lines;
        minor.sort_by_key(|&line| std::cmp::Reverse(lines[line].inclusive));
        // There is room for one path or socket.
        let first = text::call_name(self.call(*minor.first()?), self.catalog).text;
        let mut names = Vec::new();
        for &line in &minor {
            let name = self.catalog[self.call(line).function].short_name();
            names.extend((names.len() <= MAX_NAMES && !names.contains(&name)).then_some(name));
        }
        names[0] = &first;
        if names.len() > MAX_NAMES {
            names.splice(MAX_NAMES - 1.., ["…"]);
        }
        let count = minor.iter().fold(0u64, |sum, &line| sum.saturating_add(lines[line].count));
        let time: Nanos = minor.iter().map(|&line| lines[line].inclusive).sum();
        let words = format!("({} more: {})", text::count(count), names.join(", "));
        Some(Node::Aside([time.to_string(), String::new()], words))
    }

    /// An exception is named where it comes from, and not at each call that it leaves.
    fn own_exception(&self, index: usize) -> Option<&Exception> {
        let of = |line: usize| Some(&**self.flow.calls[self.lines[line].remarkable?].exception()?);
        let is_from_beneath = |own: &Exception| {
            self.lines[index].children.iter().any(|&child| of(child) == Some(own))
        };
        of(index).filter(|own| !is_from_beneath(own))
    }

    fn label(&self, index: usize) -> Row {
        let (line, catalog) = (&self.lines[index], self.catalog);
        let name = |&link: &usize| text::call_name(self.call(link), catalog);
        let mut joined: Row = line.chain.iter().map(name).collect();
        if let more @ 1.. = (joined.len() + 1).saturating_sub(MAX_NAMES) {
            joined.splice(MAX_NAMES - 2..joined.len() - 1, [word(format!("({more} more)"))]);
        }
        let mut label = vec![name(&index).gap(0)];
        label.extend(joined.into_iter().flat_map(|name| [word("›").gap(1), name.gap(1)]));
        if catalog[self.call(index).function].kind == Kind::Sql && !self.is_full {
            label[0].text = sql::short(&label[0].text).into_owned();
        }
        // Of several calls, the longest is the one to know about.
        let end = &self.lines[*line.chain.last().unwrap_or(&index)];
        let longest = end.longest.map(|at| &self.flow.calls[at]);
        let values = longest.and_then(text::call_values);
        let is_several =
            line.count > 1 && !catalog.samples.is_shown && !self.call(index).is_library;
        if is_several {
            label.push(word(format!("×{}", text::count(line.count))).gap(1));
            let most = line.outlier(self.flow).or(longest.filter(|_| values.is_some()));
            label.extend(most.map(|call| word(format!("max {}", call.inclusive))));
        }
        label.extend(values);
        let last = self.call(*line.chain.last().unwrap_or(&index));
        let last = longest.filter(|call| call.holder().is_some()).unwrap_or(last);
        label.extend(text::call_outcome(last, catalog).filter(|_| !line.is_mixed));
        let remark = line.remarkable.and_then(|call| text::call_remark(&self.flow.calls[call]));
        if line.is_estimate && line.throws > 0 {
            label.push(word(format!("[{} threw]", text::count(line.throws))));
        } else if let Some(remark) = remark {
            label.push(match self.own_exception(index) {
                Some(thrown) => {
                    Cell::new(Meaning::Text, format!("[{remark} {}]", text::exception(thrown)))
                }
                None => word(format!("[{remark}]")),
            });
        }
        if let Some((_, waiting)) = line.cpu.filter(|cpu| cpu.1 > line.inclusive.share(1, 20)) {
            label.push(word(format!("[{waiting} waiting for a CPU]")));
        }
        let first = self.call(index);
        let has_own_start = first.is_async || first.parent.is_none() || first.http().is_some();
        if let Some(start) = self.start.filter(|_| has_own_start && !is_context(first)) {
            label.push(word(format!("+{}", first.start - start)).style(Style::Faint));
        }
        label
    }
}
