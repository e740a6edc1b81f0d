//! Gives ids to the requests that can be linked by them, since Chromium hides its sockets.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, mpsc::SyncSender},
    thread,
    time::{Duration, Instant},
};

use tracer_common::protocol::note::OWN_HEADER;
use tracer_core::model::{SkipCode, context::TraceParent};

use super::{
    address::{is_loopback, same_origin, split},
    events::{Header, Paused},
    protocol::{HeldRequest, Incoming},
    reports::Reporter,
    requests::Requests,
};
use crate::attach::listeners::Listeners;

/// Chromium shows these, and adds them by its own policies. Given back, they would escape those.
const ADDED_LATER: [&str; 2] = ["cookie", "referer"];
/// Every secure origin gets these, but a redirect that starts anew would not.
const HINTS: [&str; 3] = ["sec-ch-ua", "sec-ch-ua-mobile", "sec-ch-ua-platform"];
/// For the page's word of a request, and for a look-up of who listens at its origin.
const TIMEOUT: Duration = Duration::from_secs(1);
/// A launched program may begin to listen at any time.
const UNTRACED_FOR: Duration = Duration::from_millis(200);
const MAX_ORIGINS: usize = 1000;

/// Who answers at an origin.
#[derive(Clone, Copy, PartialEq)]
pub enum Heard {
    Traced,
    /// It is on this machine, and may pass requests on to a traced process.
    Proxy,
    Other,
}

impl Heard {
    /// A development server passes on only the calls of its own pages.
    fn reads_ids_of(self, paused: &Paused) -> bool {
        let Paused { request, resource_type: kind, .. } = paused;
        let is_own =
            || request.headers.get("referer").is_some_and(|it| same_origin(&it, &request.url));
        self == Self::Traced
            || (self == Self::Proxy && ["XHR", "Fetch"].contains(&&**kind) && is_own())
    }
}

struct Waiting {
    held: HeldRequest,
    paused: Paused,
    origin: String,
    /// Of the header for its ids, once it is known that it gets one.
    name: Option<&'static str>,
    since: Instant,
}

pub struct Propagator {
    propagate: Vec<String>,
    listeners: Arc<Listeners>,
    inbox: SyncSender<Incoming>,
    reporter: Reporter,
    /// Who listened at each origin, and when.
    known: HashMap<String, (Heard, Instant)>,
    resolving: HashSet<String>,
    waiting: Vec<Waiting>,
    /// The `HINTS`, once a request has shown them.
    hints: Vec<Header>,
}

impl Propagator {
    pub fn new(
        propagate: Vec<String>,
        listeners: Arc<Listeners>,
        inbox: SyncSender<Incoming>,
        reporter: Reporter,
    ) -> Self {
        let (known, resolving, waiting, hints) = Default::default();
        Self { propagate, listeners, inbox, reporter, known, resolving, waiting, hints }
    }

    /// Nothing of it has been sent. Each redirect pauses anew, without what was added before.
    pub fn paused(&mut self, mut held: HeldRequest, mut paused: Paused, requests: &mut Requests) {
        let Some((origin, _)) = split(&paused.request.url) else { return };
        let hints = paused.request.headers.0.iter().filter(|it| HINTS.contains(&&*it.name));
        if hints.clone().count() == HINTS.len() {
            self.hints = hints.cloned().collect();
        }
        if would_lose_its_origin(&paused, &origin) {
            held.change("url", &paused.request.url);
            if origin.starts_with("https:") || is_loopback(&origin) {
                let headers = &mut paused.request.headers.0;
                headers.retain(|own| self.hints.iter().all(|hint| hint.name != own.name));
                headers.extend(self.hints.iter().cloned());
                headers.sort_by(|one, other| one.name.cmp(&other.name));
                if keeps_its_bytes(&paused, requests) {
                    held.change("headers", paused.request.headers.without(&ADDED_LATER));
                }
            }
        }
        let request = &paused.request;
        // Without an id, no page will tell of it.
        if request.headers.get("traceparent").is_some() || paused.network_id.is_empty() {
            return;
        }
        let name = match self.known.get(&origin) {
            _ if self.propagate.iter().any(|it| same_origin(it, &origin)) => Some("traceparent"),
            Some((heard, _)) if heard.reads_ids_of(&paused) => Some(OWN_HEADER),
            Some((_, when)) if when.elapsed() < UNTRACED_FOR => return,
            _ => {
                self.resolve(&origin);
                None
            }
        };
        self.waiting.push(Waiting { held, paused, origin, name, since: Instant::now() });
        self.release_due(requests);
    }

