//! Turns flows into batches of spans, and decides which trace each belongs to.
//!
//! A request with a `traceparent` is in that trace, with all beneath it. The callers of a flow's
//! first request join it there. A later request in another trace has a link to its caller.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{
    conventions,
    proto::{ExportRequest, Link, ResourceSpans, Scope, ScopeSpans, Span},
};
use crate::{
    catalog::Catalog,
    event::{Kind, ProcessId},
    flow::{Call, Flow, Http, Role},
    time::{Nanos, Time},
};

const BATCH_SPANS: usize = 1024;
/// How many calls are remembered at least, for the later parts of their flows.
const REMEMBERED: usize = 50_000;

pub struct Batch {
    pub request: ExportRequest,
    pub spans: u64,
}

#[derive(Clone, Copy)]
struct Identity {
    trace: u128,
    span: u64,
    /// For a linked request, the process that served it.
    server: Option<ProcessId>,
}

#[derive(Default)]
pub struct Spans {
    waiting: BTreeMap<ProcessId, Vec<Span>>,
    count: usize,
    /// By the calls' ids, in two generations.
    recent: FxHashMap<u64, Identity>,
    older: FxHashMap<u64, Identity>,
}

/// What a made-up id is for.
#[derive(Clone, Copy)]
enum Purpose {
    Call,
    Server,
    TraceOfFlow,
    TraceOfRequest,
}

/// SplitMix64, seeded by the trace's start: distinct within a trace, random between traces, and
/// the same each time that a recording is exported.
fn id(purpose: Purpose, number: u64, catalog: &Catalog) -> u64 {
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

/// The span that a request's `traceparent` names, if some other program reports that span.
fn foreign_parent(http: &Http) -> Option<u64> {
    http.span_id.filter(|_| http.is_incoming() || !http.has_minted_ids())
}

impl Spans {
    /// Hands over each batch that this fills.
    pub fn add<E>(
        &mut self,
        flow: &Flow,
        catalog: &Catalog,
        mut send: impl FnMut(Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        let identities = self.identify(flow, catalog);
        for (call, &own) in flow.calls.iter().zip(&identities) {
            if call.role != Role::Final {
                continue;
            }
            let caller = call.parent_index().map(|parent| match identities[parent] {
                Identity { trace, server: Some(_), .. } if flow.is_served(call) => {
                    (trace, id(Purpose::Server, flow.calls[parent].id, catalog))
                }
                Identity { trace, span, .. } => (trace, span),
            });
            let named = call.http().and_then(foreign_parent).map(|span| (own.trace, span));
            let (parent, link) = match caller {
                Some((trace, _)) if trace == own.trace => (caller, named),
                _ => (named, caller),
            };
            let mut span = conventions::call_span(call, catalog);
            span.links.extend(link.map(|(trace, span)| Link {
                trace_id: trace.to_be_bytes().into(),
                span_id: span.to_be_bytes().into(),
            }));
            let ids = (own.trace, own.span, parent.map(|(_, span)| span));
            self.push(call.process, span, ids, (call.start, call.inclusive), catalog);

            if let Some((http, server)) = call.http().zip(own.server) {
                let ids = (own.trace, id(Purpose::Server, call.id, catalog), Some(own.span));
                let held =
                    (http.server_start.unwrap_or(call.start), http.server.unwrap_or_default());
                self.push(server, conventions::server_span(http), ids, held, catalog);
            }
            if self.count >= BATCH_SPANS {
                self.take(catalog).map(&mut send).transpose()?;
            }
        }
        Ok(())
    }

    fn identify(&mut self, flow: &Flow, catalog: &Catalog) -> Vec<Identity> {
        let trace_of = |call: &Call| call.http()?.trace_id;
        let first_request = flow.calls.iter().find_map(trace_of).filter(|_| !flow.is_part);
        let of_flow = first_request.unwrap_or(new_trace(Purpose::TraceOfFlow, flow.id, catalog));
        let mut identities: Vec<Identity> = Vec::with_capacity(flow.calls.len());
        for call in &flow.calls {
            let known = self.recent.get(&call.id).or_else(|| self.older.get(&call.id)).copied();
            let parent = call.parent_index();
            // A main loop would put a day's requests into one trace, whose root never comes.
            let stands_alone = call.http().is_some()
                && parent.is_some_and(|parent| flow.calls[parent].role != Role::Final)
                && !flow.is_within_served_request(call);
            let trace = trace_of(call).unwrap_or_else(|| match parent {
                _ if stands_alone => new_trace(Purpose::TraceOfRequest, call.id, catalog),
                Some(parent) => identities[parent].trace,
                None => of_flow,
            });
            // The next host's span has the header's id for its parent.
            let minted = call.http().filter(|http| foreign_parent(http).is_none());
            let span = minted.and_then(|http| http.span_id);
            let span = span.unwrap_or_else(|| id(Purpose::Call, call.id, catalog));
            identities.push(known.unwrap_or(Identity { trace, span, server: None }));

            let is_linked = |&at: &usize| flow.calls[at].http().is_some_and(|it| it.link.is_some());
            if let Some(request) = parent.filter(is_linked).filter(|_| flow.is_served(call)) {
                identities[request].server = Some(call.process);
            }
        }
        for (call, &identity) in flow.calls.iter().zip(&identities) {
            if self.recent.len() >= REMEMBERED {
                self.older = std::mem::take(&mut self.recent);
            }
            if catalog[call.function].kind != Kind::Syscall {
                self.recent.insert(call.id, identity);
            }
        }
        identities
    }

    fn push(
        &mut self,
        process: ProcessId,
        span: Span,
        (trace, id, parent): (u128, u64, Option<u64>),
        (start, length): (Time, Nanos),
        catalog: &Catalog,
    ) {
        let start = start + Nanos(catalog.started_unix_ns);
        self.count += 1;
        self.waiting.entry(process).or_default().push(Span {
            trace_id: trace.to_be_bytes().into(),
            span_id: id.to_be_bytes().into(),
            parent_span_id: parent.map(|id| id.to_be_bytes().into()).unwrap_or_default(),
            start_time_unix_nano: start.0,
            end_time_unix_nano: (start + length).0,
            ..span
        });
    }

    /// What is waiting, however little.
    pub fn take(&mut self, catalog: &Catalog) -> Option<Batch> {
        let spans = std::mem::take(&mut self.count) as u64;
        let of_process = |(process, spans)| {
            let scope =
                Scope { name: "ajaxtrace".into(), version: env!("CARGO_PKG_VERSION").into() };
            let resource = conventions::resource(catalog.processes.get(&process));
            ResourceSpans { resource, scope_spans: vec![ScopeSpans { scope, spans }] }
        };
        let resource_spans =
            std::mem::take(&mut self.waiting).into_iter().map(of_process).collect();
        (spans > 0).then_some(Batch { request: ExportRequest { resource_spans }, spans })
    }
}
