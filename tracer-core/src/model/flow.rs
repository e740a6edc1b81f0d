//! A flow: the calls of one action, as filters, views and exports get them.

use std::{borrow::Cow, sync::Arc};

use compact_str::CompactString;

pub use super::observed::{Exception, Idle, Observed};
use super::{
    Protocol,
    catalog::Catalog,
    context::{Context, TraceParent},
    event::{End, ProbeCost, ProcessId, Role},
    function::{FunctionKey, Kind},
    link::Link,
    route,
    samples::ByStack,
    time::{Nanos, Time},
};

/// A whole flow, or a part of one that goes on.
#[derive(Clone, Debug)]
pub struct Flow {
    pub id: u64,
    pub is_part: bool,
    /// Each after its parent.
    pub calls: Vec<Call>,
}

/// Every call is [`Stage::Final`] in exactly one part. Elsewhere it only shows who called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Final,
    /// Its times are those so far. A later part has it.
    Pending,
    /// An earlier part had it.
    Delivered,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub id: u64,
    /// An index into [`Flow::calls`].
    pub parent: Option<u32>,
    pub function: FunctionKey,
    pub process: ProcessId,
    pub tid: u32,
    pub start: Time,
    pub inclusive: Nanos,
    pub exclusive: Nanos,
    pub wait: Nanos,
    /// More than 1 only if it is muted.
    pub count: u64,
    pub end: End,
    pub stage: Stage,
    /// Its parent did not wait for it on the stack.
    pub is_async: bool,
    /// It began before tracing did, and is not counted.
    pub partial: bool,
    /// Its times are estimates.
    pub muted: bool,
    /// Its exclusive time is an estimate, and holds whatever a slow muted callee took unseen.
    pub has_muted_callees: bool,
    pub detail: Option<Arc<Detail>>,
    /// On a root: the event or timer that set it off.
    pub trigger: Option<Arc<Trigger>>,
    /// It stands for the hidden code of the package that it is named for.
    pub is_library: bool,
    /// Whether the scheduler was watched while it ran.
    pub knows_cpu: bool,
    pub observed: Option<Box<Observed>>,
}

#[derive(Clone, Debug, Default)]
pub struct Trigger {
    pub name: String,
    /// As in `button#save`.
    pub element: Option<String>,
    /// The end-to-end test that was running.
    pub test: Option<String>,
}

impl Trigger {
    /// As in `click button#save`.
    pub fn with_element(&self) -> String {
        self.element.as_ref().map_or(self.name.clone(), |it| format!("{} {it}", self.name))
    }
}

#[derive(Clone, Debug)]
pub enum Detail {
    Operation(Operation),
    Syscall { detail: Option<String>, result: Option<i64>, is_on_disk: bool },
}

/// A request, a query or a message.
#[derive(Clone, Debug)]
pub struct Operation {
    pub protocol: Protocol,
    pub method: CompactString,
    pub target: CompactString,
    /// Known only to a traced client.
    pub origin: Option<String>,
    pub status: Option<u16>,
    pub trace_id: Option<u128>,
    /// The span that its `traceparent` names.
    pub span_id: Option<u64>,
    pub link: Option<Link>,
    /// The part of the call in which a traced server held the request.
    pub server: Option<Nanos>,
    /// When that part began, if the request is linked.
    pub server_start: Option<Time>,
    pub cached: bool,
    /// If its server's framework has told.
    pub route: Option<CompactString>,
    /// An export has none.
    pub reader: Option<Reader>,
}

/// The thread that read a served request.
#[derive(Clone, Copy, Debug)]
pub struct Reader {
    pub process: ProcessId,
    pub tid: u32,
    /// The id that the request had there, before any link.
    pub call: u64,
}

impl Operation {
    pub fn new(protocol: Protocol, method: &str, target: &str, origin: Option<String>) -> Self {
        let (status, trace_id, span_id, link, server, server_start, cached) = Default::default();
        Self {
            protocol,
            method: method.into(),
            target: target.into(),
            origin,
            status,
            trace_id,
            span_id,
            link,
            server,
            server_start,
            cached,
            route: None,
            reader: None,
        }
    }

    /// Whether the call is the server's view of a request from an untraced client.
    pub fn is_incoming(&self) -> bool {
        self.origin.is_none()
    }

    /// Its framework's, or else the shape of its path.
    pub fn route(&self) -> Cow<'_, str> {
        self.route.as_deref().map_or_else(|| route::of(&self.target), Cow::Borrowed)
    }

    /// As in `GET /owners/{id}`.
    pub fn method_and_route(&self) -> String {
        [&*self.method, " ", &self.route()].concat()
    }

    pub fn set_ids(&mut self, header: Option<TraceParent>) {
        (self.trace_id, self.span_id) = header.map(|ids| (ids.trace, ids.span)).unzip();
    }

    /// Whether ajaxtrace added its `traceparent`.
    pub fn has_minted_ids(&self) -> bool {
        self.trace_id
            .zip(self.span_id)
            .is_some_and(|(trace, span)| TraceParent { trace, span }.is_minted())
    }
}

