//! What is kept of a URL. It depends on the text alone, so both ends of a request keep the same.

mod names;
#[cfg(test)]
mod tests;
mod values;

use std::{borrow::Cow, ops::Deref};

pub use names::is_secret;
use serde::{Deserialize, Serialize};

use super::Protocol;

/// In UTF-16 units, as agents count. Both ends of a request are cut alike.
pub const MAX_TARGET: usize = 2048;

pub const MASK: &str = "***";
const CUT: char = '…';

/// What an operation is about, without its secrets. Events hold no other, so no decoder can forget.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MaskedTarget(String);

impl MaskedTarget {
    /// From a path and query, a statement, a key or a topic. The origin tells a statement's dialect,
    /// so that its quoted names can stay.
    pub fn new(protocol: Protocol, origin: &str, target: &str) -> Self {
        Self(match protocol {
            Protocol::Http | Protocol::Message => for_storage(target),
            Protocol::Sql => tracer_common::sql::masked(target, origin),
            Protocol::Cache => String::new(),
        })
    }
}

impl Deref for MaskedTarget {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<MaskedTarget> for String {
    fn from(url: MaskedTarget) -> Self {
        url.0
    }
}

/// Masks the secrets in a URL, or in a request's path and query, and cuts it to a bounded length.
pub fn for_storage(target: &str) -> String {
    if let Some(kept) = inline_content(target) {
        return kept;
    }
    let (target, is_cut) = cut(target);
    let mut kept = String::with_capacity(target.len() + MASK.len());
    let rest = origin(target, is_cut, &mut kept);
    // No server gets a fragment, and pages keep keys there for that very reason.
    let (rest, fragment) = rest.split_once('#').map_or((rest, false), |(rest, _)| (rest, true));
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let ends_cut = is_cut && !fragment;
    self::path(path, ends_cut && query.is_empty(), &mut kept);
    if !query.is_empty() {
        self::query(query, ends_cut, &mut kept);
    }
    kept.extend(fragment.then_some(["#", MASK]).into_iter().flatten());
    kept.extend(is_cut.then_some(CUT));
    kept
}

/// Masks each URL in a sentence, such as a script's name or an error's message.
pub fn within(text: &str) -> Cow<'_, str> {
    let mut kept = String::new();
    let mut rest = text;
    while let Some(start) = start_of_url(rest) {
        let (before, url) = rest.split_at(start);
        // The content of a `data:` URL may hold anything, so it has no end that could be found.
        let is_inline = inline_content(url).is_some();
        let word = url.split(char::is_whitespace).next().filter(|_| !is_inline).unwrap_or(url);
        let url = word.trim_end_matches(|it| !is_inline && ",.:;)'\"".contains(it));
        kept.extend([before, &for_storage(url)]);
        rest = &rest[start + url.len()..];
    }
    if kept.is_empty() { text.into() } else { (kept + rest).into() }
}

/// Of the first whole URL, or path with a query.
fn start_of_url(text: &str) -> Option<usize> {
    text.match_indices([':', '?']).find_map(|(at, mark)| {
        let (before, after) = (&text[..at], &text[at + 1..]);
        let word = before.trim_end_matches(|it| !matches!(it, ' ' | '(' | '"' | '\'')).len();
        if mark == "?" {
            return before[word..].starts_with('/').then_some(word);
        }
        let scheme = before.trim_end_matches(|it: char| it.is_ascii_alphanumeric()).len();
        // Events and measures have names such as `data:loaded`.
        let is_inline = scheme == word
            && after.starts_with(|it: char| !it.is_whitespace())
            && inline_content(&text[word..])
                .is_some_and(|kept| !kept.starts_with("data") || after.contains([',', '/']));
        (scheme < at && (after.starts_with("//") || is_inline)).then_some(scheme)
    })
}

/// The target without its parameters.
pub fn path_of(target: &str) -> &str {
    &target[..target.bytes().position(|byte| matches!(byte, b'?' | b';')).unwrap_or(target.len())]
}

/// What is kept of a URL that is its own content.
fn inline_content(url: &str) -> Option<String> {
    let has =
        |scheme: &&str| url.get(..scheme.len()).is_some_and(|it| it.eq_ignore_ascii_case(scheme));
    let scheme = ["data:", "javascript:"].into_iter().find(has)?;
    let is_type = |it: &&str| {
        scheme == "data:"
            && it.len() < 40
            && it.contains('/')
            && it.replace(['/', '+'], "").bytes().all(values::is_plain)
    };
    let media_type = url[scheme.len()..].split_once([',', ';']).map(|(it, _)| it).filter(is_type);
    Some(media_type.map_or(format!("{scheme}{MASK}"), |it| format!("{scheme}{it},{MASK}")))
}

