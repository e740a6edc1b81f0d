//! The thread that hears Chromium. It waits for nothing else, so that no request waits for it.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError, TryRecvError},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tracer_common::protocol::control::{Command, Message};
use tracer_core::model::{SkipCode, event::End};

use super::{
    events::{Navigated, Network, Paused, Runtime, Session, Test, Unreadable, read},
    propagation::Propagator,
    protocol::{BROWSER, HeldRequest, Incoming, Protocol, text},
    reports::{Report, Reporter},
    requests::{Caller, Requests},
    responses::Responses,
    targets::{Agent, Targets, follow_children},
    transport::UNREADABLE,
    watchdog::Watchdog,
};
use crate::clock;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
const RENEWAL_INTERVAL: Duration = Duration::from_millis(500);
const START_TIMEOUT: Duration = Duration::from_secs(10);
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Driver {
    pub protocol: Arc<Protocol>,
    pub inbox: Receiver<Incoming>,
    pub reporter: Reporter,
    pub watchdog: Watchdog,
    pub agent: Agent,
    pub requests: Requests,
    pub propagator: Propagator,
    pub responses: Responses,
    pub state: State,
}

#[derive(Default)]
pub struct State {
    /// Ours with the browser. Its end lets go of every request and target that waits for us.
    session: Option<String>,
    targets: Targets,
    /// The track of each session's contexts.
    contexts: HashMap<(String, u64), u32>,
    /// The frame of each that is a document's.
    frames: HashMap<(String, u64), String>,
    /// Until the pages that were open have told of their frames.
    is_starting: bool,
    renewed: Option<Instant>,
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Some(session) = &self.state.session {
            self.protocol.send(BROWSER, "Target.detachFromTarget", json!({ "sessionId": session }));
        }
        self.responses.finish();
        self.reporter.tell(Message::Restored);
    }
}

impl Driver {
    /// It ends when the browser does, or when it is told to.
    pub fn run(mut self, commands: &Receiver<Command>) -> Result<()> {
        self.begin()?;
        let product = self.ask(BROWSER, "Browser.getVersion", json!({}))?["product"].take();
        let version = text(&product).rsplit('/').next().unwrap_or_default().to_owned();
        self.reporter.tell(Message::Ready { version, survey: None });
        loop {
            match commands.try_recv() {
                Ok(Command::Show { url }) => self.in_tabs("Page.navigate", &json!({ "url": url })),
                Ok(Command::Reload) => self.in_tabs("Page.reload", &json!({})),
                Ok(_) | Err(TryRecvError::Empty) => {}
                Err(TryRecvError::Disconnected) => return self.stop(),
            }
            self.step()?;
            if self.state.session.is_none() {
                self.begin()?;
            }
        }
    }

    fn begin(&mut self) -> Result<()> {
        let contexts = self.ask(BROWSER, "Target.getBrowserContexts", json!({}))?;
        self.state.targets.default_context = text(&contexts["defaultBrowserContextId"]).into();
        let attached = self.ask(BROWSER, "Target.attachToBrowserTarget", json!({}))?;
        let session = read::<Session>(attached).session_id;
        (self.state.session, self.state.is_starting) = (Some(session.clone()), true);
        self.watchdog.heartbeat(&session);

        let replies = ["Document", "Script", "Other"].map(|kind| {
            json!({ "urlPattern": "http*", "resourceType": kind, "requestStage": "Response" })
        });
        let requests = [json!({ "urlPattern": "http*" })];
        let patterns: Vec<Value> = replies.into_iter().chain(requests).collect();
        self.ask(&session, "Fetch.enable", json!({ "patterns": patterns }))?;
        follow_children(&self.protocol, &session, true);
        // Its reply comes after word of every page that is open.
        self.ask(&session, "Browser.getVersion", json!({}))?;
        // A page that navigates before it has taken its set-up loses that.
        let settle = |tab: &String| self.protocol.send(tab, "Runtime.getIsolateId", json!({}));
        let settled = self.state.targets.tabs().map(settle).collect();
        if !self.await_replies(settled, START_TIMEOUT)? {
            let reason =
                "it is busy or has a dialog open, and may be traced only after its next load";
            self.reporter.skip(SkipCode::Busy, "a page", reason);
        }
        self.state.is_starting = false;
        Ok(())
    }

