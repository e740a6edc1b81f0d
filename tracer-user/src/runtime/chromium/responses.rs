//! Rewrites the scripts of a page: those in files, inline ones, and handlers in attributes.

use std::{cell::RefCell, collections::HashSet, sync::Arc};

use anyhow::Result;
use lol_html::{RewriteStrSettings, element, html_content::ContentType, text};
use sha2::{Digest, Sha256, Sha384, Sha512};
use tracer_core::url::path_of;

use super::Report;
use crate::{
    cli::Capture,
    js::{
        Place, Rewriter, Script,
        libraries::is_library_file,
        rewrite::{Goal, Options},
    },
    runtime::scripts::matching,
};

const MAX_HASHES: usize = 100_000;

/// Gets a source map.
pub type Fetch<'a> = &'a mut dyn FnMut(&str) -> Result<Vec<u8>>;

pub struct Responses {
    rewriter: Arc<Rewriter>,
    include: Vec<String>,
    exclude: Vec<String>,
    counts_objects: bool,
    /// From `integrity` and from security policies, in base64 without padding.
    hashes: HashSet<String>,
    pub reports: Vec<Report>,
}

impl Responses {
    pub fn new(rewriter: Arc<Rewriter>, options: &Capture) -> Self {
        let (include, exclude) = (options.js_include.clone(), options.js_exclude.clone());
        Self {
            rewriter,
            include,
            exclude,
            counts_objects: options.objects,
            hashes: HashSet::new(),
            reports: Vec::new(),
        }
    }

    pub fn note_hashes(&mut self, text: &str) {
        let is_digit = |c: char| c.is_ascii_alphanumeric() || "+/-_".contains(c);
        for kind in ["sha256-", "sha384-", "sha512-"] {
            let hashes =
                text.split(kind).skip(1).filter_map(|rest| rest.split(|c| !is_digit(c)).next());
            let room = MAX_HASHES.saturating_sub(self.hashes.len());
            self.hashes
                .extend(hashes.take(room).map(|hash| hash.replace('-', "+").replace('_', "/")));
        }
    }

    fn is_pinned(&self, code: &str) -> bool {
        let is_known =
            |digest: &[u8]| self.hashes.contains(&data_encoding::BASE64_NOPAD.encode(digest));
        !self.hashes.is_empty()
            && (is_known(&Sha256::digest(code))
                || is_known(&Sha384::digest(code))
                || is_known(&Sha512::digest(code)))
    }

    pub fn selects(&mut self, url: &str) -> bool {
        let path = path_of(url);
        let matched = matching(&self.include, path);
        let is_selected =
            (if self.include.is_empty() { !is_library_file(path) } else { !matched.is_empty() })
                && matching(&self.exclude, path).is_empty();
        self.reports.push(Report::Script { url: path.to_owned(), is_selected, matched });
        is_selected
    }

    pub fn skip(&mut self, url: &str, reason: &str) {
        self.reports
            .push(Report::Skipped { name: path_of(url).to_owned(), reason: reason.to_owned() });
    }

    /// `None` if it is to stay as it is.
    pub fn script(&mut self, url: &str, text: &str, place: Place, fetch: Fetch) -> Option<String> {
        // A browser hashes an inline script after it has normalised the line ends.
        if self.is_pinned(text)
            || (text.contains('\r') && self.is_pinned(&text.replace("\r\n", "\n")))
        {
            self.skip(
                url,
                "the page checks the hash of a script there, by integrity or a security policy",
            );
            return None;
        }
        let goal = if place.handler.is_some() { Goal::Body } else { Goal::Script };
        let options = Options { goal, counts_objects: self.counts_objects, ..Options::default() };
        let script =
            Script { file: url, text, options, place, hides_libraries: self.include.is_empty() };
        let rewritten = self.rewriter.rewrite(&script, fetch);
        self.reports.extend(
            rewritten.skipped.into_iter().map(|(name, reason)| Report::Skipped { name, reason }),
        );
        let hidden = |name| Report::Script {
            url: format!("{name} in a bundle"),
            is_selected: false,
            matched: Vec::new(),
        };
        self.reports.extend(rewritten.hidden.into_iter().map(hidden));
        rewritten.code
    }

    /// `None` if it has nothing to rewrite.
    pub fn document(&mut self, url: &str, html: &str, fetch: Fetch) -> Option<String> {
        let lines_before = |offset: usize| {
            html.as_bytes()[..offset].iter().filter(|&&byte| byte == b'\n').count() as u32
        };
        let state = RefCell::new((self, fetch, false));
        let rewrite = |code: &str, handler: Option<&str>, offset| {
            let place = Place { lines_before: lines_before(offset), handler };
            let (responses, fetch, has_changed) = &mut *state.borrow_mut();
            let is_wanted = !code.trim().is_empty() && responses.selects(url);
            let rewritten = is_wanted.then(|| responses.script(url, code, place, *fetch))??;
            *has_changed = true;
            Some(rewritten)
        };
        let (mut inline, mut start) = (String::new(), 0);
        let scripts = text!(
            r#"script:not([type]), script[type="module"], script[type$="script" i], script[type=""]"#,
            |chunk| {
                if inline.is_empty() {
                    start = chunk.source_location().bytes().start;
                }
                inline.push_str(chunk.as_str());
                chunk.remove();
                if chunk.last_in_text_node() {
                    let code = std::mem::take(&mut inline);
                    chunk.replace(&rewrite(&code, None, start).unwrap_or(code), ContentType::Html);
                }
                Ok(())
            }
        );
        let handlers = element!("*", |element| {
            let is_handler = |name: &String| {
                name.strip_prefix("on")
                    .is_some_and(|event| EVENTS.iter().any(|it| event.starts_with(it)))
            };
            let names: Vec<String> =
                element.attributes().iter().map(|it| it.name()).filter(is_handler).collect();
            for name in names {
                let code = html_escape::decode_html_entities(
                    &element.get_attribute(&name).unwrap_or_default(),
                )
                .into_owned();
                if let Some(code) =
                    rewrite(&code, Some(&name), element.source_location().bytes().start)
                {
                    element.set_attribute(&name, &code.replace('&', "&amp;"))?;
                }
            }
            Ok(())
        });
        let settings = RewriteStrSettings::new()
            .append_element_content_handler(scripts)
            .append_element_content_handler(handlers);
        let html = lol_html::rewrite_str(html, settings).ok();
        html.filter(|_| state.borrow().2)
    }
}

/// How the names of events start. A component's own attribute may start with `on` too, as `only` does.
const EVENTS: [&str; 29] = [
    "animation",
    "before",
    "blur",
    "cancel",
    "change",
    "click",
    "close",
    "contextmenu",
    "copy",
    "cut",
    "dblclick",
    "drag",
    "drop",
    "error",
    "focus",
    "input",
    "key",
    "load",
    "mouse",
    "paste",
    "pointer",
    "reset",
    "resize",
    "scroll",
    "select",
    "submit",
    "toggle",
    "touch",
    "unload",
];