fn cut(target: &str) -> (&str, bool) {
    let mut units = 0;
    let is_past = |&(_, character): &(usize, char)| {
        units += character.len_utf16();
        units > MAX_TARGET
    };
    let end = (target.len() > MAX_TARGET).then(|| target.char_indices().find(is_past)).flatten();
    end.map_or((target, false), |(end, _)| (&target[..end], true))
}

/// Writes the scheme and host of a whole URL, without `user:password@`, and returns what follows.
fn origin<'a>(url: &'a str, is_cut: bool, kept: &mut String) -> &'a str {
    let is_scheme =
        |text: &str| text.bytes().all(|it| it.is_ascii_alphanumeric() || b"+-.:".contains(&it));
    let whole = Some(url).filter(|it| !it.starts_with('/')).and_then(|it| it.split_once("://"));
    let Some((scheme, mut rest)) = whole.filter(|(scheme, _)| is_scheme(scheme)) else {
        return url;
    };
    kept.extend([scheme, "://"]);
    let host_end = |text: &str| text.find(['/', '?', '#']).unwrap_or(text.len());
    let end = host_end(rest);
    if values::starts_with_user(rest) || (is_cut && end == rest.len()) {
        // A password may hold what otherwise ends a host.
        let at = rest[..end].rfind('@').or_else(|| rest.rfind('@'));
        kept.push_str(MASK);
        rest = &rest[at.unwrap_or(rest.len())..];
    }
    // JDBC's URLs have parameters straight after the host.
    let (host, rest) = rest.split_at(host_end(rest).min(rest.find(';').unwrap_or(rest.len())));
    kept.push_str(host);
    rest
}

fn path(path: &str, is_cut: bool, kept: &mut String) {
    let mut path = Cow::from(path);
    if path.contains(';') {
        path = without_secret_parameters(&path).into();
    }
    // Such a secret may have slashes of its own, so nothing after its start can stay.
    let is_marked = values::is_marked(&path);
    let mut segments = path.split('/').peekable();
    let mut before = ["", ""];
    while let Some(segment) = segments.next() {
        if is_marked && !segment.bytes().all(values::is_plain) {
            return kept.push_str(MASK);
        }
        let is_last = segments.peek().is_none();
        let is_announced = |name: &&str| is_secret(name) || names::may_announce_token(name);
        let is_secret = (is_cut && is_last && values::may_go_on(segment))
            || ((values::is_long_id(segment) || (is_cut && is_last))
                && before.iter().any(is_announced))
            || (!names::is_asset(segment) && values::holds_token(segment));
        kept.push_str(if is_secret { MASK } else { segment });
        kept.extend((!is_last).then_some('/'));
        before = [before[1], segment];
    }
}

/// A path has parameters too, as in `/cart;jsessionid=…`.
fn without_secret_parameters(path: &str) -> String {
    let mut parts = path.split(';');
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        kept.push(';');
        let (parameter, rest) = part.split_at(part.find('/').unwrap_or(part.len()));
        match parameter.split_once('=') {
            Some((name, _)) if is_secret(name) => kept.extend([name, "=", MASK, rest]),
            _ => kept.push_str(part),
        }
    }
    kept
}

fn query(query: &str, is_cut: bool, kept: &mut String) {
    let mut parameters = query.split('&').peekable();
    let mut separator = '?';
    while let Some(parameter) = parameters.next() {
        kept.push(std::mem::replace(&mut separator, '&'));
        let is_cut = is_cut && parameters.peek().is_none();
        let Some(start) = start_of_secret(parameter, is_cut) else {
            kept.push_str(parameter);
            continue;
        };
        kept.extend([&parameter[..start], MASK]);
        // JSON that was not encoded may have an ampersand within the secret.
        if values::is_unclosed(parameter) {
            return;
        }
    }
}

/// From where on a parameter is masked.
fn start_of_secret(parameter: &str, is_cut: bool) -> Option<usize> {
    let is_unsafe = |text| values::is_marked(text) || values::holds_token(text);
    let Some((name, value)) = parameter.split_once('=') else {
        return (is_unsafe(parameter) || (is_cut && values::may_go_on(parameter))).then_some(0);
    };
    let start = name.len() + 1;
    // The first `=` may lie within JSON or a URL that has no name.
    if is_unsafe(name) || (!names::is_ordinary(name) && (is_cut || is_unsafe(parameter))) {
        Some(0)
    } else if is_secret(name)
        || (is_cut && values::may_go_on(value))
        || ((is_cut || values::is_long_id(value)) && names::may_announce_token(name))
    {
        Some(start)
    } else if is_unsafe(value) {
        // As in `to=/next?secret=…`.
        let inner = values::after_secret_name(value).filter(|&at| value[..at].ends_with('='));
        let is_plain =
            |&at: &usize| !value[..at].contains(['%', '"']) && !is_unsafe(&value[..at - 1]);
        Some(start + inner.filter(is_plain).unwrap_or(0))
    } else {
        None
    }
}
