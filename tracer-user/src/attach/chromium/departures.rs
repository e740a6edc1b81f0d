//! Gives ids to the requests that can be linked by them, since Chromium hides its sockets.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, mpsc::SyncSender},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tracer_common::protocol::note::OWN_HEADER;
use tracer_core::model::{SkipCode, context::TraceParent};

use super::{
    address::{is_loopback, same_origin, split},
    protocol::{Held, Incoming, header, text},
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

struct Waiting {
    held: Held,
    paused: Value,
    origin: String,
    /// Of the header for its ids, once it is known that it gets one.
    name: Option<&'static str>,
    since: Instant,
}

pub struct Departures {
    propagate: Vec<String>,
    listeners: Arc<Listeners>,
    inbox: SyncSender<Incoming>,
    reporter: Reporter,
    /// Whether a traced process listened at each origin, and when.
    known: HashMap<String, (bool, Instant)>,
    asked: HashSet<String>,
    waiting: Vec<Waiting>,
    /// The values of `HINTS`, once a request has shown them.
    hints: Vec<Value>,
}

impl Departures {
    pub fn new(
        propagate: Vec<String>,
        listeners: Arc<Listeners>,
        inbox: SyncSender<Incoming>,
        reporter: Reporter,
    ) -> Self {
        let (known, asked, waiting, hints) = Default::default();
        Self { propagate, listeners, inbox, reporter, known, asked, waiting, hints }
    }

    /// Nothing of it has been sent. Each redirect pauses anew, without what was added before.
    pub fn paused(&mut self, mut held: Held, mut paused: Value, requests: &mut Requests) {
        let Some((origin, _)) = split(text(&paused["request"]["url"])) else { return };
        let headers = &paused["request"]["headers"];
        if HINTS.iter().all(|hint| headers[hint].is_string()) {
            self.hints = HINTS.map(|hint| headers[hint].clone()).into();
        }
        if would_lose_its_origin(&paused, &origin) {
            held.change("url", paused["request"]["url"].clone());
            if origin.starts_with("https:") || is_loopback(&origin) {
                for (hint, value) in HINTS.iter().zip(&self.hints) {
                    paused["request"]["headers"][hint] = value.clone();
                }
                if keeps_its_bytes(&paused, requests) {
                    held.change("headers", listed_headers(&paused).collect());
                }
            }
        }
        let request = &paused["request"];
        // Without an id, no page will tell of it.
        if header(&request["headers"], "traceparent").is_some() || paused["networkId"].is_null() {
            return;
        }
        let name = match self.known.get(&origin) {
            _ if self.propagate.iter().any(|it| same_origin(it, &origin)) => Some("traceparent"),
            Some((true, _)) => Some(OWN_HEADER),
            Some((false, when)) if when.elapsed() < UNTRACED_FOR => return,
            _ => {
                self.ask(&origin);
                None
            }
        };
        self.waiting.push(Waiting { held, paused, origin, name, since: Instant::now() });
        self.release_due(requests);
    }

    fn ask(&mut self, origin: &str) {
        if self.asked.contains(origin) {
            return;
        }
        let (listeners, inbox, own) = (self.listeners.clone(), self.inbox.clone(), origin.into());
        let look = move |origin: String| {
            _ = inbox.send(Incoming::Looked { is_traced: listeners.has(&origin), origin })
        };
        if thread::Builder::new().spawn(move || look(own)).is_ok() {
            self.asked.insert(origin.to_owned());
        }
    }

    pub fn looked(&mut self, origin: String, is_traced: bool) {
        self.waiting.retain_mut(|it| {
            if it.origin == origin && is_traced {
                it.name.get_or_insert(OWN_HEADER);
            }
            it.origin != origin || it.name.is_some()
        });
        if self.known.len() >= MAX_ORIGINS {
            self.known.clear();
        }
        self.asked.remove(&origin);
        self.known.insert(origin, (is_traced, Instant::now()));
    }

    pub fn release_due(&mut self, requests: &mut Requests) {
        // Of a header that a script set, only the page's own word has all the bytes.
        let is_ready = |it: &Waiting| {
            let is_told = requests.has_ascii_headers(text(&it.paused["networkId"])).is_some();
            it.name.is_some() && (is_told || it.paused["resourceType"] != "XHR")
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
fn would_lose_its_origin(paused: &Value, destination: &str) -> bool {
    let origin = header(&paused["request"]["headers"], "origin");
    paused["redirectedRequestId"].is_string()
        && paused["resourceType"] != "Document"
        && origin.is_some_and(|origin| origin != "null" && origin != destination)
}

/// Whether its headers can be given back to Chromium, which drops bytes that are not UTF-8.
fn keeps_its_bytes(paused: &Value, requests: &Requests) -> bool {
    requests.has_ascii_headers(text(&paused["networkId"])) != Some(false)
        && listed_headers(paused).all(|header| text(&header["value"]).is_ascii())
}

fn listed_headers(paused: &Value) -> impl Iterator<Item = Value> {
    let headers = paused["request"]["headers"].as_object().into_iter().flatten();
    headers
        .filter(|(name, _)| !ADDED_LATER.contains(&&*name.to_lowercase()))
        .map(|(name, value)| json!({ "name": name, "value": value }))
}

fn identify(
    mut held: Held,
    paused: &Value,
    name: &str,
    requests: &mut Requests,
) -> Result<(), &'static str> {
    let (None, Ok(random)) =
        (header(&paused["request"]["headers"], name), crate::attach::lease::random())
    else {
        return Ok(());
    };
    if !keeps_its_bytes(paused, requests) {
        return Err("they have a header beyond ASCII, whose bytes Chromium changes if we add one");
    }
    let ids = TraceParent::mint(random);
    requests.identified(paused, Some(ids));
    let ours = json!({ "name": name, "value": ids.to_string() });
    held.change("headers", listed_headers(paused).chain([ours]).collect());
    Ok(())
}
