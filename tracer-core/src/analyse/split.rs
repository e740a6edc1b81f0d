//! Where the time of a flow or a request went.

use std::ops::{AddAssign, Index, IndexMut};

use serde::{Serialize, Serializer};

use crate::model::{
    catalog::Catalog,
    event::{ProcessId, Role},
    flow::{Call, Detail, Flow, Operation},
    function::{Kind, Wait},
    time::{Nanos, Time},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Share {
    /// JavaScript, with its built-ins, layout and cache.
    Client,
    Network,
    /// Requests whose server was not seen, so that network and server cannot be told apart.
    Unlinked,
    Server,
    Database,
    /// Syscalls on files.
    Disk,
    /// The other syscalls, which mostly wait.
    Syscalls,
    Collection,
    Lock,
    Pool,
    Sleep,
    /// For a thread, or for a server's event loop.
    Queue,
}

impl Share {
    pub const ALL: [Self; 12] = {
        use Share::*;
        [
            Client, Network, Unlinked, Server, Database, Disk, Syscalls, Collection, Lock, Pool,
            Sleep, Queue,
        ]
    };

    pub fn name(self) -> &'static str {
        [
            "client",
            "network",
            "unlinked",
            "server",
            "database",
            "disk",
            "syscalls",
            "collection",
            "lock",
            "pool",
            "sleep",
            "queue",
        ][self as usize]
    }

    /// Where the exclusive time of each of a flow's calls belongs. What a query does or waits for,
    /// such as a `poll` or the driver's own code, is the database's time. A wait's syscalls are that wait's.
    pub fn of_each(flow: &Flow, catalog: &Catalog) -> Vec<Self> {
        let mut shares: Vec<Self> = Vec::with_capacity(flow.calls.len());
        for call in &flow.calls {
            let is_nested = !call.is_async && call.operation().is_none();
            let above = call.parent_index().filter(|_| is_nested).map(|parent| shares[parent]);
            shares.push(match (above, Self::of(call, catalog)) {
                (_, own @ (Self::Collection | Self::Queue)) => own,
                (Some(above @ (Self::Database | Self::Lock | Self::Pool | Self::Sleep)), _) => {
                    above
                }
                (_, own) => own,
            });
        }
        shares
    }

    fn of(call: &Call, catalog: &Catalog) -> Self {
        let is_of = |role| catalog.role_of(call.process) == role;
        match (call.detail.as_deref(), catalog[call.function].kind) {
            (Some(Detail::Operation(operation)), _) if operation.is_incoming() => {
                if is_of(Role::Browser) { Self::Client } else { Self::Server }
            }
            (_, Kind::Sql | Kind::Db) => Self::Database,
            (_, Kind::Message) => Self::Network,
            (Some(Detail::Operation(operation)), _) if operation.cached => Self::Client,
            (Some(Detail::Operation(operation)), _) if operation.link.is_some() => Self::Network,
            (Some(Detail::Operation(_)), _) => Self::Unlinked,
            (Some(Detail::Syscall { is_on_disk: true, .. }), _) => Self::Disk,
            (_, Kind::Syscall) => Self::Syscalls,
            (_, Kind::Gc) => Self::Collection,
            (_, Kind::Wait) => match catalog[call.function].as_wait() {
                _ if is_of(Role::Browser) => Self::Client,
                Some(Wait::Gc) => Self::Collection,
                Some(Wait::Lock) => Self::Lock,
                Some(Wait::Pool) => Self::Pool,
                Some(Wait::Sleep) => Self::Sleep,
                Some(Wait::Queue) | None => Self::Queue,
            },
            (_, Kind::Java) => Self::Server,
            (_, Kind::Lib) if is_of(Role::Java) => Self::Server,
            _ => Self::Client,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Split([Nanos; Share::ALL.len()]);

impl Split {
    pub fn total(&self) -> Nanos {
        self.0.into_iter().sum()
    }

    /// Makes the calls that a server ran add up to the time for which it held their request.
    fn fit_into(mut self, held: Nanos) -> Self {
        // A JavaScript server's calls are no client's.
        let scripts = std::mem::take(&mut self[Share::Client]);
        self[Share::Server] += scripts;
        // Where threads overlap, one mostly waits for the other, in a syscall if those are traced.
        for share in [Share::Syscalls, Share::Server] {
            let excess = self.total() - held;
            self[share] -= excess;
        }
        let total = self.total().max(held);
        self.0 = self.0.map(|time| time.share(held.0, total.0));
        let untraced = held - self.total();
        self[Share::Server] += untraced;
        self
    }
}

impl Index<Share> for Split {
    type Output = Nanos;

    fn index(&self, share: Share) -> &Nanos {
        &self.0[share as usize]
    }
}

impl IndexMut<Share> for Split {
    fn index_mut(&mut self, share: Share) -> &mut Nanos {
        &mut self.0[share as usize]
    }
}

impl AddAssign for Split {
    fn add_assign(&mut self, other: Self) {
        Share::ALL.into_iter().for_each(|share| self[share] += other[share]);
    }
}

impl Serialize for Split {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Share::ALL.map(|it| (format!("{}_ns", it.name()), self[it])))
    }
}

/// The parts of a page's time in which none of its code ran.
#[derive(Default)]
pub struct Page {
    /// Style and layout too, unless a script forced them.
    pub paint: Nanos,
    /// For the main thread to take an event.
    pub queue: Nanos,
}

impl Page {
    pub fn of(flow: &Flow, catalog: &Catalog) -> Self {
        let mut page = Self::default();
        for call in flow.calls.iter().filter(|call| call.is_counted() && call.trigger.is_some()) {
            match catalog[call.function].kind {
                Kind::Layout | Kind::Paint => page.paint += call.exclusive,
                Kind::Wait if catalog.role_of(call.process) == Role::Browser => {
                    page.queue += call.exclusive
                }
                _ => {}
            }
        }
        page
    }
}

pub struct Request<'a> {
    /// Into [`Flow::calls`].
    pub index: usize,
    pub call: &'a Call,
    pub http: &'a Operation,
    /// Of its inclusive time, and of the JavaScript that made it or took its reply.
    pub split: Split,
}

