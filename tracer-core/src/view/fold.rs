//! Folds a flow's calls into few enough lines to read, for the terminal and the HTML report.

use rustc_hash::FxHashMap;

use crate::model::{
    catalog::Catalog,
    event::End,
    flow::{Call, Detail, Flow, Stage},
    function::{FunctionKey, Kind},
    samples::{self, ByStack},
    time::Nanos,
};

/// About how many lines a flow may take, besides a few for each request.
const SCREEN: usize = 40;
const LINES_PER_REQUEST: usize = 4;
/// Shorter chains of only children are easier to read as they are.
const SHORTEST_CHAIN: usize = 3;
/// Where lines can be opened, summing up fewer than this saves less than it costs to open them.
const FEWEST_OPENABLE: usize = 3;

/// A request may enter the application so often and still have a line for each.
const FEW_ENTRIES: usize = 5;
/// The paints after so many replies share their lines.
const PAINTS_APART: usize = 2;

const HOUSEKEEPING: &[&str] = &["futex", "epoll_", "gettid", "sched_yield", "clock_gettime"];
const QUICK: Nanos = Nanos(100_000);

#[derive(Clone, Copy, PartialEq)]
pub enum Folding {
    /// Every call has a line of its own.
    None,
    /// Siblings share a line, and minor lines are summed up. The reader opens and closes levels,
    /// so each line stays directly beneath its caller's.
    Openable,
    /// Recursion, chains and series of requests are flattened too, so that the flow fits a screen.
    Screen,
}

/// One or more calls of a function, beneath the same line.
#[derive(Default)]
pub struct Line {
    /// The first call or the longest paint, which stands for the rest. `None` for the line above the roots.
    pub call: Option<usize>,
    /// One of the calls that did not simply return.
    pub remarkable: Option<usize>,
    pub count: u64,
    pub inclusive: Nanos,
    pub exclusive: Nanos,
    /// The longest of its timed calls.
    pub longest: Option<usize>,
    /// On a CPU, and waiting for one.
    pub cpu: Option<(Nanos, Nanos)>,
    pub samples: ByStack,
    pub is_estimate: bool,
    pub has_muted_callees: bool,
    pub throws: u64,
    /// Whether its syscalls' results, or its operations' statuses, differ.
    pub is_mixed: bool,
    /// The lines that were joined to this one, each the only child of the one before.
    pub chain: Vec<usize>,
    pub children: Vec<usize>,
    /// The children that are summed up in one line.
    pub minor: Vec<usize>,
    pub is_minor: bool,
    /// The time for which a server held its request outside any traced call, if that is much.
    pub untraced: Option<Nanos>,
    parent: usize,
    has_request: bool,
    /// It is or leads to a query, a wait, a throw or values, which give way only after all else.
    has_news: bool,
    /// What its time is a share of: the flow, or the request that a server worked on.
    whole: Nanos,
    /// Where a callback that leads to another request goes, so that they do not indent for ever.
    serial_parent: Option<usize>,
}

pub struct Lines {
    /// Line 0 is the parent of the roots. The others are in the order of their first calls.
    pub all: Vec<Line>,
    /// For each call, the line that counts it.
    pub line_of: Vec<usize>,
}

/// A syscall's subject, and its result or an operation's status.
fn subject_and_result(call: &Call) -> (Option<&str>, Option<i64>) {
    match call.detail.as_deref() {
        Some(Detail::Syscall { detail, result, .. }) => (detail.as_deref(), *result),
        Some(Detail::Operation(operation)) => (None, operation.status.map(i64::from)),
        None => (None, None),
    }
}

fn is_news(call: &Call, catalog: &Catalog) -> bool {
    match catalog[call.function].kind {
        Kind::Sql | Kind::Db => true,
        Kind::Wait => call.inclusive >= QUICK && call.parent.is_some(),
        _ => (call.end == End::Throw && !call.muted) || !call.values().is_empty(),
    }
}

