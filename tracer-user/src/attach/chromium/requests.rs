//! Follows requests through the protocol's events.

use std::collections::{HashMap, VecDeque};

use tracer_common::protocol::control::Message;
use tracer_core::model::{
    Protocol, SkipCode,
    context::TraceParent,
    event::{Action, Connected, End, Sent, Token, Trigger},
    url::MaskedTarget,
};
use tracer_decode::batch::token;

use super::{
    address::{plain, split},
    events::{Network, Paused, Response},
    loads::Loads,
    reports::{Report, Reporter},
};
use crate::clock;

const MAX_OPEN: usize = 50_000;
/// A request that no page has told of by then is the browser's own, or ours for a source map.
const UNANNOUNCED_NS: u64 = 60_000_000_000;
/// A busy page tells of a font or an image late. Its server's record waits this long for that.
const LATE_NS: u64 = 3_000_000_000;
/// After that, an early preflight is shown by itself.
const EARLY_NS: u64 = 250_000_000;

/// A call of `fetch`, `send` or `sendBeacon` that is running, as the page's `requests.js` tells it.
pub struct Caller {
    pub track: u32,
    pub token: u32,
    /// 0 for none.
    pub cause: u32,
    pub blocks: bool,
}

struct Attempt {
    token: Token,
    url: String,
    began: u64,
    /// The page's own.
    traceparent: Option<TraceParent>,
    is_cached: bool,
    is_connected: bool,
    /// Whether its headers have come, and say that nothing follows.
    is_whole: bool,
    is_head: bool,
    has_ascii_headers: bool,
}

#[derive(Default)]
struct Request {
    /// That told of it last.
    session: String,
    /// The latest, once a page has told of it.
    attempt: Option<Attempt>,
    /// The URL, time and ids of each attempt that we gave some. That may be ahead of the page's word.
    identified: Vec<(String, u64, Option<TraceParent>)>,
    /// When it last paused before being sent.
    paused: u64,
    has_used_network: bool,
    is_script: bool,
    /// Chromium's word for where the server is, such as `Loopback`.
    address_space: Option<String>,
}

/// The browser's process tells of a preflight, and may be ahead of the page with its request.
struct EarlyPreflight {
    id: String,
    session: String,
    since: u64,
    /// Each with its method.
    events: Vec<(String, Network)>,
}

pub struct Requests {
    /// By the protocol's id.
    open: HashMap<String, Request>,
    pub loads: Loads,
    /// Of each session, innermost last. `None` once it has made its request.
    callers: HashMap<String, Vec<Option<Caller>>>,
    /// By the id of the request that each is for.
    early_preflights: HashMap<String, EarlyPreflight>,
    /// Those that were given ids before a page had told of them, each with the time.
    unannounced: VecDeque<(String, u64)>,
    last_token: u32,
    reporter: Reporter,
}

fn time_of(event: &Network) -> u64 {
    event.timestamp.map_or(u64::MAX, |seconds| (seconds * 1e9) as u64).min(clock::now())
}

impl Requests {
    pub fn new(reporter: Reporter) -> Self {
        let (open, loads, callers, early_preflights, unannounced) = Default::default();
        Self { open, loads, callers, early_preflights, unannounced, last_token: 0, reporter }
    }

    fn emit(&self, time: u64, actions: impl IntoIterator<Item = Action>) {
        let actions = actions.into_iter().collect();
        self.reporter.send(Report::Network { track: 0, time, actions });
    }

    /// A document's agent has started, and calls its load by its first token.
    pub fn name_load(&self, frame: &str, track: u32) {
        if let Some(request) = self.loads.of_frame(frame) {
            self.emit(0, [Action::Alias(Box::new((token(track, 1), request)))]);
        }
    }

    pub fn tell_test(&self, name: String) {
        self.emit(0, [Action::Test(name.into())]);
    }

    fn entry(&mut self, id: &str) -> Option<&mut Request> {
        let has_room = self.open.len() < MAX_OPEN || self.open.contains_key(id);
        has_room.then(|| self.open.entry(id.to_owned()).or_default())
    }

    /// The session that asked for a script, if the request is for one.
    pub fn script_session(&self, id: &str) -> Option<&str> {
        self.open.get(id).filter(|it| it.is_script).map(|it| &*it.session)
    }

    /// `None` until a page has told of it.
    pub fn has_ascii_headers(&self, id: &str) -> Option<bool> {
        Some(self.open.get(id)?.attempt.as_ref()?.has_ascii_headers)
    }

    pub fn address_space(&self, id: &str) -> Option<&str> {
        self.open.get(id)?.address_space.as_deref()
    }

    /// A renderer tells of a request from within the call that makes it, and in order with the
    /// agent's messages. So one that comes between this and `returned` is that call's.
    pub fn calling(&mut self, session: &str, caller: Caller) {
        self.callers.entry(session.to_owned()).or_default().push(Some(caller));
    }

    pub fn returned(&mut self, session: &str) {
        self.callers.get_mut(session).and_then(Vec::pop);
    }