/// Of the calls that this part of the flow counts.
pub fn of_flow(flow: &Flow, catalog: &Catalog) -> Split {
    if flow.calls.iter().any(|call| call.operation().is_some()) {
        return sum_upwards(flow, catalog, |_| {});
    }
    let mut split = Split::default();
    let calls = flow.calls.iter().zip(Share::of_each(flow, catalog));
    for (call, share) in calls.filter(|(call, _)| call.is_counted()) {
        split[share] += call.exclusive;
    }
    split
}

/// The requests that this part of the flow counts, in its order.
pub fn of_requests<'a>(flow: &'a Flow, catalog: &Catalog) -> Vec<Request<'a>> {
    let mut requests = Vec::new();
    if flow.calls.iter().any(|call| call.http().is_some()) {
        sum_upwards(flow, catalog, |request| requests.push(request));
        requests.reverse();
        let scripts = script_times(flow, catalog);
        requests.iter_mut().for_each(|it| it.split[Share::Client] += scripts[it.index]);
    }
    requests
}

/// When each thread had operations of its own under way. A `read` or a `futex` in that time is its wait
/// for them, which they account for already.
#[derive(Default)]
struct Awaited(Vec<((ProcessId, u32), Time, Time)>);

impl Awaited {
    fn of(flow: &Flow) -> Self {
        let is_sent = |call: &&Call| {
            call.is_counted() && call.operation().is_some_and(|it| !it.is_incoming())
        };
        let sent = flow.calls.iter().filter(is_sent);
        let mut spells: Vec<_> =
            sent.map(|call| ((call.process, call.tid), call.start, call.finish_time())).collect();
        spells.sort_unstable();
        spells.dedup_by(|next, last| {
            let overlaps = next.0 == last.0 && next.1 <= last.2;
            last.2 = if overlaps { last.2.max(next.2) } else { last.2 };
            overlaps
        });
        Self(spells)
    }

