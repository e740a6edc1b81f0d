//! Follows requests through the protocol's events. Chromium hides sockets, so `traceparent` links.

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use serde_json::{Value, json};
use tracer_core::{
    event::{Action, Connected, End, Sent, Token, TraceParent, Trigger},
    url,
};
use tungstenite::http::Uri;

use super::{Report, protocol::text};
use crate::{
    kernel,
    runtime::{
        batches::token,
        rewritten::{Listeners, attempt_token},
    },
};

const MAX_OPEN: usize = 50_000;

#[derive(Default)]
struct Request {
    /// Of the latest attempt, once a page has told of it.
    token: Option<Token>,
    /// When each attempt was let go, with its ids. The browser's process tells of that, and may be ahead.
    released: Vec<(u64, Option<TraceParent>)>,
    is_cached: bool,
}

pub struct Requests {
    /// By the protocol's id.
    open: HashMap<String, Request>,
    /// The request that each loader's document came by.
    documents: HashMap<String, Token>,
    last_token: u32,
    propagate: Vec<String>,
    listeners: Arc<Listeners>,
    pub reports: Vec<Report>,
}

/// The origin and the target.
pub fn split(url: &str) -> Option<(String, &str)> {
    let (scheme, rest) = url.split_once("://").filter(|(scheme, _)| scheme.starts_with("http"))?;
    let (authority, target) = rest.split_at(rest.find('/')?);
    Some((format!("{scheme}://{}", authority.rsplit('@').next()?), target))
}

fn same_origin(one: &str, other: &str) -> bool {
    let parts = |origin: &str| {
        let uri: Uri = origin.parse().ok()?;
        let is_secure = uri.scheme_str()? == "https";
        Some((
            is_secure,
            uri.host()?.to_lowercase(),
            uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 }),
        ))
    };
    parts(one) == parts(other)
}

/// The span's id repeats the start of the trace's, which marks the header as ours.
fn mint() -> Result<String> {
    let mut ids = [0; 16];
    rustix::rand::getrandom(&mut ids, rustix::rand::GetRandomFlags::empty())?;
    let hex = data_encoding::HEXLOWER.encode(&ids);
    Ok(format!("00-{hex}-{}-01", &hex[..16]))
}

/// As the page's `requests.js` writes it.
fn token_in(fragment: &str) -> Option<Token> {
    let (track, id) = fragment.strip_prefix("#ajaxtrace-")?.split_once('-')?;
    Some(attempt_token(track.parse().ok()?, id.parse().ok()?))
}

fn time_of(event: &Value) -> u64 {
    event["timestamp"]
        .as_f64()
        .map_or(u64::MAX, |seconds| (seconds * 1e9) as u64)
        .min(kernel::now())
}

impl Requests {
    pub fn new(propagate: Vec<String>, listeners: Arc<Listeners>) -> Self {
        let (open, documents, reports) = Default::default();
        Self { open, documents, last_token: 0, propagate, listeners, reports }
    }

    fn emit(&mut self, time: u64, actions: impl IntoIterator<Item = Action>) {
        self.reports.push(Report::Network { time, actions: actions.into_iter().collect() });
    }

    /// Nothing of it has been sent. Returns its new headers, if they change.
    pub fn paused(&mut self, paused: &Value) -> Option<Value> {
        let (origin, _) = split(text(&paused["request"]["url"]))?;
        let headers = paused["request"]["headers"].as_object()?;
        let own = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("traceparent"));
        let is_wanted = || {
            self.propagate.iter().any(|it| same_origin(it, &origin)) || self.listeners.has(&origin)
        };
        let minted = (own.is_none() && is_wanted()).then(mint).and_then(Result::ok);
        let ids =
            own.map(|(_, value)| text(value)).or(minted.as_deref()).and_then(TraceParent::parse);
        if let Some(id) = paused["networkId"].as_str().filter(|_| self.open.len() < MAX_OPEN) {
            self.open.entry(id.to_owned()).or_default().released.push((kernel::now(), ids));
        }
        let headers = headers.iter().map(|(name, value)| json!({ "name": name, "value": value }));
        Some(headers.chain([json!({ "name": "traceparent", "value": minted? })]).collect())
    }

    pub fn hear(&mut self, method: &str, event: &Value) {
        let id = text(&event["requestId"]);
        match method {
            "Network.requestWillBeSent" => self.will_be_sent(id, event),
            "Network.requestServedFromCache" => {
                self.open.get_mut(id).into_iter().for_each(|it| it.is_cached = true)
            }
            "Network.responseReceived" => self.answered(id, &event["response"]),
            "Network.loadingFinished" | "Network.loadingFailed" => {
                self.connected(id);
                let end = if event["errorText"].is_null() { End::Return } else { End::Throw };
                if let Some(token) = self.open.remove(id).and_then(|request| request.token) {
                    self.emit(time_of(event), [Action::Completed { token, end }]);
                }
            }
            _ => {}
        }
    }

    fn will_be_sent(&mut self, id: &str, event: &Value) {
        let request = &event["request"];
        let Some((origin, target)) =
            split(text(&request["url"])).filter(|_| self.open.len() < MAX_OPEN)
        else {
            return;
        };
        let last = self.open.get(id).and_then(|request| request.token);
        let is_redirect = event["redirectResponse"].is_object();
        if last.is_some() && !is_redirect {
            return;
        }
        self.answered(id, &event["redirectResponse"]);
        if let Some(own) = token_in(text(&request["urlFragment"])).filter(|_| last.is_none()) {
            self.open.entry(id.to_owned()).or_default().token = Some(own);
            return;
        }

        self.last_token = self.last_token.wrapping_add(1);
        let (token, loader) = (token(0, self.last_token), text(&event["loaderId"]));
        self.open.entry(id.to_owned()).or_default().token = Some(token);
        let is_parsers = event["initiator"]["type"] == "parser";
        let cause = last.or(self.documents.get(loader).copied().filter(|_| is_parsers));
        let is_document = event["type"] == "Document";
        if is_document {
            self.documents.retain(|_, old| token.0.wrapping_sub(old.0) < MAX_OPEN as u64);
            self.documents.insert(loader.to_owned(), token);
        }
        let trigger = is_document
            .then(|| Action::Triggered(Box::new(Trigger { name: "navigation".into(), token })));
        let (method, target) = (text(&request["method"]).to_owned(), url::for_storage(target));
        let sent = Action::Sent(Box::new(Sent { token, cause, method, target, origin }));
        let completed = last.map(|token| Action::Completed { token, end: End::Return });
        self.emit(time_of(event), trigger.into_iter().chain([sent]).chain(completed));
    }

    fn connected(&mut self, id: &str) {
        let Some(Request { token: Some(token), released, .. }) = self.open.get_mut(id) else {
            return;
        };
        if !released.is_empty() {
            let (token, (time, traceparent)) = (*token, released.remove(0));
            self.emit(
                time,
                [Action::Connected(Box::new(Connected {
                    token,
                    socket: None,
                    traceparent,
                    is_unsent: true,
                }))],
            );
        }
    }

    fn answered(&mut self, id: &str, response: &Value) {
        let Some(status) = response["status"].as_u64().map(|status| status as u16) else { return };
        self.connected(id);
        let Some(&Request { token: Some(token), is_cached, .. }) = self.open.get(id) else {
            return;
        };
        let is_cached = is_cached || response["fromDiskCache"] == true;
        self.emit(
            kernel::now(),
            [if is_cached {
                Action::Cached { token, status }
            } else {
                Action::Answered { token, status }
            }],
        );
    }
}