impl Call {
    pub fn new(id: u64, function: FunctionKey, process: ProcessId, tid: u32, start: Time) -> Self {
        Self {
            id,
            parent: None,
            function,
            process,
            tid,
            start,
            inclusive: Nanos::ZERO,
            exclusive: Nanos::ZERO,
            wait: Nanos::ZERO,
            count: 1,
            end: End::Open,
            stage: Stage::Final,
            is_async: false,
            partial: false,
            muted: false,
            has_muted_callees: false,
            detail: None,
            trigger: None,
            is_library: false,
            knows_cpu: false,
            observed: None,
        }
    }

    pub fn observe(&mut self) -> &mut Observed {
        self.observed.get_or_insert_default()
    }

    pub fn samples(&self) -> Option<&ByStack> {
        Some(&self.observed.as_ref()?.samples).filter(|samples| !samples.is_empty())
    }

    pub fn exception(&self) -> Option<&Arc<Exception>> {
        self.observed.as_ref()?.exception.as_ref()
    }

    pub fn holder(&self) -> Option<&str> {
        self.observed.as_ref()?.holder.as_deref()
    }

    pub fn values(&self) -> &[serde_json::Value] {
        self.observed.as_ref().map_or(&[], |observed| &observed.values)
    }

    pub fn task(&self) -> Nanos {
        self.observed.as_ref().map_or(Nanos::ZERO, |observed| observed.task)
    }

    /// Whether it is a request that got a status of 500 or more, or failed without one.
    pub fn is_error(&self) -> bool {
        self.http().is_some_and(|http| http.status.map_or(self.end == End::Throw, |it| it >= 500))
    }

    pub fn context(&self) -> Option<&Context> {
        self.observed.as_ref()?.context.as_deref()
    }

    /// Both ends of a request may tell. The first is kept.
    pub fn add_context(&mut self, context: Context) {
        if self.http().is_some() && context != Context::default() {
            self.observe().context.get_or_insert_with(|| context.into());
        }
    }

    /// How many of the calls that it stands for threw.
    pub fn throws(&self) -> u64 {
        match self.muted {
            true => self.observed.as_ref().map_or(0, |observed| observed.threw),
            false => (self.end == End::Throw).into(),
        }
    }

    pub fn idle(&self) -> Idle {
        self.observed.as_ref().map(|observed| observed.idle).unwrap_or_default()
    }

    pub fn add_idle(&mut self, idle: Idle) {
        self.knows_cpu = true;
        if idle != Idle::default() {
            self.observe().idle = self.idle() + idle;
        }
    }

    /// The part of its inclusive time in which its thread ran it, or what it called.
    pub fn cpu(&self) -> Option<Nanos> {
        self.knows_cpu.then(|| self.inclusive - self.wait - self.idle().off_cpu)
    }

    pub fn parent_index(&self) -> Option<usize> {
        self.parent.map(|parent| parent as usize)
    }

    pub fn finish_time(&self) -> Time {
        self.start + self.inclusive
    }

    /// Whether totals should count it when they see this part.
    pub fn is_counted(&self) -> bool {
        self.stage == Stage::Final && !self.partial
    }

    pub fn operation(&self) -> Option<&Operation> {
        match self.detail.as_deref() {
            Some(Detail::Operation(operation)) => Some(operation),
            _ => None,
        }
    }

    pub fn operation_mut(&mut self) -> Option<&mut Operation> {
        match self.detail.as_mut().map(Arc::make_mut) {
            Some(Detail::Operation(operation)) => Some(operation),
            _ => None,
        }
    }

    /// Its operation, if that is a request.
    pub fn http(&self) -> Option<&Operation> {
        self.operation().filter(|operation| operation.protocol == Protocol::Http)
    }

    pub fn is_asset(&self) -> bool {
        self.http().is_some_and(|http| http.method == "GET" && route::is_asset(&http.target))
    }

    /// Its function's name, or for a request the method and the whole target.
    pub fn name<'a>(&self, catalog: &'a Catalog) -> Cow<'a, str> {
        match self.http() {
            Some(http) => format!("{} {}", http.method, http.target).into(),
            None => catalog[self.function].name.as_str().into(),
        }
    }

    /// What the probes added to this call's time, if they timed it.
    pub fn probe_cost(&self, catalog: &Catalog) -> ProbeCost {
        if let Some(own) = self.observed.as_ref().and_then(|observed| observed.probe_cost) {
            return own;
        }
        let kind = catalog[self.function].kind;
        let is_probed = matches!(kind, Kind::Js | Kind::Native | Kind::Script | Kind::Java);
        let process = catalog.processes.get(&self.process).filter(|_| is_probed && !self.muted);
        ProbeCost::halved(process.map_or(Nanos::ZERO, |process| process.probe_cost))
    }
}