    fn resolve(&mut self, origin: &str) {
        if self.resolving.contains(origin) {
            return;
        }
        let (listeners, inbox, own) = (self.listeners.clone(), self.inbox.clone(), origin.into());
        let look = move |origin: String| {
            let heard = match listeners.has(&origin) {
                true => Heard::Traced,
                false if is_loopback(&origin) && listeners.may_be_behind(&origin) => Heard::Proxy,
                false => Heard::Other,
            };
            _ = inbox.send(Incoming::Resolved { heard, origin })
        };
        if thread::Builder::new().spawn(move || look(own)).is_ok() {
            self.resolving.insert(origin.to_owned());
        }
    }

    pub fn resolved(&mut self, origin: String, heard: Heard) {
        self.waiting.retain_mut(|it| {
            if it.origin == origin && heard.reads_ids_of(&it.paused) {
                it.name.get_or_insert(OWN_HEADER);
            }
            it.origin != origin || it.name.is_some()
        });
        if self.known.len() >= MAX_ORIGINS {
            self.known.clear();
        }
        self.resolving.remove(&origin);
        self.known.insert(origin, (heard, Instant::now()));
    }

    pub fn release_due(&mut self, requests: &mut Requests) {
        // Of a header that a script set, only the page's own word has all the bytes.
        let is_ready = |it: &Waiting| {
            let is_told = requests.has_ascii_headers(&it.paused.network_id).is_some();
            it.name.is_some() && (is_told || it.paused.resource_type != "XHR")
        };
        let is_due = |it: &mut Waiting| is_ready(it) || it.since.elapsed() > TIMEOUT;
        let due: Vec<_> =
            self.waiting.extract_if(.., is_due).map(|it| (is_ready(&it), it)).collect();
        for (is_ready, Waiting { held, paused, origin, name, .. }) in due {
            let identified = match name.filter(|_| is_ready) {
                Some(name) => identify(held, &paused, name, requests),
                None => Err("they could not be given ids within a second, and were sent without"),
            };
            if let Err(reason) = identified {
                self.reporter.skip(
                    SkipCode::Unsupported,
                    format!("the links of some requests to {origin}"),
                    reason,
                );
            }
        }
    }
}

/// While Chromium intercepts, it follows a redirect to another origin with no `Origin` or a null
/// one, which fails CORS. Given a URL it starts anew instead, as it does when nobody intercepts.
fn would_lose_its_origin(paused: &Paused, destination: &str) -> bool {
    let origin = paused.request.headers.get("origin");
    paused.redirected_request_id.is_some()
        && paused.resource_type != "Document"
        && origin.is_some_and(|origin| origin != "null" && origin != destination)
}

/// Whether its headers can be given back to Chromium, which drops bytes that are not UTF-8.
fn keeps_its_bytes(paused: &Paused, requests: &Requests) -> bool {
    requests.has_ascii_headers(&paused.network_id) != Some(false)
        && paused.request.headers.without(&ADDED_LATER).iter().all(|header| header.value.is_ascii())
}

fn identify(
    mut held: HeldRequest,
    paused: &Paused,
    name: &str,
    requests: &mut Requests,
) -> Result<(), &'static str> {
    let (None, Ok(random)) = (paused.request.headers.get(name), crate::attach::lease::random())
    else {
        return Ok(());
    };
    if !keeps_its_bytes(paused, requests) {
        return Err("they have a header beyond ASCII, whose bytes Chromium changes if we add one");
    }
    let ids = TraceParent::mint(random);
    requests.identified(paused, Some(ids));
    let mut headers = paused.request.headers.without(&ADDED_LATER);
    headers.push(Header { name: name.into(), value: ids.to_string() });
    held.change("headers", headers);
    Ok(())
}