impl Line {
    /// Its longest call, if that takes far more than the others do.
    pub fn outlier<'a>(&self, flow: &'a Flow) -> Option<&'a Call> {
        let longest = &flow.calls[self.longest.filter(|_| self.count > 1)?];
        let others = (self.inclusive - longest.inclusive).share(1, self.count - 1);
        let stands_out = longest.inclusive >= others.times(5).max(self.whole.share(1, 20));
        stands_out.then_some(longest)
    }
}

fn untraced(line: &Line, lines: &[Line], flow: &Flow) -> Option<Nanos> {
    let held = flow.calls[line.call?].http().filter(|http| http.link.is_some())?.server?;
    let children = line.children.iter().map(|&child| &lines[child]);
    let nested = children.filter(|child| child.call.is_some_and(|at| !flow.calls[at].is_async));
    let untraced = held - nested.map(|child| child.inclusive).sum();
    (untraced > line.inclusive.share(1, 100)).then_some(untraced)
}

impl Lines {
    pub fn new(flow: &Flow, catalog: &Catalog, span: Nanos, folding: Folding) -> Self {
        let mut lines = Self::group(flow, catalog, span, folding);
        if folding != Folding::None {
            lines.set_aside_minor(flow, catalog, folding);
        }
        if folding == Folding::Screen {
            lines.join_chains(flow, catalog);
        }
        lines
    }

    fn group(flow: &Flow, catalog: &Catalog, span: Nanos, folding: Folding) -> Self {
        let flattens = folding == Folding::Screen;
        let mut has_request: Vec<bool> =
            flow.calls.iter().map(|call| call.http().is_some() && !call.is_asset()).collect();
        flow.mark_callers(&mut has_request);
        let mut has_news = Vec::from_iter(flow.calls.iter().map(|call| is_news(call, catalog)));
        flow.mark_callers(&mut has_news);

        let mut lines = vec![Line { whole: span, ..Line::default() }];
        let mut line_of: Vec<usize> = Vec::with_capacity(flow.calls.len());
        let mut known: FxHashMap<(usize, FunctionKey, Option<&str>, usize), usize> =
            FxHashMap::default();
        let requests = flow.calls.iter().filter(|call| call.http().is_some() && !call.is_asset());
        let mut replies: Vec<_> = requests.map(Call::finish_time).collect();
        replies.sort_unstable();
        for (index, call) in flow.calls.iter().enumerate() {
            let caller = call.parent_index().map(|parent| &flow.calls[parent]);
            let mut parent = call.parent_index().map_or(0, |parent| line_of[parent]);
            let reply_to = caller.and_then(Call::http);
            let is_preflight = call.http().is_some_and(|http| http.method == "OPTIONS");
            let follows_reply = reply_to.is_some() && call.is_async && !is_preflight;
            let is_serial = flattens && follows_reply && has_request[index];
            if is_serial {
                parent = lines[parent].serial_parent.unwrap_or(parent);
            }
            let folds = folding != Folding::None && call.http().is_none();
            let recursed_from =
                caller.filter(|it| flattens && folds && it.function == call.function);
            let (subject, result) = subject_and_result(call);
            let is_paint = call.trigger.is_some()
                && matches!(catalog[call.function].kind, Kind::Layout | Kind::Paint);
            let line = match recursed_from {
                Some(_) => parent,
                None if folds => {
                    // The paint before a reply and the one after it are different news.
                    let before = replies.partition_point(|&it| is_paint && it < call.start);
                    let key = (parent, call.function, subject, before.min(PAINTS_APART));
                    *known.entry(key).or_insert(lines.len())
                }
                None => lines.len(),
            };
            if line == lines.len() {
                let served = reply_to.and_then(|http| http.server).filter(|_| !call.is_async);
                let whole =
                    served.unwrap_or(if call.is_async { span } else { lines[parent].whole });
                let starts_series = is_serial || call.http().is_some();
                let serial_parent = lines[parent].serial_parent.or(starts_series.then_some(parent));
                lines[parent].children.push(line);
                lines.push(Line {
                    call: Some(index),
                    parent,
                    whole,
                    serial_parent,
                    ..Line::default()
                });
            }
            line_of.push(line);

            let line = &mut lines[line];
            let first = &flow.calls[line.call.unwrap_or(index)];
            if is_paint && call.inclusive > first.inclusive {
                line.call = Some(index);
            }
            line.count = line.count.saturating_add(call.count);
            line.exclusive += call.exclusive;
            if recursed_from.is_none_or(|caller| !call.muted && call.start >= caller.finish_time())
            {
                line.inclusive += call.inclusive;
                if let Some(cpu) = call.cpu() {
                    let (running, waiting) = line.cpu.unwrap_or_default();
                    line.cpu = Some((running + cpu, waiting + call.idle().waiting));
                }
            }
            if let Some(own) = call.samples() {
                samples::merge(&mut line.samples, own);
            }
            line.is_estimate |= call.muted;
            line.has_muted_callees |= call.has_muted_callees;
            line.throws = line.throws.saturating_add(call.throws());
            line.is_mixed |= subject_and_result(first).1 != result;
            line.has_request |= has_request[index];
            line.has_news |= has_news[index];
            let is_longest =
                line.longest.is_none_or(|at| flow.calls[at].inclusive < call.inclusive);
            if is_longest && !call.muted && recursed_from.is_none() {
                line.longest = Some(index);
            }
            if super::text::call_remark(call).is_some() {
                line.remarkable.get_or_insert(index);
            }
        }

        let starts: Vec<_> =
            lines.iter().map(|line| line.call.map(|call| flow.calls[call].start)).collect();
        lines.iter_mut().for_each(|line| line.children.sort_by_key(|&child| starts[child]));
        for index in 0..lines.len() {
            lines[index].untraced = untraced(&lines[index], &lines, flow);
        }
        Self { all: lines, line_of }
    }

