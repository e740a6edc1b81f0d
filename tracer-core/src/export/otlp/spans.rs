//! Turns flows into batches of spans, and keeps each trace within what a backend takes.

use std::collections::BTreeMap;

use prost::Message;

use super::{
    conventions,
    fold::{Summary, fold},
    identities::{Identities, Identity, Purpose, id},
    proto::{ExportRequest, Link, ResourceSpans, Scope, ScopeSpans, Span},
};
use crate::model::{
    SkipCode, Skipped,
    catalog::Catalog,
    context::Context,
    event::ProcessId,
    flow::{Flow, Stage},
    recent::Recent,
    text::{count, counted},
    time::{Nanos, Time},
};

const BATCH_SPANS: usize = 1024;
/// Collectors refuse a request of over 4 MB between themselves, where they use gRPC.
const BATCH_BYTES: usize = 1 << 20;
/// A trace is folded to stay within this. Tempo takes 5 MB, which several hosts may have to share.
const TRACE_BYTES: usize = 1_500_000;
/// What cannot be folded, as when countless requests have one `traceparent`, stops here.
const MAX_TRACE_BYTES: usize = 4_000_000;

pub struct Batch {
    pub request: ExportRequest,
    pub spans: u64,
}

#[derive(Default)]
pub struct Spans {
    waiting: BTreeMap<ProcessId, Vec<Span>>,
    count: usize,
    bytes: usize,
    identities: Identities,
    /// The bytes so far, by trace.
    sizes: Recent<u128, usize>,
    /// Of all the traces.
    total: Summary,
}

/// Where a span lies.
struct Place<'a> {
    identity: &'a Identity,
    span: u64,
    parent: Option<u64>,
    is_parent_remote: bool,
    start: Time,
    length: Nanos,
}

