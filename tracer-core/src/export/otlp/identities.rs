//! Decides which trace each call belongs to, and what its span's id is.
//!
//! A request with a `traceparent` is in that trace, with all beneath it. The callers of a flow's
//! first request join it there. A later request in another trace has a link to its caller.

use std::sync::Arc;

use crate::model::{
    catalog::Catalog,
    context::Context,
    event::ProcessId,
    flow::{Call, Flow, Stage},
    function::Kind,
    recent::Recent,
    time::Nanos,
};

#[derive(Clone)]
pub struct Identity {
    pub trace: u128,
    pub span: u64,
    /// The span that a request's `traceparent` names, if some other program reports that span.
    pub foreign_parent: Option<u64>,
    /// For a linked request, the process that served it.
    pub server: Option<ProcessId>,
    /// Its trace's flags and state, if they are not the default.
    pub context: Option<Arc<Context>>,
    /// The wall clock at time zero. Calls share their caller's, so that no step parts them.
    pub origin: Nanos,
    /// An earlier part of its flow has shown it, so spans may have it for their parent.
    pub is_promised: bool,
}

/// What a made-up id is for.
#[derive(Clone, Copy)]
pub enum Purpose {
    Call,
    Server,
    TraceOfFlow,
    TraceOfCall,
}

/// SplitMix64, seeded by the trace's start: distinct within a trace, random between traces, and
/// the same each time that a recording is exported.
pub fn id(purpose: Purpose, number: u64, catalog: &Catalog) -> u64 {
    let step = (number << 2 | purpose as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mix(mix(catalog.started_unix_ns).wrapping_add(step)).max(1)
}

fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

fn new_trace(purpose: Purpose, number: u64, catalog: &Catalog) -> u128 {
    let low = id(purpose, number, catalog);
    u128::from(mix(low)) << 64 | u128::from(low)
}

/// The ids in a request's `traceparent`.
type Header = (u128, u64);

fn header_of(call: &Call) -> Option<Header> {
    call.operation().and_then(|it| it.trace_id.zip(it.span_id))
}

#[derive(Default)]
pub struct Identities {
    /// By the calls' ids, for the later parts of their flows.
    calls: Recent<u64, Identity>,
    /// The headers of ours whose id a span has taken.
    taken: Recent<Header, ()>,
    /// Those that each process has been sent, and may pass on.
    received: Recent<(ProcessId, Header), ()>,
}

impl Identities {
    pub fn of(
        &mut self,
        flow: &Flow,
        catalog: &Catalog,
        is_full: impl Fn(u128) -> bool,
    ) -> Vec<Identity> {
        let mut sequel = None;
        let trace_of = |call: &Call| call.operation()?.trace_id;
        let first_request = flow.calls.iter().find(|it| trace_of(it).is_some() && !flow.is_part);
        let of_flow = first_request.and_then(trace_of);
        let of_flow = of_flow.unwrap_or(new_trace(Purpose::TraceOfFlow, flow.id, catalog));
        let mut identities: Vec<Identity> = Vec::with_capacity(flow.calls.len());
        // For each call, the nearest header at or above it.
        let mut headers: Vec<Option<Header>> = Vec::with_capacity(flow.calls.len());
        for call in &flow.calls {
            let parent = call.parent_index();
            let above = parent.and_then(|parent| headers[parent]);
            headers.push(header_of(call).or(above));
            let is_in_part = parent.is_some_and(|parent| flow.calls[parent].stage != Stage::Final);
            // A main loop would put a day's requests into one trace, whose root never comes.
            let is_in_loop = || is_in_part && !flow.is_within_served_request(call);
            let trace = trace_of(call).unwrap_or_else(|| match parent {
                _ if call.http().is_some() && is_in_loop() => {
                    new_trace(Purpose::TraceOfCall, call.id, catalog)
                }
                // Its other calls go on in a new trace whenever they have filled one.
                Some(parent) if is_in_part && is_full(identities[parent].trace) && is_in_loop() => {
                    *sequel.get_or_insert_with(|| new_trace(Purpose::TraceOfCall, call.id, catalog))
                }
                Some(parent) => identities[parent].trace,
                None => of_flow,
            });
            let caller = parent.map(|parent| &identities[parent]).filter(|it| it.trace == trace);
            let with_header =
                trace_of(call).map(|_| call).or(first_request.filter(|_| parent.is_none()));
            let context = with_header.and_then(Call::context).cloned().map(Arc::new);
            let context = context.or_else(|| caller?.context.clone());
            let origin = caller.filter(|_| !is_in_part).map(|caller| caller.origin);
            let origin = origin.unwrap_or_else(|| catalog.origin_at(call.start));
            identities.push(match self.calls.get(&call.id) {
                Some(known) => Identity { origin, is_promised: true, ..known.clone() },
                None => {
                    let (own, foreign_parent) = self.use_of_header(call, above);
                    let span = own.unwrap_or_else(|| id(Purpose::Call, call.id, catalog));
                    let (server, is_promised) = (None, false);
                    Identity { trace, span, foreign_parent, server, context, origin, is_promised }
                }
            });

            let is_linked = |&at: &usize| flow.calls[at].http().is_some_and(|it| it.link.is_some());
            if let Some(request) = parent.filter(is_linked).filter(|_| flow.is_served(call)) {
                identities[request].server = Some(call.process);
            }
        }
        identities
    }

    /// The id in a request's header: first if it is the request's own, second if another's.
    fn use_of_header(&mut self, call: &Call, above: Option<Header>) -> (Option<u64>, Option<u64>) {
        let Some((operation, header)) = call.operation().zip(header_of(call)) else {
            return (None, None);
        };
        if operation.is_incoming() {
            self.received.insert((call.process, header), ());
            return (None, Some(header.1));
        }
        if above == Some(header) {
            // A gateway has passed on what it got, and that span is above this one already.
            return (None, None);
        }
        let is_own = operation.has_minted_ids()
            && self.received.get(&(call.process, header)).is_none()
            && self.taken.get(&header).is_none();
        if !is_own {
            return (None, Some(header.1));
        }
        // The next host's span has the header's id for its parent.
        self.taken.insert(header, ());
        (Some(header.1), None)
    }

    /// A later part may have calls beneath this one.
    pub fn remember(&mut self, call: &Call, identity: Identity, catalog: &Catalog) {
        if catalog[call.function].kind != Kind::Syscall {
            self.calls.insert(call.id, identity);
        }
    }
}
