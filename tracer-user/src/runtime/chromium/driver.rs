//! The thread that talks to Chromium: it sets each new page up, and answers its paused requests.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::mpsc::{Receiver, Sender, TryRecvError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tracer_core::time::Nanos;
use tungstenite::http::Uri;

use super::{
    Command, Report,
    protocol::{BROWSER, Protocol, bytes, text},
    requests::{Requests, split},
    responses::Responses,
};
use crate::{js::Place, kernel};

const RENEWAL_INTERVAL: Duration = Duration::from_millis(500);
const PATIENCE_TO_START: Duration = Duration::from_secs(10);
const PATIENCE_TO_STOP: Duration = Duration::from_secs(1);
/// What describes the body that the server sent, and not ours.
const STALE_HEADERS: [&str; 5] =
    ["content-length", "content-encoding", "cache-control", "etag", "last-modified"];

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum PageMessage {
    Hello { track: u32, is_coarse: bool, probe_cost_ns: Nanos },
    Integrity { hashes: String },
    Objects { changes: Vec<(u32, u64, u64)> },
    Skipped { name: String, reason: String },
}

/// The globals that the agent and we talk through, and the script that starts it.
pub struct Agent {
    pub binding: String,
    pub renewal: String,
    pub script: String,
}

pub struct Driver {
    pub protocol: Protocol,
    pub agent: Agent,
    pub requests: Requests,
    pub responses: Responses,
    pub reports: Sender<Report>,
    /// The sessions of tabs.
    pub pages: Vec<String>,
    /// The track of each session's contexts.
    pub contexts: HashMap<(String, u64), u32>,
}

impl Driver {
    /// It ends when the browser does, or when it is told to.
    pub fn run(mut self, commands: &Receiver<Command>) -> Result<()> {
        let patterns = json!([{ "urlPattern": "http*" }]);
        self.protocol.call(BROWSER, "Fetch.enable", json!({ "patterns": patterns }))?;
        self.follow_children(BROWSER);
        // Its reply comes after word of every page that is open.
        let barrier = self.protocol.send(BROWSER, "Browser.getVersion", json!({}));
        self.await_replies(vec![barrier], PATIENCE_TO_START)?;
        // A page that navigates before it has taken its set-up loses that.
        let settle = |page: &String| self.protocol.send(page, "Runtime.getIsolateId", json!({}));
        let settled = self.pages.iter().map(settle).collect();
        if !self.await_replies(settled, PATIENCE_TO_START)? {
            let reason =
                "it is busy or has a dialog open, and may be traced only after its next load"
                    .into();
            self.reports.send(Report::Skipped { name: "a page".into(), reason })?;
        }
        self.reports.send(Report::Ready)?;
        let mut renewed = Instant::now();
        loop {
            match commands.try_recv() {
                Ok(Command::Show(url)) => self.in_pages("Page.navigate", &json!({ "url": url })),
                Ok(Command::Reload) => self.in_pages("Page.reload", &json!({})),
                Err(TryRecvError::Empty) => {}
                Err(TryRecvError::Disconnected) => return self.stop(),
            }
            if renewed.elapsed() > RENEWAL_INTERVAL {
                renewed = Instant::now();
                self.renew(true);
            }
            self.step()?;
        }
    }

    /// Handles one message. Returns its id if it is a reply.
    fn step(&mut self) -> Result<Option<u64>> {
        let message = self.protocol.next()?.unwrap_or_default();
        self.hear(text(&message["sessionId"]), text(&message["method"]), &message["params"])?;
        if message["method"] == "Runtime.exceptionThrown"
            || message["error"].is_object()
            || message["result"]["exceptionDetails"].is_object()
        {
            log::debug!("Chromium says {message}");
        }
        if message["result"]["result"]["value"] == "lapsed" {
            let reason =
                "ajaxtrace was stopped for so long that the page gave it up; reload it".into();
            self.reports
                .send(Report::Skipped { name: "the rest of a page's calls".into(), reason })?;
        }
        let reports = self.requests.reports.drain(..).chain(self.responses.reports.drain(..));
        reports
            .chain([Report::CaughtUp(kernel::now())])
            .try_for_each(|report| self.reports.send(report))?;
        Ok(message["id"].as_u64())
    }

    /// Returns whether they all came.
    fn await_replies(&mut self, mut awaited: Vec<u64>, patience: Duration) -> Result<bool> {
        let began = Instant::now();
        while !awaited.is_empty() && began.elapsed() < patience {
            let replied = self.step()?;
            awaited.retain(|&id| Some(id) != replied);
        }
        Ok(awaited.is_empty())
    }