    /// What the network says of it may come before the page's word.
    pub fn paused(&mut self, id: &str) {
        if !id.is_empty()
            && let Some(request) = self.entry(id)
        {
            request.paused = clock::now();
        }
    }

    /// It is about to be sent with these ids.
    pub fn identified(&mut self, paused: &Paused, ids: Option<TraceParent>) {
        let (id, now) = (&*paused.network_id, clock::now());
        if let Some(request) = self.open.get_mut(id) {
            let url = plain(&paused.request.url);
            // Chromium asks for a font twice, the first time only of its cache.
            request.identified.retain(|it| it.0 != url || paused.redirected_request_id.is_some());
            request.identified.push((url, now, ids));
            self.unannounced.extend(request.attempt.is_none().then(|| (id.to_owned(), now)));
        }
    }

    /// Every request that can be linked, and was sent before this, has been reported.
    pub fn complete_until(&mut self, now: u64) -> u64 {
        while let Some((id, since)) = self.unannounced.front() {
            if now - since < LATE_NS && self.open.get(id).is_some_and(|it| it.attempt.is_none()) {
                return *since;
            }
            self.unannounced.pop_front();
        }
        now
    }

    /// Nothing more will be heard from a session, or from any.
    pub fn abandon(&mut self, session: Option<&str>, end: End) {
        let is_gone = |own: &str| session.is_none_or(|gone| gone == own);
        self.callers.retain(|own, _| !is_gone(own));
        let gone = self.open.iter().filter(|(_, request)| is_gone(&request.session));
        for id in gone.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.end(&id, clock::now(), end);
        }
    }

    pub fn expire(&mut self) {
        let is_late = |_: &String, it: &mut EarlyPreflight| clock::now() - it.since > EARLY_NS;
        let late: Vec<_> = self.early_preflights.extract_if(is_late).collect();
        late.into_iter().for_each(|(_, preflight)| self.catch_up(preflight));
        let now = clock::now();
        self.open.retain(|_, it| it.attempt.is_some() || now - it.paused < UNANNOUNCED_NS);
    }

    pub fn handle(&mut self, session: &str, method: &str, event: &Network) {
        let (id, initiator) = (&*event.request_id, &event.initiator);
        let owner = &*initiator.request_id;
        if initiator.r#type == "preflight" && self.token_of(owner).is_none() {
            let (id, session, since) = (id.to_owned(), session.to_owned(), clock::now());
            let early = EarlyPreflight { id, session, since, events: Vec::new() };
            self.early_preflights.entry(owner.to_owned()).or_insert(early);
        }
        if let Some(early) = self.early_preflights.values_mut().find(|it| it.id == id) {
            return early.events.push((method.to_owned(), event.clone()));
        }
        self.follow(session, method, event);
        if self.token_of(id).is_some()
            && let Some(preflight) = self.early_preflights.remove(id)
        {
            self.catch_up(preflight);
        }
    }

    fn catch_up(&mut self, EarlyPreflight { session, events, .. }: EarlyPreflight) {
        events.iter().for_each(|(method, event)| self.follow(&session, method, event));
    }

    fn follow(&mut self, session: &str, method: &str, event: &Network) {
        let id = &*event.request_id;
        if method == "Network.requestWillBeSent" {
            return self.will_be_sent(session, id, event);
        }
        let Some(request) = self.open.get_mut(id) else { return };
        match (method, &mut request.attempt) {
            ("Network.responseReceivedExtraInfo", _) => {
                request.has_used_network = true;
                request.address_space = event.address_space.clone()
            }
            ("Network.requestServedFromCache", Some(attempt)) => attempt.is_cached = true,
            ("Network.responseReceived", _) => {
                // A worker's script ends in the worker's session.
                session.clone_into(&mut request.session);
                self.answered(id, &event.response)
            }
            ("Network.loadingFinished", _) => self.end(id, time_of(event), End::Return),
            // Chromium cancels a `fetch` whose reply has no body.
            ("Network.loadingFailed", attempt) => {
                let is_whole = event.canceled && attempt.iter().any(|it| it.is_whole);
                self.end(id, time_of(event), if is_whole { End::Return } else { End::Throw })
            }
            _ => {}
        }
    }

    fn end(&mut self, id: &str, time: u64, end: End) {
        self.connected(id);
        if let Some(Attempt { token, .. }) = self.open.remove(id).and_then(|it| it.attempt) {
            self.emit(time, [Action::Completed { token, end }]);
        }
    }

    fn token_of(&self, id: &str) -> Option<Token> {
        Some(self.open.get(id)?.attempt.as_ref()?.token)
    }

    fn will_be_sent(&mut self, session: &str, id: &str, event: &Network) {
        let (request, kind, time) = (&event.request, &*event.r#type, time_of(event));
        let last = self.token_of(id);
        if last.is_some() && event.redirect_response.is_none() {
            return;
        }
        event.redirect_response.iter().for_each(|response| self.answered(id, response));
        let is_called = last.is_none() && ["Fetch", "XHR", "Ping"].contains(&kind);
        let callers = self.callers.get_mut(session).filter(|_| is_called);
        let caller = callers.and_then(|callers| callers.last_mut()?.take());
        let Some((origin, target)) = split(&request.url) else { return };

        self.last_token = self.last_token.wrapping_add(1);
        let own = caller.as_ref().map(|caller| token(caller.track, caller.token));
        let own = own.unwrap_or(token(0, self.last_token));
        let (loader, initiator) = (&*event.loader_id, &event.initiator);
        let cause = match (&caller, &*initiator.r#type) {
            (Some(caller), _) => (caller.cause != 0).then(|| token(caller.track, caller.cause)),
            _ if last.is_some() => last,
            (_, "preflight") => self.token_of(&initiator.request_id),
            (_, "parser") => self.loads.of_loader(loader),
            _ if !is_called && kind != "Document" => self.loads.of_frame(&event.frame_id),
            _ => None,
        };
        let Some(open) = self.entry(id) else {
            let reason = format!("{MAX_OPEN} were open at once");
            self.reporter.skip(SkipCode::Limit, "some of Chromium's requests", reason);
            return self.reporter.tell(Message::Lost { count: 1 });
        };
        let method = format!("{:.32}", request.method);
        let traceparent = request.headers.get("traceparent");
        session.clone_into(&mut open.session);
        (open.is_script, open.address_space) = (kind == "Script", None);
        open.attempt = Some(Attempt {
            token: own,
            url: format!("{origin}{target}"),
            began: time,
            traceparent: traceparent.as_deref().and_then(TraceParent::parse),
            is_cached: false,
            is_connected: false,
            is_whole: false,
            is_head: method == "HEAD",
            has_ascii_headers: request
                .headers
                .0
                .iter()
                .all(|it| it.name.is_ascii() && it.value.is_ascii()),
        });

        let mut actions = Vec::new();
        if kind == "Document" {
            self.loads.asked(loader, own);
            let trigger = Trigger { name: "navigation".into(), token: own };
            actions.push(Action::Triggered(Box::new(trigger)));
        }
        let (protocol, target) = (Protocol::Http, MaskedTarget::new(Protocol::Http, "", target));
        actions.push(Action::Sent(Box::new(Sent {
            token: own,
            cause,
            method,
            target,
            origin,
            protocol,
        })));
        actions.extend(caller.iter().filter(|it| it.blocks).map(|_| Action::Blocks(own)));
        actions.extend(last.map(|token| Action::Completed { token, end: End::Return }));
        let track = caller.map_or(0, |caller| caller.track);
        self.reporter.send(Report::Network { track, time, actions });
    }

    fn connected(&mut self, id: &str) {
        let Some(Request { attempt: Some(attempt), identified, .. }) = self.open.get_mut(id) else {
            return;
        };
        if std::mem::replace(&mut attempt.is_connected, true) {
            return;
        }
        let ours = identified.iter().position(|it| it.0 == attempt.url);
        let (time, traceparent) = match ours.map(|place| identified.remove(place)) {
            Some((_, time, ids)) => (time, ids),
            None => (attempt.began, attempt.traceparent),
        };
        let token = attempt.token;
        let connected = Connected { token, socket: None, traceparent, is_unsent: true };
        self.emit(time, [Action::Connected(Box::new(connected))]);
    }

    fn answered(&mut self, id: &str, response: &Response) {
        let Some(status) = response.status else { return };
        self.connected(id);
        let Some(Request { attempt: Some(attempt), has_used_network, is_script, .. }) =
            self.open.get_mut(id)
        else {
            return;
        };
        // A script that we supplied no longer says that it came from the cache.
        attempt.is_cached |= *is_script && !*has_used_network && response.remote_address.is_empty();
        attempt.is_whole = attempt.is_head
            || [204, 205, 304].contains(&status)
            || response.headers.get("content-length").is_some_and(|it| it == "0");
        // What a service worker fetches to answer with is a request of that worker's.
        let is_cached = attempt.is_cached
            || response.from_disk_cache
            || response.from_service_worker
            || response.from_prefetch_cache;
        let token = attempt.token;
        let action = match is_cached {
            true => Action::Cached { token, status },
            false => Action::Answered { token, status },
        };
        self.emit(clock::now(), [action]);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{
        super::{events, reports},
        *,
    };

    #[test]
    fn requests_beyond_the_cap_are_counted_and_named() {
        let (reporter, reports) = reports::channel();
        let mut requests = Requests::new(reporter);
        let (mut sent, mut lost, mut is_named) = (0, 0, false);
        for id in 0..MAX_OPEN + 2 {
            let request = json!({ "url": "http://host/", "method": "GET" });
            let event = json!({ "requestId": id.to_string(), "request": request });
            requests.handle("page", "Network.requestWillBeSent", &events::read(event));
            while let Ok(report) = reports.next() {
                match report {
                    Report::Network { .. } => sent += 1,
                    Report::Message(Message::Lost { count }) => lost += count,
                    Report::Message(Message::Skipped(_)) => is_named = true,
                    _ => {}
                }
            }
        }
        assert_eq!((sent, lost, is_named), (MAX_OPEN, 2, true));
    }
}