    /// Handles one message, and returns it if it is a reply.
    fn step(&mut self) -> Result<Option<Value>> {
        if self.state.renewed.is_none_or(|renewed| renewed.elapsed() > RENEWAL_INTERVAL) {
            self.state.renewed = Some(Instant::now());
            self.state.session.iter().for_each(|session| self.watchdog.heartbeat(session));
            self.renew(true);
            self.requests.expire();
        }
        let mut reply = None;
        match self.inbox.recv_timeout(POLL_INTERVAL) {
            Ok(Incoming::Message(message)) if message["method"].is_null() => {
                if message["error"].is_object() || message["result"]["exceptionDetails"].is_object()
                {
                    log::debug!("Chromium says {message}");
                }
                reply = Some(message);
            }
            Ok(Incoming::Message(mut message)) => {
                let event = message["params"].take();
                self.handle(text(&message["sessionId"]), text(&message["method"]), event);
            }
            Ok(Incoming::Resolved { origin, heard }) => self.propagator.resolved(origin, heard),
            Err(RecvTimeoutError::Timeout) => {}
            Ok(Incoming::Closed) | Err(RecvTimeoutError::Disconnected) => {
                if self.watchdog.has_hung_up() {
                    self.report_detach("run it again");
                }
                bail!("it has hung up");
            }
        }
        self.propagator.release_due(&mut self.requests);
        let now = clock::now();
        self.reporter.send(Report::CaughtUp { now, complete: self.requests.complete_until(now) });
        Ok(reply)
    }

    /// Goes on hearing Chromium meanwhile.
    fn ask(&mut self, session: &str, method: &str, params: Value) -> Result<Value> {
        let id = self.protocol.send(session, method, params);
        loop {
            let Some(mut reply) = self.step()?.filter(|reply| reply["id"] == id) else { continue };
            if let Some(error) = reply["error"]["message"].as_str() {
                self.reporter.skip(
                    SkipCode::NotAttached,
                    "Chromium",
                    format!("it refused {method}: {error}"),
                );
                bail!("{error}");
            }
            return Ok(reply["result"].take());
        }
    }

    /// Returns whether they all came.
    fn await_replies(&mut self, mut awaited: Vec<u64>, timeout: Duration) -> Result<bool> {
        let began = Instant::now();
        while !awaited.is_empty() && began.elapsed() < timeout {
            let replied = self.step()?.and_then(|reply| reply["id"].as_u64());
            awaited.retain(|&id| Some(id) != replied);
        }
        Ok(awaited.is_empty())
    }

    fn stop(&mut self) -> Result<()> {
        let stopped = self.renew(false);
        if !self.await_replies(stopped, STOP_TIMEOUT)? {
            self.reporter.skip(
                SkipCode::Busy,
                "the last calls of a page",
                "it was too busy to send them",
            );
        }
        Ok(())
    }

    /// Returns the ids of the replies.
    fn renew(&mut self, goes_on: bool) -> Vec<u64> {
        let expression = format!("{}({goes_on})", self.agent.renewal);
        let renew = |(session, context): &(String, u64)| {
            let params = json!({ "expression": expression, "contextId": context });
            self.protocol.send(session, "Runtime.evaluate", params)
        };
        self.state.contexts.keys().map(renew).collect()
    }

    fn in_tabs(&mut self, method: &str, params: &Value) {
        self.state
            .targets
            .tabs()
            .for_each(|tab| _ = self.protocol.send(tab, method, params.clone()));
    }

    /// The watchdog has ended our session.
    fn report_detach(&mut self, help: &str) {
        let reason = format!("ajaxtrace was stopped, and Chromium went on without it; {help}");
        self.reporter.skip(
            SkipCode::FellBehind,
            "the rest of the open pages' calls and requests",
            reason,
        );
        self.state.session = None;
        self.detached(None);
    }

    /// A session, or all.
    fn detached(&mut self, session: Option<&str>) {
        let is_gone = |own: &str| session.is_none_or(|gone| gone == own);
        self.state.targets.forget(session);
        self.forget_contexts(|own, _| is_gone(own));
        self.requests.abandon(session, if session.is_some() { End::Open } else { End::Lost });
        self.responses.rewriter.documents.retain(|document| {
            document.sessions.retain(|own| !is_gone(own));
            !document.sessions.is_empty()
        });
    }

    fn forget_contexts(&mut self, is_gone: impl Fn(&str, u64) -> bool) {
        self.state.frames.retain(|key, _| !is_gone(&key.0, key.1));
        for (_, track) in self.state.contexts.extract_if(|key, _| is_gone(&key.0, key.1)) {
            self.reporter.tell(Message::Gone { track, has_exited: true });
        }
    }