impl Spans {
    /// Hands over each batch that this fills.
    pub fn add<E>(
        &mut self,
        flow: &Flow,
        catalog: &Catalog,
        send: impl FnMut(Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        let room_of =
            |trace| TRACE_BYTES.saturating_sub(self.sizes.get(&trace).copied().unwrap_or(0));
        let identities =
            self.identities.of(flow, catalog, |trace| room_of(trace) < TRACE_BYTES / 8);
        let Some(folded) = fold(flow, &identities, catalog, room_of) else {
            let sent = self.add_calls(flow, &identities, &[], catalog, send);
            let calls = flow.calls.iter().zip(identities);
            calls.for_each(|(call, identity)| self.identities.remember(call, identity, catalog));
            return sent;
        };
        for (call, &index) in flow.calls.iter().zip(&folded.stand_ins) {
            let mut identity = folded.identities[index].clone();
            // A server's span has its id from the call that stands for this one.
            identity.server.take_if(|_| folded.flow.calls[index].id != call.id);
            self.identities.remember(call, identity, catalog);
        }
        for Summary { folded, omitted } in &folded.summaries {
            self.total.folded = self.total.folded.saturating_add(*folded);
            self.total.omitted = self.total.omitted.saturating_add(*omitted);
        }
        self.add_calls(&folded.flow, &folded.identities, &folded.summaries, catalog, send)
    }

    fn add_calls<E>(
        &mut self,
        flow: &Flow,
        identities: &[Identity],
        summaries: &[Summary],
        catalog: &Catalog,
        mut send: impl FnMut(Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        for (index, (call, identity)) in flow.calls.iter().zip(identities).enumerate() {
            if call.stage != Stage::Final {
                continue;
            }
            let caller = call.parent_index().map(|parent| match identities[parent] {
                Identity { trace, server: Some(_), .. } if flow.is_served(call) => {
                    (trace, id(Purpose::Server, flow.calls[parent].id, catalog))
                }
                Identity { trace, span, .. } => (trace, span),
            });
            let named = identity.foreign_parent.map(|span| (identity.trace, span));
            let is_within_caller = caller.is_some_and(|(trace, _)| trace == identity.trace);
            let (parent, link) = if is_within_caller { (caller, named) } else { (named, caller) };
            let summary = summaries.get(index).copied().unwrap_or_default();
            let mut span = conventions::call_span(call, summary, catalog);
            span.links.extend(link.map(|(trace, span)| Link {
                trace_id: trace.to_be_bytes().into(),
                span_id: span.to_be_bytes().into(),
            }));
            let place = Place {
                identity,
                span: identity.span,
                parent: parent.map(|(_, span)| span),
                is_parent_remote: parent.is_some() && !is_within_caller,
                start: call.start,
                length: call.inclusive,
            };
            if !self.push(call.process, span, &place) {
                self.total.omitted = self.total.omitted.saturating_add(call.count);
            } else if let Some((http, server)) = call.http().zip(identity.server) {
                let place = Place {
                    span: id(Purpose::Server, call.id, catalog),
                    parent: Some(identity.span),
                    is_parent_remote: true,
                    start: http.server_start.unwrap_or(call.start),
                    length: http.server.unwrap_or_default().min(call.inclusive),
                    ..place
                };
                self.push(server, conventions::server_span(call, http, summary), &place);
            }
            if self.count >= BATCH_SPANS || self.bytes >= BATCH_BYTES {
                self.take(catalog).map(&mut send).transpose()?;
            }
        }
        Ok(())
    }

    /// Returns whether its trace had room for it.
    fn push(&mut self, process: ProcessId, span: Span, place: &Place) -> bool {
        let Identity { trace, context, origin, .. } = place.identity;
        let Context { flags, state, .. } = context.as_deref().cloned().unwrap_or_default();
        let remote = if place.is_parent_remote { Span::PARENT_IS_REMOTE } else { 0 };
        let start = place.start + *origin;
        let span = Span {
            trace_id: trace.to_be_bytes().into(),
            span_id: place.span.to_be_bytes().into(),
            parent_span_id: place.parent.map(|id| id.to_be_bytes().into()).unwrap_or_default(),
            trace_state: state,
            flags: u32::from(flags) | Span::KNOWS_PARENT | remote,
            start_time_unix_nano: start.0,
            end_time_unix_nano: (start + place.length).0,
            ..span
        };
        let (before, bytes) = (self.sizes.get(trace).copied().unwrap_or(0), span.encoded_len());
        let has_room = before < MAX_TRACE_BYTES;
        self.sizes.insert(*trace, before + if has_room { bytes } else { 0 });
        if has_room {
            (self.count, self.bytes) = (self.count + 1, self.bytes + bytes);
            self.waiting.entry(process).or_default().push(span);
        }
        has_room
    }

    /// What has no span of its own so far.
    pub fn folded(&self) -> Option<Skipped> {
        let Summary { folded, omitted } = self.total;
        let calls = folded.saturating_add(omitted);
        let reason = format!(
            "a trace would have been too large for a backend, so {} were summed by call path \
             (ajaxtrace.folded_calls) and {} only counted (ajaxtrace.omitted_calls); \
             trace less, or hide quick calls with -t",
            count(folded),
            count(omitted),
        );
        let name = format!("the spans of {}", counted(calls, "call", "calls"));
        (calls > 0).then_some(Skipped::new(SkipCode::Limit, name, reason))
    }

    /// What is waiting, however little.
    pub fn take(&mut self, catalog: &Catalog) -> Option<Batch> {
        let spans = std::mem::take(&mut self.count) as u64;
        self.bytes = 0;
        let of_process = |(process, spans)| {
            let scope =
                Scope { name: "ajaxtrace".into(), version: env!("CARGO_PKG_VERSION").into() };
            let resource = conventions::resource(process, catalog);
            ResourceSpans { resource, scope_spans: vec![ScopeSpans { scope, spans }] }
        };
        let resource_spans =
            std::mem::take(&mut self.waiting).into_iter().map(of_process).collect();
        (spans > 0).then_some(Batch { request: ExportRequest { resource_spans }, spans })
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::HashSet, sync::Arc};

    use super::*;
    use crate::model::Protocol;
    use crate::model::{
        flow::{Call, Detail, Operation},
        function::{Function, Kind},
    };

    /// The spans, by trace.
    fn export(
        flows: impl Iterator<Item = Flow>,
        catalog: &Catalog,
    ) -> (Spans, BTreeMap<Vec<u8>, Vec<Span>>) {
        let (mut spans, mut batches) = (Spans::default(), Vec::new());
        for flow in flows {
            let keep = |batch| {
                batches.push(batch);
                Ok::<_, ()>(())
            };
            spans.add(&flow, catalog, keep).unwrap();
        }
        batches.extend(spans.take(catalog));
        let resources = batches.into_iter().flat_map(|batch| batch.request.resource_spans);
        let mut traces = BTreeMap::<_, Vec<Span>>::new();
        for span in resources.flat_map(|it| it.scope_spans).flat_map(|it| it.spans) {
            traces.entry(span.trace_id.clone()).or_default().push(span);
        }
        (spans, traces)
    }

    fn bytes(spans: &[Span]) -> usize {
        spans.iter().map(Span::encoded_len).sum()
    }

    #[test]
    fn an_endless_flow_fills_no_trace_and_its_slow_calls_keep_coming() {
        let mut catalog = Catalog::default();
        let [quick, slow] = ["quick".repeat(200), "slow".into()]
            .map(|name| catalog.intern(Function::named(Kind::Js, name)));
        let part = |number: u64| {
            let call = |id, function| Call::new(id, function, ProcessId(1), 1, Time(id));
            let muted_callers = |call| Call { parent: Some(0), ..call };
            let mut calls = vec![Call { stage: Stage::Pending, ..call(0, quick) }];
            calls.extend((1..1000).map(|id| muted_callers(call(1000 * number + id, quick))));
            calls.push(Call {
                inclusive: Nanos(9),
                ..muted_callers(call(1000 * number + 1000, slow))
            });
            Flow { id: 1, is_part: true, calls }
        };
        let (spans, traces) = export((0..30).map(part), &catalog);
        assert!(traces.len() > 1 && traces.values().all(|spans| bytes(spans) < TRACE_BYTES));
        assert_eq!(traces.values().flatten().filter(|span| span.name == "slow").count(), 30);
        assert_eq!(spans.total.omitted, 0);
    }

    #[test]
    fn requests_that_share_a_header_have_ids_of_their_own_and_a_bound() {
        let mut catalog = Catalog::default();
        let function = catalog.intern_operation(Protocol::Http, "GET", "/");
        let (trace_id, span_id, origin) = (Some(7 << 64), Some(7), Some("http://a".into()));
        let http = Operation {
            trace_id,
            span_id,
            ..Operation::new(Protocol::Http, "GET", &"a".repeat(2000), origin)
        };
        let detail = Some(Arc::new(Detail::Operation(http)));
        let flow = |id| {
            let call = Call {
                detail: detail.clone(),
                ..Call::new(id, function, ProcessId(1), 1, Time(id))
            };
            Flow { id, is_part: false, calls: vec![call] }
        };
        let (spans, traces) = export((0..3000).map(flow), &catalog);
        let [trace] = &traces.into_values().collect::<Vec<_>>()[..] else {
            panic!("not one trace")
        };
        assert_eq!(
            trace.iter().map(|span| &span.span_id).collect::<HashSet<_>>().len(),
            trace.len()
        );
        assert!(bytes(trace) < 5_000_000);
        assert_eq!(trace.len() as u64 + spans.total.omitted, 3000);
    }
}