    fn during(&self, call: &Call) -> Nanos {
        let (thread, start, end) = ((call.process, call.tid), call.start, call.finish_time());
        let later = &self.0[self.0.partition_point(|it| (it.0, it.2) <= (thread, start))..];
        let within = later.iter().take_while(|it| it.0 == thread && it.1 < end);
        within.map(|it| it.2.min(end) - it.1.max(start)).sum()
    }
}

fn sum_upwards<'a>(flow: &'a Flow, catalog: &Catalog, mut take: impl FnMut(Request<'a>)) -> Split {
    // The extra entry is the whole flow's. A request's holds only what its server ran.
    let mut subtotals = vec![Split::default(); flow.calls.len() + 1];
    let mut callbacks = rustc_hash::FxHashMap::<usize, Split>::default();
    let shares = Share::of_each(flow, catalog);
    let awaited =
        if shares.contains(&Share::Syscalls) { Awaited::of(flow) } else { Awaited::default() };
    for (index, call) in flow.calls.iter().enumerate().rev() {
        let mut split = subtotals[index];
        match call.http().filter(|_| call.is_counted()) {
            Some(http) if http.is_incoming() => {
                split = split.fit_into(call.inclusive);
                take(Request { index, call, http, split });
            }
            Some(http) => {
                split = split.fit_into(http.server.unwrap_or_default());
                split[shares[index]] += call.exclusive;
                take(Request { index, call, http, split });
            }
            None if call.is_counted()
                && call.operation().is_some()
                && shares[index] == Share::Server =>
            {
                split = split.fit_into(call.inclusive)
            }
            None if call.is_counted() && shares[index] == Share::Syscalls => {
                split[Share::Syscalls] += call.exclusive - awaited.during(call)
            }
            None if call.is_counted() => split[shares[index]] += call.exclusive,
            None => {}
        }
        split += callbacks.remove(&index).unwrap_or_default();
        match call.parent_index() {
            Some(request) if flow.is_callback(call) => {
                *callbacks.entry(request).or_default() += split
            }
            parent => subtotals[parent.unwrap_or(flow.calls.len())] += split,
        }
    }
    subtotals[flow.calls.len()]
}

/// For each request, its part of the client's time, so that none of that counts twice.
///
/// A root or a callback, with the calls beneath it, is shared evenly among the requests that it
/// makes. A callback that makes none belongs to the request that it answers.
fn script_times(flow: &Flow, catalog: &Catalog) -> Vec<Nanos> {
    let (calls, shares) = (&flow.calls, Share::of_each(flow, catalog));
    let mut stretches = vec![(Nanos::ZERO, 0); calls.len()];
    let mut heads: Vec<usize> = Vec::with_capacity(calls.len());
    for (index, call) in calls.iter().enumerate() {
        let caller = call.parent_index().filter(|&parent| calls[parent].http().is_none());
        heads.push(caller.map_or(index, |caller| heads[caller]));
        let (time, requests) = &mut stretches[heads[index]];
        // The time of a main loop belongs to the requests of all its parts.
        let spans_parts = flow.is_part && call.wait > Nanos::ZERO;
        if call.http().is_some() {
            *requests += 1;
        } else if call.is_counted() && !spans_parts && shares[index] == Share::Client {
            *time += call.exclusive;
        }
    }
    let mut times = vec![Nanos::ZERO; calls.len()];
    for (index, call) in calls.iter().enumerate() {
        let (head, (time, requests)) = (&calls[heads[index]], stretches[heads[index]]);
        match head.parent_index() {
            _ if flow.is_served(head) => {}
            _ if call.http().is_some() => times[index] += time.share(1, requests),
            Some(answered) if heads[index] == index && requests == 0 => times[answered] += time,
            _ => {}
        }
    }
    times
}
