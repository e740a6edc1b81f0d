//! Rewrites one reply that is held. Each has a thread of its own, so none waits for another.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use tracer_core::model::{SkipCode, url::path_of};

use super::{
    address::{name_of, plain, same_origin},
    documents::{Document, Documents},
    events::{Header, Paused},
    hashes::Hashes,
    html,
    protocol::{BROWSER, HeldRequest, Protocol, TIMEOUT, bytes},
    reports::Reporter,
};
use crate::attach::scripts::in_bundle;
use crate::rewrite::{
    Place, Rewriter, Script,
    libraries::is_shared_chunk,
    parts::Parts,
    probes::{self, Goal, Options},
};

/// From a body's last byte, after which it goes to its page as it is.
const DEADLINE: Duration = Duration::from_secs(3);
/// Of that, for a source map.
const MAP_DEADLINE: Duration = Duration::from_secs(2);
const MAX_MAP: usize = 64 << 20;
const MAP_CHUNK: usize = 4 << 20;
/// Of all the sources that are being rewritten, also those that have missed their deadline.
const MAX_SOURCES: usize = 32 << 20;
/// They describe the bytes that the server sent, or Chromium has acted on them already.
const SPENT_HEADERS: [&str; 3] = ["content-length", "content-encoding", "set-cookie"];
/// By these the memory cache would keep a script, whose ids are wrong in any other trace.
const CACHE_HEADERS: [&str; 3] = ["cache-control", "etag", "last-modified"];

/// What the threads share.
pub struct ReplyRewriter {
    pub protocol: Arc<Protocol>,
    pub reporter: Reporter,
    pub scripts: Arc<Rewriter>,
    pub hashes: Hashes,
    pub documents: Documents,
    pub counts_objects: bool,
    pub bytes_in_work: AtomicUsize,
}

pub struct Job {
    pub paused: Paused,
    pub is_document: bool,
    /// The session and the frame of a tab, through which to fetch a source map.
    pub tab: Option<(String, String)>,
    /// What must be granted for it to keep its way to local servers, as `Browser.setPermission`s.
    pub grants: Vec<Value>,
}

impl Job {
    fn url(&self) -> &str {
        &self.paused.request.url
    }

    fn headers(&self) -> Vec<Header> {
        let own = &self.paused.response_headers;
        if self.is_document {
            return own.without(&SPENT_HEADERS);
        }
        // Under `no-store`, a page that names a script twice would also fetch it twice.
        let is_unstored = own.get("cache-control").is_some_and(|it| it.contains("no-store"));
        let caching = if is_unstored { "no-store" } else { "no-cache" };
        let mut headers = own.without(&[SPENT_HEADERS, CACHE_HEADERS].concat());
        headers.push(Header { name: "Cache-Control".into(), value: caching.into() });
        headers
    }
}

/// What is inserted may repeat a name that the source spelled with escapes.
fn in_ascii(code: String) -> String {
    if code.is_ascii() {
        return code;
    }
    let escape = |c: char| if c.is_ascii() { c.into() } else { c.escape_unicode().to_string() };
    code.chars().map(escape).collect()
}

impl ReplyRewriter {
    pub fn run(self: &Arc<Self>, held: HeldRequest, job: Job) {
        let job = Arc::new(job);
        match self.rewritten(&held, &job) {
            Ok(Some(body)) => {
                self.reporter.script(name_of(job.url()), !self.is_hidden_chunk(&job));
                held.answer(&job.paused, job.headers(), &body)
            }
            Ok(None) => {}
            Err(error) if job.is_document => self.skip_inline(&name_of(job.url()), error),
            Err(error) => {
                self.reporter.skip(SkipCode::NotRewritten, name_of(job.url()), error.to_string())
            }
        }
    }

    fn is_hidden_chunk(&self, job: &Job) -> bool {
        let path = path_of(job.url());
        is_shared_chunk(path) && !self.scripts.choice.includes(path)
    }

    pub fn skip_inline(&self, name: &str, reason: impl ToString) {
        self.reporter.skip(
            SkipCode::NotRewritten,
            format!("the inline scripts and handlers of {name}"),
            reason.to_string(),
        );
    }

    fn rewritten(self: &Arc<Self>, held: &HeldRequest, job: &Arc<Job>) -> Result<Option<String>> {
        let body = match held.body() {
            // The page no longer wants it.
            Err(error) if error.to_string().contains("Invalid InterceptionId") => return Ok(None),
            body => body?,
        };
        let lossy = String::from_utf8_lossy(&body);
        self.hashes.note(&lossy);
        if job.is_document {
            self.documents.remove(&job.paused.network_id);
            if !html::has_code(&lossy) {
                return Ok(None);
            }
            let media = job.paused.response_headers.get("content-type").unwrap_or_default();
            ensure!(html::is_utf8(&lossy, &media), "it is not in UTF-8");
            ensure!(
                job.grants.is_empty() || !lossy.contains(" sandbox"),
                "rewritten, its sandboxed frames would lose their way to local servers"
            );
        } else {
            for (id, document) in self.documents.of_frame(&job.paused.frame_id) {
                let unknown = |error| anyhow!("its page may check its hash, and {error}");
                let html = document.read(&id, &self.protocol).map_err(unknown)?;
                self.hashes.note(&html.unwrap_or_default());
            }
        }
        let source = String::from_utf8(body).ok().context("it is not in UTF-8")?;
        let Some(code) = self.in_time(source, job)? else { return Ok(None) };
        for grant in &job.grants {
            let granted =
                self.protocol.call(BROWSER, "Browser.setPermission", grant.clone(), TIMEOUT);
            granted.ok().context("rewritten, it would lose its way to local servers")?;
        }
        Ok(Some(code))
    }

