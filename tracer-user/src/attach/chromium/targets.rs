//! The tabs, frames and workers that we have sessions with.

use std::collections::{HashMap, HashSet};

use serde_json::json;

use super::{address::split, events::Session, protocol::Protocol};

/// What a renderer keeps of replies, so that we can read a document that we did not hold.
const KEPT_IN_ALL: usize = 16 << 20;
const KEPT_OF_ONE: usize = 8 << 20;
const MAX_FRAMES: usize = 10_000;

/// The globals that the agent and we talk through, and the script that starts it.
pub struct Agent {
    pub binding: String,
    pub renewal: String,
    pub script: String,
}

pub struct Target {
    /// Also that of its outermost frame.
    id: String,
    kind: String,
    /// Its profile, unless that is the default one.
    pub context: Option<String>,
    frames: HashSet<String>,
    /// The origin of all the documents in it, if they have but one.
    sole_origin: Option<String>,
}

#[derive(Default)]
pub struct Targets {
    by_session: HashMap<String, Target>,
    /// Chromium refuses to be told its default profile by its id.
    pub default_context: String,
}

/// Has new targets wait for us. The browser's own session gets the service workers.
pub fn follow_children(protocol: &Protocol, session: &str, is_browser: bool) {
    let mut params = json!({ "autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true });
    if !is_browser {
        params["filter"] = json!([{ "type": "service_worker", "exclude": true }, {}]);
    }
    protocol.send(session, "Target.setAutoAttach", params);
}

impl Targets {
    pub fn set_up(&mut self, protocol: &Protocol, agent: &Agent, attached: &Session) {
        let (session, info) = (&*attached.session_id, &attached.target_info);
        let (kind, url) = (&*info.r#type, &*info.url);
        let send = |method, params| protocol.send(session, method, params);
        let is_frame = ["page", "iframe"].contains(&kind);
        if (is_frame || kind.ends_with("worker")) && !url.starts_with("chrome-extension:") {
            follow_children(protocol, session, false);
            let (all, one) = if is_frame { (KEPT_IN_ALL, KEPT_OF_ONE) } else { (0, 0) };
            let kept = json!({ "maxTotalBufferSize": all, "maxResourceBufferSize": one, "maxPostDataSize": 1 });
            send("Network.enable", kept);
            if kind != "service_worker" {
                send("Runtime.enable", json!({}));
                send("Runtime.addBinding", json!({ "name": agent.binding }));
            }
            if is_frame {
                send("Page.enable", json!({}));
                send("Page.addScriptToEvaluateOnNewDocument", json!({ "source": agent.script }));
            } else if kind != "service_worker" {
                send("Runtime.evaluate", json!({ "expression": agent.script }));
            }
            if is_frame && !attached.waiting_for_debugger {
                // This empties the memory cache, whose scripts would never come past us.
                for is_disabled in [true, false] {
                    send("Network.setCacheDisabled", json!({ "cacheDisabled": is_disabled }));
                }
            }
        }
        send("Runtime.runIfWaitingForDebugger", json!({}));
        let context = info.browser_context_id.clone().filter(|it| *it != self.default_context);
        let target = Target {
            id: info.target_id.to_owned(),
            kind: kind.to_owned(),
            context,
            frames: HashSet::new(),
            sole_origin: None,
        };
        self.by_session.insert(session.to_owned(), target);
    }

    /// A session, or all.
    pub fn forget(&mut self, session: Option<&str>) {
        self.by_session.retain(|own, _| session.is_some_and(|gone| gone != own));
    }

    /// A document is asked for.
    pub fn navigating(&mut self, session: &str, frame: &str, url: &str) {
        let Some(target) = self.by_session.get_mut(session) else { return };
        let origin = split(url).map(|it| it.0);
        if frame == target.id {
            target.frames.clear();
            target.sole_origin = origin;
        } else if target.sole_origin != origin || target.frames.len() >= MAX_FRAMES {
            target.sole_origin = None;
        } else {
            target.frames.insert(frame.to_owned());
        }
    }

    fn all_tabs(&self) -> impl Iterator<Item = (&String, &Target)> {
        self.by_session.iter().filter(|(_, target)| target.kind == "page")
    }

    /// Their sessions.
    pub fn tabs(&self) -> impl Iterator<Item = &String> {
        self.all_tabs().map(|(session, _)| session)
    }

    /// The session and the id of a frame's tab, or else of any.
    pub fn tab_for(&self, frame: &str) -> Option<(String, String)> {
        let own = self.all_tabs().find(|(_, tab)| tab.id == frame || tab.frames.contains(frame));
        own.or(self.all_tabs().next()).map(|(session, tab)| (session.clone(), tab.id.clone()))
    }

    /// A frame's tab, if it is certain that nothing above the frame has another origin.
    pub fn tab_of_origin(&self, frame: &str, origin: &str) -> Option<&Target> {
        self.all_tabs().map(|(_, tab)| tab).find(|tab| {
            tab.id == frame
                || (tab.frames.contains(frame) && tab.sole_origin.as_deref() == Some(origin))
        })
    }

    pub fn is_service_worker(&self, id: &str) -> bool {
        self.by_session.values().any(|target| target.id == id && target.kind == "service_worker")
    }
}
