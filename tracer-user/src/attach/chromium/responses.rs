//! Decides which replies are rewritten: only code that will run, and that is the same for it.
//! Code that runs as it is gets listed.

use std::{collections::HashSet, sync::Arc, thread};

use serde_json::{Value, json};
use tracer_core::model::{SkipCode, url::path_of};

use super::{
    address::{is_loopback, name_of, plain, split},
    documents::Document,
    events::{Frame, Headers, Network, Paused, Response},
    protocol::HeldRequest,
    requests::Requests,
    rewriting::{Job, ReplyRewriter},
    targets::Targets,
};
use crate::rewrite::libraries::{is_library_file, is_shared_chunk};

/// A larger one is shown as it comes, and so is one that does not state its length.
const MAX_DOCUMENT: u64 = 1 << 20;
const MAX_SCRIPT: u64 = 32 << 20;
const MAX_THREADS: usize = 2000;
const MAX_SEEN: usize = 50_000;

const STREAMED: &str = "it states no Content-Length, or one over 1 MB, so it went to the page as it \
                        came; scripts in files are traced";
const LOCAL: &str = "Chromium would take it for public once rewritten, and block its requests to \
                     local servers; that is spared a page on localhost under --open";
const SUPPLIED: &str = "a service worker or a cache supplied it, out of ajaxtrace's reach";
const STORED: &str =
    "Chromium stores a service worker's code, and would install it anew if that changed";

pub struct Responses {
    pub rewriter: Arc<ReplyRewriter>,
    /// Whether the browser ends with us, as the permissions that we grant do.
    is_ours: bool,
    /// The scripts that came past us. The memory cache may supply them again.
    seen: HashSet<String>,
}

fn media_of(headers: &Headers) -> String {
    headers.get("content-type").unwrap_or_default().to_lowercase()
}

impl Responses {
    pub fn new(rewriter: ReplyRewriter, is_ours: bool) -> Self {
        Self { rewriter: rewriter.into(), is_ours, seen: HashSet::new() }
    }

    /// With `may_be_bundle`, also if a pattern could yet name a source within it, or its packages must be found.
    fn selects(&self, url: &str, may_be_bundle: bool) -> bool {
        let (plain, choice) = (plain(url), &self.rewriter.scripts.choice);
        let path = path_of(&plain);
        let is_own = !is_library_file(path) && !choice.excludes(path);
        let is_default = is_own && !choice.replaces_default;
        let is_selected = is_default || (choice.includes(path) && !choice.excludes(path));
        if !is_default {
            self.rewriter.reporter.script(name_of(url), is_selected);
        }
        is_selected || (may_be_bundle && (is_own || is_shared_chunk(path)))
    }

    /// Returns whether it has started.
    fn spawn(&self, work: impl FnOnce(&Arc<ReplyRewriter>) + Send + 'static) -> bool {
        let rewriter = self.rewriter.clone();
        Arc::strong_count(&rewriter) < MAX_THREADS
            && thread::Builder::new().spawn(move || work(&rewriter)).is_ok()
    }

    /// The reply's headers have come. Unless a thread takes it, it goes on as this returns.
    pub fn paused(
        &mut self,
        held: HeldRequest,
        paused: Paused,
        requests: &Requests,
        targets: &Targets,
    ) {
        let (id, frame) = (&*paused.network_id, &*paused.frame_id);
        let (url, headers) = (&*paused.request.url, &paused.response_headers);
        for name in ["content-security-policy", "content-security-policy-report-only", "link"] {
            self.rewriter.hashes.note(&headers.get(name).unwrap_or_default());
        }
        let is_document = paused.resource_type == "Document";
        let is_worker = paused.resource_type == "Other" && requests.script_session(id).is_some();
        let will_run = match is_document {
            true => will_be_shown(&paused),
            false => (is_worker || paused.resource_type == "Script") && is_code(&paused),
        };
        if !will_run || targets.is_service_worker(frame) {
            return;
        }
        if !is_document {
            if self.seen.len() >= MAX_SEEN {
                self.seen.clear();
            }
            self.seen.insert(plain(url));
        }
        if !self.selects(url, !is_document) {
            return self.rewriter.documents.change(id, |document| document.reason = None);
        }

        let length = headers.get("content-length").and_then(|it| it.parse::<u64>().ok());
        let is_signed = |name: &&str| headers.get(name).is_some();
        let grants = if is_document && length.is_none_or(|length| length > MAX_DOCUMENT) {
            Err(STREAMED)
        } else if length.is_some_and(|length| length > MAX_SCRIPT) {
            Err("it is larger than 32 MB")
        } else if id.is_empty() {
            Err("its frame asked for it before ajaxtrace could reach that, as a sandboxed one may")
        } else if ["unencoded-digest", "signature"].iter().any(is_signed) {
            Err("its reply is signed, or has a digest")
        } else if is_document || is_worker {
            self.grants(&paused, requests, targets).ok_or(LOCAL)
        } else {
            Ok(Vec::new())
        };
        let (id, name) = (id.to_owned(), name_of(url));
        let started = grants.and_then(|grants| {
            let job = Job { is_document, tab: targets.tab_for(&paused.frame_id), grants, paused };
            let has_started = self.spawn(move |rewriter| rewriter.run(held, job));
            has_started.then_some(()).ok_or("too many scripts were being rewritten")
        });
        match started {
            Ok(()) => {}
            Err(reason) if is_document => {
                self.rewriter.documents.change(&id, |document| document.reason = Some(reason))
            }
            Err(reason) => self.rewriter.reporter.skip(SkipCode::NotRewritten, name, reason),
        }
    }