    fn in_time(self: &Arc<Self>, source: String, job: &Arc<Job>) -> Result<Option<String>> {
        let size = source.len();
        let grow = |bytes: usize| Some(bytes + size).filter(|&bytes| bytes <= MAX_SOURCES);
        let room = self.bytes_in_work.fetch_update(Relaxed, Relaxed, grow);
        ensure!(room.is_ok(), "at most {} MB of scripts are rewritten at once", MAX_SOURCES >> 20);
        let (rewriter, job, (done, result)) = (self.clone(), job.clone(), mpsc::channel());
        let work = move || {
            let began = Instant::now();
            let code =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| match job.is_document {
                    true => rewriter.document(&job, &source, began),
                    false => rewriter.script(&job, &source, Place::default(), began),
                }));
            rewriter.bytes_in_work.fetch_sub(size, Relaxed);
            _ = done.send(code);
        };
        if let Err(error) = thread::Builder::new().spawn(work) {
            self.bytes_in_work.fetch_sub(size, Relaxed);
            return Err(error.into());
        }
        let seconds = DEADLINE.as_secs();
        let late = || format!("it was not rewritten within {seconds} s, and ran as it is");
        result.recv_timeout(DEADLINE).ok().with_context(late)?.ok().context("the rewriter failed")
    }

    fn document(&self, job: &Job, html: &str, began: Instant) -> Option<String> {
        html::rewrite(html, |code| match code {
            Ok((code, place)) => self.script(job, code, place, began),
            Err(reason) => {
                self.reporter.skip(
                    SkipCode::NotRewritten,
                    format!("some code in {}", name_of(job.url())),
                    reason,
                );
                None
            }
        })
    }

    /// `None` if it is to stay as it is.
    fn script(&self, job: &Job, source: &str, place: Place, began: Instant) -> Option<String> {
        let (url, name) = (plain(job.url()), name_of(job.url()));
        if self.hashes.pin(source) {
            let reason =
                "the page checks the hash of a script there, by integrity or a security policy";
            self.reporter.skip(SkipCode::NotRewritten, name, reason);
            return None;
        }
        // The mark decides the encoding only while it comes first.
        let (mark, text) = source.split_at(if source.starts_with('\u{feff}') { 3 } else { 0 });
        let goal = if place.handler.is_some() { Goal::Body } else { Goal::Script };
        let options = Options {
            goal,
            counts_objects: self.counts_objects,
            is_marked: true,
            ..Options::default()
        };
        let whole = self.scripts.choice.of_page(path_of(&url));
        if self.is_hidden_chunk(job) {
            let parts = Parts::of(source, None, &self.scripts.choice, whole);
            return probes::with_table(source, &parts.stretches(source));
        }
        let header = |name| job.paused.response_headers.get(name).filter(|_| !job.is_document);
        let map_url = header("sourcemap").or_else(|| header("x-sourcemap"));
        let script =
            Script { file: &url, text, options, place, whole, map_url: map_url.as_deref() };
        let rewritten = self.scripts.rewrite(&script, |map| self.load(job, map, began));
        for skipped in rewritten.skipped {
            self.reporter.skip(
                skipped.code,
                skipped.name.replace(path_of(&url), &name),
                skipped.reason,
            );
        }
        rewritten.hidden.iter().for_each(|library| self.reporter.script(in_bundle(library), false));
        rewritten.included.into_iter().for_each(|source| self.reporter.script(source, true));
        let code = rewritten.code?;
        Some(if source.is_ascii() { in_ascii(code) } else { mark.to_owned() + &code })
    }

    /// As the developer tools load a source map.
    fn load(&self, job: &Job, url: &str, began: Instant) -> Result<Vec<u8>> {
        ensure!(same_origin(url, job.url()), "it is at another origin");
        let (session, frame) = job.tab.as_ref().context("no tab is open")?;
        let call = |method, params| {
            self.protocol.call(
                session,
                method,
                params,
                MAP_DEADLINE.saturating_sub(began.elapsed()),
            )
        };
        let options = json!({ "disableCache": false, "includeCredentials": true });
        let params = json!({ "frameId": frame, "url": url, "options": options });
        let loaded = call("Network.loadNetworkResource", params)?;
        let handle = loaded["resource"]["stream"].as_str().context("it could not be fetched")?;
        let read = || {
            let mut content = Vec::new();
            loop {
                let chunk = call("IO.read", json!({ "handle": handle, "size": MAP_CHUNK }))?;
                content.extend(bytes(&chunk, "data")?);
                ensure!(content.len() <= MAX_MAP, "it is larger than {} MB", MAX_MAP >> 20);
                if chunk["eof"] != false {
                    return Ok(content);
                }
            }
        };
        let content = read();
        self.protocol.send(session, "IO.close", json!({ "handle": handle }));
        content
    }

    /// A document that reached its page unread has ended.
    pub fn read_whole(&self, id: &str, document: &Document) {
        let html = document.read(id, &self.protocol);
        let has_code =
            html.as_ref().map_or(true, |html| html.as_deref().is_some_and(html::has_code));
        if let Some(reason) = document.reason.filter(|_| has_code) {
            self.skip_inline(&document.name, reason);
        }
        match html {
            Ok(html) => {
                self.hashes.note(&html.unwrap_or_default());
                self.documents.remove(id);
            }
            // The next script asks again.
            Err(_) => self.documents.change(id, |document| document.reason = None),
        }
    }
}