    fn stop(&mut self) -> Result<()> {
        let stopped = self.renew(false);
        if !self.await_replies(stopped, PATIENCE_TO_STOP)? {
            let reason = "it was too busy to send them".into();
            self.reports
                .send(Report::Skipped { name: "the last calls of a page".into(), reason })?;
        }
        Ok(())
    }

    /// Returns the ids of the replies.
    fn renew(&mut self, goes_on: bool) -> Vec<u64> {
        let expression = format!("{}({goes_on}) === {goes_on} || 'lapsed'", self.agent.renewal);
        let renew = |(session, context): &(String, u64)| {
            self.protocol.send(
                session,
                "Runtime.evaluate",
                json!({ "expression": expression, "contextId": context }),
            )
        };
        self.contexts.keys().map(renew).collect()
    }

    fn in_pages(&mut self, method: &str, params: &Value) {
        self.pages.iter().for_each(|page| _ = self.protocol.send(page, method, params.clone()));
    }

    fn follow_children(&mut self, session: &str) {
        let params = json!({ "autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true });
        self.protocol.send(session, "Target.setAutoAttach", params);
    }

    fn set_up(&mut self, session: &str, target: &Value) {
        let (kind, url) = (text(&target["type"]), text(&target["url"]));
        let is_worker = kind.ends_with("worker");
        if (is_worker || ["page", "iframe"].contains(&kind))
            && !url.starts_with("chrome-extension:")
        {
            self.pages.extend((kind == "page").then(|| session.to_owned()));
            self.follow_children(session);
            let mut send = |method, params| self.protocol.send(session, method, params);
            send("Runtime.enable", json!({}));
            send("Runtime.addBinding", json!({ "name": self.agent.binding }));
            send(
                "Network.enable",
                json!({ "maxTotalBufferSize": 0, "maxResourceBufferSize": 0, "maxPostDataSize": 1 }),
            );
            if is_worker {
                send("Runtime.evaluate", json!({ "expression": self.agent.script }));
            } else {
                send("Page.enable", json!({}));
                send(
                    "Page.addScriptToEvaluateOnNewDocument",
                    json!({ "source": self.agent.script }),
                );
                // This empties the memory cache, whose scripts would never come past us.
                for is_disabled in [true, false] {
                    send("Network.setCacheDisabled", json!({ "cacheDisabled": is_disabled }));
                }
            }
        }
        self.protocol.send(session, "Runtime.runIfWaitingForDebugger", json!({}));
    }

    fn forget(&mut self, session: &str, context: Option<u64>) -> Result<()> {
        let is_gone = |key: &(String, u64), _: &mut u32| {
            key.0 == session && context.is_none_or(|id| id == key.1)
        };
        Ok(self
            .contexts
            .extract_if(is_gone)
            .try_for_each(|(_, track)| self.reports.send(Report::Gone(track)))?)
    }

    fn hear(&mut self, session: &str, method: &str, event: &Value) -> Result<()> {
        match method {
            "Target.attachedToTarget" => {
                self.set_up(text(&event["sessionId"]), &event["targetInfo"])
            }
            "Target.detachedFromTarget" => {
                self.pages.retain(|page| *page != event["sessionId"]);
                self.forget(text(&event["sessionId"]), None)?;
            }
            "Runtime.executionContextsCleared" => self.forget(session, None)?,
            "Runtime.executionContextDestroyed" => {
                self.forget(session, event["executionContextId"].as_u64())?
            }
            "Runtime.bindingCalled" => self.hear_page(session, event)?,
            "Fetch.requestPaused" => self.release(event),
            _ => self.requests.hear(method, event),
        }
        Ok(())
    }

    fn hear_page(&mut self, session: &str, event: &Value) -> Result<()> {
        let payload = text(&event["payload"]);
        let report =
            match (data_encoding::BASE64.decode(payload.as_bytes()), serde_json::from_str(payload))
            {
                (Ok(batch), _) => Report::Batch(batch),
                (_, Ok(PageMessage::Hello { track, is_coarse, probe_cost_ns })) => {
                    let context = event["executionContextId"].as_u64().unwrap_or_default();
                    self.contexts.insert((session.to_owned(), context), track);
                    Report::Clock { is_coarse, probe_cost: probe_cost_ns }
                }
                (_, Ok(PageMessage::Objects { changes })) => Report::Objects(changes),
                (_, Ok(PageMessage::Skipped { name, reason })) => Report::Skipped { name, reason },
                (_, Ok(PageMessage::Integrity { hashes })) => {
                    self.responses.note_hashes(&hashes);
                    return Ok(());
                }
                _ => return Ok(()),
            };
        Ok(self.reports.send(report)?)
    }

    /// A request pauses before it is sent and, if it may be for code, again at its reply.
    fn release(&mut self, paused: &Value) {
        let mut params = json!({ "requestId": paused["requestId"] });
        if paused["responseStatusCode"].is_null() && paused["responseErrorReason"].is_null() {
            params["interceptResponse"] =
                ["Document", "Script", "Other"].contains(&text(&paused["resourceType"])).into();
            self.requests
                .paused(paused)
                .into_iter()
                .for_each(|headers| params["headers"] = headers);
        } else if let Some(body) = self.rewritten(paused) {
            let headers = paused["responseHeaders"].as_array().into_iter().flatten();
            let kept = headers
                .filter(|header| !STALE_HEADERS.contains(&&*text(&header["name"]).to_lowercase()));
            // Its ids would be wrong in any other trace.
            params["responseHeaders"] = kept
                .cloned()
                .chain([json!({ "name": "Cache-Control", "value": "no-store" })])
                .collect();
            params["responseCode"] = paused["responseStatusCode"].clone();
            params["body"] = data_encoding::BASE64.encode(body.as_bytes()).into();
            self.protocol.send(BROWSER, "Fetch.fulfillRequest", params);
            return;
        }
        self.protocol.send(BROWSER, "Fetch.continueRequest", params);
    }

    fn rewritten(&mut self, paused: &Value) -> Option<String> {
        let headers = paused["responseHeaders"].as_array()?;
        let header = |name: &str| {
            let named =
                headers.iter().filter(|header| text(&header["name"]).eq_ignore_ascii_case(name));
            named.map(|header| text(&header["value"])).collect::<Vec<_>>().join(" ")
        };
        let (url, kind, media) = (
            text(&paused["request"]["url"]),
            text(&paused["resourceType"]),
            header("content-type"),
        );
        let is_page = kind == "Document" && media.contains("text/html");
        let is_script = kind == "Script" || (kind == "Other" && media.contains("javascript"));
        let is_redirect =
            paused["responseStatusCode"].as_u64().is_some_and(|status| status / 100 == 3);
        if is_redirect || !(is_page || (is_script && self.responses.selects(url))) {
            return None;
        }
        let body = self.protocol.call(
            BROWSER,
            "Fetch.getResponseBody",
            json!({ "requestId": paused["requestId"] }),
        );
        let body = match body
            .and_then(|body| String::from_utf8(bytes(&body, "body")?).context("it is not in UTF-8"))
        {
            Ok(body) => body,
            Err(error) => {
                self.responses.skip(url, &error.to_string());
                return None;
            }
        };
        let (protocol, page) = (&mut self.protocol, self.pages.last().cloned().unwrap_or_default());
        let mut fetch = |map: &str| {
            ensure!(
                split(map).map(|it| it.0) == split(url).map(|it| it.0),
                "it is at another origin"
            );
            load(protocol, &page, map)
        };
        if !is_page {
            return self.responses.script(url, &body, Place::default(), &mut fetch);
        }
        for hashes in [&header("content-security-policy"), &header("link"), &body] {
            self.responses.note_hashes(hashes);
        }
        let page = self.responses.document(url, &body, &mut fetch)?;
        self.keep_local_access(url);
        Some(page)
    }

    /// A document that we supply counts as public, and would lose its way to other local servers.
    fn keep_local_access(&mut self, url: &str) -> Option<()> {
        let (origin, _) = split(url)?;
        let host = origin.parse::<Uri>().ok()?.host()?.trim_matches(['[', ']']).to_owned();
        let permissions: &[&str] = match host.parse() {
            Ok(IpAddr::V4(address)) if address.is_private() => &["local-network"],
            Ok(address) if address.is_loopback() => &["local-network", "loopback-network"],
            Err(_) if host.rsplit('.').next() == Some("localhost") => {
                &["local-network", "loopback-network"]
            }
            _ => &[],
        };
        for name in permissions {
            let params =
                json!({ "permission": { "name": name }, "setting": "granted", "origin": origin });
            self.protocol.send(BROWSER, "Browser.setPermission", params);
        }
        Some(())
    }
}

/// As the developer tools load a source map.
fn load(protocol: &mut Protocol, page: &str, url: &str) -> Result<Vec<u8>> {
    let frame =
        protocol.call(page, "Target.getTargetInfo", json!({}))?["targetInfo"]["targetId"].take();
    let options = json!({ "disableCache": false, "includeCredentials": true });
    let loaded = protocol.call(
        page,
        "Network.loadNetworkResource",
        json!({ "frameId": frame, "url": url, "options": options }),
    )?;
    let stream = json!({ "handle": loaded["resource"]["stream"].as_str().context("it could not be fetched")? });
    let mut content = Vec::new();
    loop {
        let chunk = protocol.call(page, "IO.read", stream.clone())?;
        content.extend(bytes(&chunk, "data")?);
        if chunk["eof"] != false {
            protocol.send(page, "IO.close", stream);
            return Ok(content);
        }
    }
}