    /// A document or a worker that we supply has no address, and so counts as public. This is what
    /// keeps its way to local servers open, or `None` if nothing does.
    fn grants(
        &self,
        paused: &Paused,
        requests: &Requests,
        targets: &Targets,
    ) -> Option<Vec<Value>> {
        let (origin, _) = split(&paused.request.url)?;
        let (id, frame) = (&*paused.network_id, &*paused.frame_id);
        // Of a reply from the cache, Chromium does not say where it came from.
        let space = requests.address_space(id).or(is_loopback(&origin).then_some("Loopback"));
        let names: &[&str] = match space? {
            "Public" | "Unknown" => return Some(Vec::new()),
            "Loopback" => &["local-network", "loopback-network"],
            _ => &["local-network"],
        };
        let policy = |name| paused.response_headers.get(name).unwrap_or_default();
        let may_be_granted = self.is_ours
            && (origin.starts_with("https:") || is_loopback(&origin))
            && !policy("content-security-policy").contains("sandbox")
            && !policy("permissions-policy").contains("-network");
        let tab = targets.tab_of_origin(frame, &origin).filter(|_| may_be_granted)?;
        let grant = |name| {
            let mut grant =
                json!({ "permission": { "name": name }, "setting": "granted", "origin": origin });
            if let Some(context) = &tab.context {
                grant["browserContextId"] = context.as_str().into();
            }
            grant
        };
        Some(names.iter().map(grant).collect())
    }

    pub fn handle(&mut self, session: &str, method: &str, event: &Network, targets: &Targets) {
        let (id, documents) = (&*event.request_id, &self.rewriter.documents);
        match (method, &*event.r#type) {
            ("Network.requestWillBeSent", "Document") => {
                let url = &*event.request.url;
                let is_wanted = split(url).is_some();
                let document = Document {
                    frame: event.frame_id.to_owned(),
                    sessions: vec![session.to_owned()],
                    name: name_of(url),
                    reason: Some(if is_wanted { SUPPLIED } else { "only HTTP is rewritten" }),
                    failure: None,
                };
                documents.insert(id, document);
            }
            ("Network.responseReceived", "Document") => {
                let media_type = &*event.response.mime_type;
                if !["html", "xml"].iter().any(|it| media_type.contains(it)) {
                    documents.remove(id);
                }
            }
            ("Network.responseReceived", "Script") if !targets.is_service_worker(id) => {
                self.list_if_unseen(&event.response)
            }
            ("Network.loadingFinished" | "Network.loadingFailed", _) => {
                if let Some(document) = documents.get(id) {
                    let id = id.to_owned();
                    self.spawn(move |rewriter| rewriter.read_whole(&id, &document));
                }
            }
            _ => {}
        }
    }

    /// Forgets the frame's earlier documents, unless there is more to learn of them.
    pub fn navigated(&self, frame: &Frame) {
        for (id, document) in self.rewriter.documents.of_frame(&frame.id) {
            if frame.loader_id != id && (document.failure.is_some() || document.reason.is_none()) {
                self.rewriter.documents.remove(&id);
            }
        }
    }

    /// Lists a script that is about to run, if it did not come past us.
    fn list_if_unseen(&self, response: &Response) {
        let url = &*response.url;
        let has_passed = !response.from_service_worker && self.seen.contains(&plain(url));
        let is_code = response.status == Some(200) && !is_data(&response.mime_type);
        if has_passed || !is_code || url.starts_with("chrome") || !self.selects(url, false) {
            return;
        }
        match split(url) {
            Some(_) => self.rewriter.reporter.skip(SkipCode::NotRewritten, name_of(url), SUPPLIED),
            None => {
                let name = format!("a script from {}", name_of(url));
                self.rewriter.reporter.skip(SkipCode::NotRewritten, name, "only HTTP is rewritten")
            }
        }
    }

    pub fn service_worker(&self, url: &str) {
        self.rewriter.reporter.skip(
            SkipCode::NotRewritten,
            format!("the service worker {}", name_of(url)),
            STORED,
        );
    }

    /// A frame whose document is older than our session, and so has no agent.
    pub fn old_frame(&self, frame: &str, session: &str) {
        let document = Document {
            frame: frame.to_owned(),
            sessions: vec![session.to_owned()],
            name: String::new(),
            reason: None,
            failure: Some("was loaded before ajaxtrace watched; reload it"),
        };
        self.rewriter.documents.insert(frame, document);
    }

    /// Lists the documents that are still coming.
    pub fn finish(&self) {
        self.rewriter.documents.retain(|document| {
            if document.reason == Some(STREAMED) {
                self.rewriter.skip_inline(&document.name, STREAMED);
            }
            false
        });
    }
}

fn is_data(media: &str) -> bool {
    ["json", "css", "wasm"].iter().any(|kind| media.contains(kind))
}

/// Modules of JSON, CSS and text are asked for as scripts too, but with their own `Accept`.
fn is_code(paused: &Paused) -> bool {
    paused.response_status_code == Some(200)
        && !is_data(&media_of(&paused.response_headers))
        && paused.request.headers.get("accept").is_none_or(|accept| accept == "*/*")
}

/// A download that a link asks for has no id. One that the server asks for has a disposition.
fn will_be_shown(paused: &Paused) -> bool {
    let headers = &paused.response_headers;
    let is_inline = |disposition: String| disposition.trim().to_lowercase().starts_with("inline");
    !paused.network_id.is_empty()
        && paused.response_status_code.is_some_and(|it| !(204..400).contains(&it))
        && media_of(headers).starts_with("text/html")
        && headers.get("content-disposition").is_none_or(is_inline)
}