    /// Sums up lines under 1%, or under more if that still leaves too many for a screen.
    fn set_aside_minor(&mut self, flow: &Flow, catalog: &Catalog, folding: Folding) {
        let lines = &mut self.all;
        // A line is as long as its longest descendant, since an async one outlasts its parent.
        let mut reach: Vec<Nanos> = lines.iter().map(|line| line.inclusive).collect();
        for (index, line) in lines.iter().enumerate().rev() {
            reach[line.parent] = reach[line.parent].max(reach[index]);
        }
        let call_of = |line: &Line| line.call.map(|call| &flow.calls[call]);
        let is_minor = |index: usize, (percent, of_news): (u64, u64)| {
            let line = &lines[index];
            let percent = if line.has_news { of_news } else { percent };
            let Some(call) = call_of(line) else { return false };
            let is_small = reach[index] < line.whole.share(percent, 100);
            // A page's action has many roots, of which its handlers and its paints are the news.
            let Some(caller) = call_of(&lines[line.parent]) else {
                let kind = catalog[call.function].kind;
                return is_small && (call.is_library || matches!(kind, Kind::Layout | Kind::Wait));
            };
            let function = &catalog[call.function];
            let is_syscall = function.kind == Kind::Syscall;
            let is_chore = is_syscall
                && HOUSEKEEPING.iter().any(|name| function.name.starts_with(name))
                && line.inclusive < QUICK.times(line.count);
            // The servlet and the callback are what a request is read for.
            let is_loaded = caller.trigger.as_ref().is_some_and(|it| it.name == "navigation")
                && caller.process == call.process;
            // A serialiser calls dozens of getters from outside the servlet.
            let siblings = lines[line.parent].children.iter().filter_map(|&it| call_of(&lines[it]));
            let mut alike = siblings.filter(|it| catalog[it.function].kind == function.kind);
            let is_getter = caller.operation().is_some()
                && !call.is_async
                && !line.has_news
                && line.children.is_empty()
                && line.inclusive < QUICK
                && alike.nth(FEW_ENTRIES).is_some();
            let is_essential = line.has_request
                || call.stage == Stage::Pending
                || function.kind == Kind::Measure
                || (caller.operation().is_some()
                    && !(is_syscall
                        || is_loaded
                        || is_getter
                        || call.is_library
                        || call.is_asset()));
            !is_essential && (is_chore || call.is_asset() || is_small)
        };

        let requests = flow.calls.iter().filter(|it| it.http().is_some() && !it.is_asset()).count();
        let fits = |&percent: &(u64, u64)| {
            let mut shown = vec![true; lines.len()];
            for (index, line) in lines.iter().enumerate() {
                shown[index] = shown[line.parent] && !is_minor(index, percent);
            }
            // Each line that hides children adds one, and a chain will take one in all.
            let cost = |line: &Line| match &line.children[..] {
                [only] if shown[*only] && line.exclusive < line.whole.share(1, 100) => 0,
                children => 1 + usize::from(children.iter().any(|&child| !shown[child])),
            };
            let total: usize = lines
                .iter()
                .zip(&shown)
                .filter(|(_, shown)| **shown)
                .map(|(line, _)| cost(line))
                .sum();
            total <= SCREEN + LINES_PER_REQUEST * requests
        };
        let is_openable = folding == Folding::Openable;
        let steps = [(1, 0), (2, 0), (3, 0), (5, 0), (10, 0), (10, 1), (10, 3)];
        let percent = steps.into_iter().find(|it| is_openable || fits(it)).unwrap_or((10, 10));

        let minor: Vec<bool> = (0..lines.len()).map(|index| is_minor(index, percent)).collect();
        for index in 0..lines.len() {
            let aside =
                Vec::from_iter(lines[index].children.iter().copied().filter(|&it| minor[it]));
            // Summing up a single line would save nothing.
            let is_single = matches!(aside[..], [only] if lines[only].children.is_empty());
            if !is_single && (!is_openable || aside.len() >= FEWEST_OPENABLE) {
                aside.iter().for_each(|&child| lines[child].is_minor = true);
                lines[index].children.retain(|&child| !minor[child]);
                lines[index].minor = aside;
            }
        }
    }