/// A step of [`Flow::walk`], with the call's index.
pub enum Visit {
    Enter(usize),
    Leave(usize),
}

impl Flow {
    /// Whether it is a runtime's own upkeep, with none of the program's calls.
    pub fn is_upkeep(&self, catalog: &Catalog) -> bool {
        self.calls.iter().all(|call| match catalog[call.function].kind {
            // Such as a development server's, which only its own code handles.
            Kind::Message => catalog.role_of(call.process) == Role::Browser,
            Kind::Gc | Kind::Layout | Kind::Paint => true,
            _ => call.is_library,
        })
    }

    /// One press of a button is several events, and its user knows it as a click.
    pub fn trigger(&self) -> Option<&Trigger> {
        let mut triggers = self.calls.iter().filter_map(|call| call.trigger.as_deref());
        triggers.clone().find(|it| it.name == "click").or_else(|| triggers.next())
    }

    /// Whether it is a JVM's work that no request brought, and that made none.
    pub fn is_background(&self, catalog: &Catalog) -> bool {
        let is_own = |root: &Call| match catalog[root.function].kind {
            Kind::Java => root.trigger.is_some() || root.muted,
            Kind::Message => catalog.role_of(root.process) == Role::Java,
            _ => false,
        };
        self.calls.first().is_some_and(is_own)
            && self.calls.iter().all(|call| call.http().is_none())
    }

    fn parent_of(&self, call: &Call) -> Option<&Call> {
        call.parent_index().map(|parent| &self.calls[parent])
    }

    /// Whether its parent is a request, whose reply set it off.
    pub fn is_callback(&self, call: &Call) -> bool {
        self.parent_of(call).is_some_and(|request| {
            let is_sent = request.http().is_some_and(|http| !http.is_incoming());
            is_sent && call.is_async && call.process == request.process
        })
    }

    /// Whether its parent is a request, for which a server ran it.
    pub fn is_served(&self, call: &Call) -> bool {
        self.parent_of(call).is_some_and(|parent| parent.http().is_some())
            && !self.is_callback(call)
    }

    /// Whether a server ran it for the nearest request above it.
    pub fn is_within_served_request(&self, call: &Call) -> bool {
        let callers = std::iter::successors(Some(call), |call| self.parent_of(call));
        callers.take_while(|call| !self.is_callback(call)).any(|call| self.is_served(call))
    }

    /// The nearest function of the application above a call.
    pub fn caller_of(&self, call: &Call, catalog: &Catalog) -> Option<FunctionKey> {
        let callers = std::iter::successors(self.parent_of(call), |call| self.parent_of(call));
        let mut functions = callers.map(|caller| caller.function);
        functions.find(|&key| {
            !matches!(catalog[key].kind, Kind::Http | Kind::Native | Kind::Lib | Kind::Wait)
        })
    }

    /// Visits the calls depth first, siblings in the order of the list, without recursing.
    pub fn walk(&self, mut visit: impl FnMut(Visit)) {
        let count = self.calls.len();
        // The extra entry stands for the parent of the roots.
        let mut first_child = vec![None; count + 1];
        let mut next_sibling = vec![None; count];
        for (index, call) in self.calls.iter().enumerate().rev() {
            next_sibling[index] =
                first_child[call.parent_index().unwrap_or(count)].replace(index as u32);
        }
        let mut stack = vec![count];
        while let Some(&top) = stack.last() {
            if let Some(child) = first_child[top].map(|child| child as usize) {
                first_child[top] = next_sibling[child];
                visit(Visit::Enter(child));
                stack.push(child);
            } else if let Some(done) = stack.pop().filter(|&done| done != count) {
                visit(Visit::Leave(done));
            }
        }
    }

    /// Keeps the chosen calls. One whose parent goes moves up to the nearest that stays.
    pub fn retain(&mut self, keep: &[bool]) {
        let mut stand_in: Vec<Option<u32>> = Vec::with_capacity(keep.len());
        let mut kept = 0;
        self.calls.retain_mut(|call| {
            let is_kept = keep[stand_in.len()];
            call.parent = call.parent_index().and_then(|parent| stand_in[parent]);
            stand_in.push(if is_kept { Some(kept) } else { call.parent });
            kept += u32::from(is_kept);
            is_kept
        });
    }

    /// Marks the callers of every marked call.
    pub fn mark_callers(&self, marked: &mut [bool]) {
        for (index, call) in self.calls.iter().enumerate().rev() {
            if let Some(parent) = call.parent_index() {
                marked[parent] |= marked[index];
            }
        }
    }

    /// Marks everything beneath a marked call.
    pub fn mark_descendants(&self, marked: &mut [bool]) {
        for (index, call) in self.calls.iter().enumerate() {
            marked[index] |= call.parent_index().is_some_and(|parent| marked[parent]);
        }
    }
}