    fn attached(&mut self, event: &Session) {
        self.state.targets.set_up(&self.protocol, &self.agent, event);
        let info = &event.target_info;
        if info.r#type == "service_worker" && info.url.starts_with("http") {
            self.responses.service_worker(&info.url);
        }
        self.responses.rewriter.documents.retain(|document| {
            let is_its_frame = info.target_id == document.frame;
            document.sessions.extend(is_its_frame.then(|| event.session_id.clone()));
            true
        });
    }

    fn handle(&mut self, session: &str, method: &str, params: Value) {
        match method {
            "Target.attachedToTarget" if session != BROWSER => self.attached(&read(params)),
            "Target.detachedFromTarget" => match read::<Session>(params).session_id {
                gone if session != BROWSER => self.detached(Some(&gone)),
                gone if Some(&gone) == self.state.session.as_ref() => {
                    self.report_detach("reload them")
                }
                _ => {}
            },
            // A service worker that starts again waits for us again.
            "Inspector.targetReloadedAfterCrash" => {
                self.protocol.send(session, "Runtime.runIfWaitingForDebugger", json!({}));
            }
            "Runtime.executionContextCreated" => {
                let Runtime { context, .. } = read(params);
                let Some(frame) = context.aux_data.frame_id else { return };
                if self.state.is_starting && context.origin.starts_with("http") {
                    self.responses.old_frame(&frame, session);
                }
                self.state.frames.insert((session.to_owned(), context.id), frame);
            }
            "ajaxtrace.test" => self.requests.tell_test(read::<Test>(params).name),
            "Runtime.executionContextsCleared" => self.forget_contexts(|own, _| own == session),
            "Runtime.executionContextDestroyed" => {
                let gone = read::<Runtime>(params).execution_context_id;
                self.forget_contexts(|own, id| own == session && id == gone)
            }
            "Runtime.bindingCalled" => self.handle_agent(session, read(params)),
            "Page.frameNavigated" => {
                let Navigated { frame } = read(params);
                self.requests.loads.navigated(&frame);
                self.responses.navigated(&frame)
            }
            "Fetch.requestPaused" => self.paused(read(params)),
            UNREADABLE => {
                let Unreadable { method, .. } = read(params);
                if !method.starts_with("Runtime.console") {
                    self.reporter.tell(Message::Lost { count: 1 })
                }
            }
            _ if method.starts_with("Network.") => {
                let event: Network = read(params);
                if method == "Network.requestWillBeSent" && event.r#type == "Document" {
                    self.state.targets.navigating(session, &event.frame_id, &event.request.url);
                }
                self.responses.handle(session, method, &event, &self.state.targets);
                self.requests.handle(session, method, &event);
            }
            _ => {}
        }
    }

    fn handle_agent(
        &mut self,
        session: &str,
        Runtime { payload, execution_context_id, .. }: Runtime,
    ) {
        if let Ok(batch) = data_encoding::BASE64.decode(payload.as_bytes()) {
            return self.reporter.send(Report::Batch(batch));
        }
        let context = (session.to_owned(), execution_context_id);
        let frame = self.state.frames.get(&context).map_or("", String::as_str);
        match serde_json::from_str(&payload) {
            Ok(Message::Live { track }) => {
                self.requests.name_load(frame, track);
                self.state.contexts.insert(context, track);
            }
            Ok(Message::Loaded) => self.requests.loads.finished(frame),
            Ok(Message::Calling { track, token, cause, blocks }) => {
                self.requests.calling(session, Caller { track, token, cause, blocks })
            }
            Ok(Message::Returned) => self.requests.returned(session),
            Ok(Message::Integrity { hashes }) => self.responses.rewriter.hashes.note(&hashes),
            // Any other would let one page end the trace of all.
            Ok(
                message @ (Message::Objects { .. }
                | Message::Skipped(_)
                | Message::ProbeCost { .. }),
            ) => self.reporter.tell(message),
            _ => self.reporter.tell(Message::Lost { count: 1 }),
        }
    }

    /// A request pauses before it is sent, and again at its reply if that may be code.
    fn paused(&mut self, paused: Paused) {
        let Some(session) = &self.state.session else { return };
        let held = HeldRequest::new(&self.protocol, session, &paused);
        if paused.request.url.is_empty() {
            let reason = "Chromium's message about it was too large to read";
            self.reporter.skip(SkipCode::Limit, "the link of an upload", reason);
        } else if paused.response_status_code.is_some() {
            self.responses.paused(held, paused, &self.requests, &self.state.targets);
        } else if paused.response_error_reason.is_none() {
            self.requests.paused(&paused.network_id);
            self.propagator.paused(held, paused, &mut self.requests);
        }
    }
}