    fn join_chains(&mut self, flow: &Flow, catalog: &Catalog) {
        let lines = &mut self.all;
        let kind = |line: &Line| line.call.map(|call| catalog[flow.calls[call].function].kind);
        let next = |lines: &[Line], index: usize| {
            let line = &lines[index];
            let [only] = line.children[..] else { return None };
            let passes_on = line.minor.is_empty()
                && line.samples.is_empty()
                && line.exclusive < line.whole.share(1, 100)
                && line.remarkable.is_none()
                && line.call.is_some_and(|call| flow.calls[call].values().is_empty())
                && kind(line) == kind(&lines[only])
                && kind(line) != Some(Kind::Http)
                && lines[only].call.is_some_and(|call| !flow.calls[call].is_async)
                && line.count == lines[only].count;
            passes_on.then_some(only)
        };
        for head in 1..lines.len() {
            let chain: Vec<usize> =
                std::iter::successors(next(lines, head), |&at| next(lines, at)).collect();
            let Some(&last) = chain.last().filter(|_| chain.len() + 1 >= SHORTEST_CHAIN) else {
                continue;
            };
            for &joined in &chain {
                let (exclusive, children) =
                    (lines[joined].exclusive, std::mem::take(&mut lines[joined].children));
                lines[head].exclusive += exclusive;
                lines[head].has_muted_callees |= lines[joined].has_muted_callees;
                lines[head].children = children;
            }
            lines[head].minor = std::mem::take(&mut lines[last].minor);
            lines[head].samples = std::mem::take(&mut lines[last].samples);
            lines[head].remarkable = lines[last].remarkable;
            lines[head].throws = lines[last].throws;
            lines[head].chain = chain;
        }
    }
}
