//! Finds secrets within a piece of a URL, beneath any layers of escapes and base64.

use std::borrow::Cow;

use super::{MASK, names};

/// What lies beneath more layers of base64 counts as a secret.
const MAX_LAYERS: usize = 4;
/// Enough for `pw=x`.
const MIN_BASE64: usize = 6;
/// In characters. Shorter ones are mostly the ids of records.
const MIN_RANDOM: usize = 24;
const MIN_ANNOUNCED: usize = 16;
const MAX_NAME: usize = 64;

/// No encoding and no structure can be written with these alone.
pub fn is_plain(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-' | 0x80..)
}

/// Whether what would have shown it to be a secret may have been cut off.
pub fn may_go_on(text: &str) -> bool {
    !text.bytes().all(is_plain)
}

/// Whether it holds a secret's name and value, or a URL with a user.
pub fn is_marked(text: &str) -> bool {
    in_any_layer(text, 0, &|text, layer| {
        // Most of what is decoded as base64 is noise, in which two slashes alone are too common.
        let start = if layer == 0 { "//" } else { "://" };
        let has_user =
            || text.match_indices(start).any(|(at, _)| starts_with_user(&text[at + start.len()..]));
        text.bytes().any(|byte| matches!(byte, b'=' | b':' | b'@' | b'"' | b'<'))
            && (has_user() || after_name(text, layer).is_some() || is_document_with_secret(text))
    })
}

/// Whether it holds a JWT, or something else that is long and random.
pub fn holds_token(text: &str) -> bool {
    text.len() >= MIN_ANNOUNCED
        && in_any_layer(text, 0, &|text, _| {
            let is_jwt = |(at, _)| {
                text[at..].bytes().take_while(|&it| sextet(it).is_some()).count() >= MIN_ANNOUNCED
            };
            text.match_indices("eyJ").any(is_jwt) || runs(text).any(is_random)
        })
}

/// Whether it is as a UUID or a hash is, and no name such as `signInWithPassword`.
pub fn is_long_id(text: &str) -> bool {
    let capitals = || text.bytes().filter(u8::is_ascii_uppercase).count();
    text.len() >= MIN_ANNOUNCED
        && (text.bytes().any(|byte| byte.is_ascii_digit()) || capitals() > text.len() / 4)
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_=%".contains(&byte))
}

pub fn is_unclosed(text: &str) -> bool {
    let text = unescaped(text);
    let count = |set: &[u8]| text.bytes().filter(|byte| set.contains(byte)).count();
    count(b"{[") > count(b"}]") || count(b"\"") % 2 == 1
}

/// Of what follows a URL's `//`. A password may hold a slash, or be cut off before its `@`.
pub fn starts_with_user(text: &str) -> bool {
    let authority = text.split(['/', '?', '#']).next().unwrap_or_default();
    let past_address = authority.split_once(']').filter(|_| text.starts_with('['));
    let port = past_address.map_or(authority, |it| it.1).split_once(':').map(|(_, port)| port);
    let is_password = |port: &str| {
        let after_digits = port.trim_start_matches(|it: char| it.is_ascii_digit());
        let is_number =
            after_digits.len() < port.len() && after_digits.starts_with(['"', '&', ';', ',', ' ']);
        !after_digits.is_empty() && !is_number
    };
    authority.rfind('@').is_some_and(|at| at > 0) || port.is_some_and(is_password)
}

/// Where the first value with a secret's name begins.
pub fn after_secret_name(text: &str) -> Option<usize> {
    after_name(text, 0)
}

fn after_name(text: &str, layer: usize) -> Option<usize> {
    let is_secret = |&at: &usize| {
        let before = text[..at].trim_end_matches(['"', '\'', '\\', ' ', '+', ']']);
        let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.[]".contains(byte);
        let length = before.bytes().rev().take(MAX_NAME).take_while(in_name).count();
        let name = &before[before.len() - length..];
        // A parameter of the path has its mask by now.
        let is_masked = text[at + 1..]
            .strip_prefix(MASK)
            .is_some_and(|it| it.is_empty() || it.starts_with(['/', ';']));
        !is_masked && (names::is_secret(name) || (layer > 0 && names::ends_as_secret(name)))
    };
    text.match_indices(['=', ':']).map(|(at, _)| at).find(is_secret).map(|at| at + 1)
}

/// In JSON or XML a name may stand anywhere, as in `{"value": "…", "name": "password"}`.
fn is_document_with_secret(text: &str) -> bool {
    let mut words = text.split(|it: char| !it.is_ascii_alphanumeric() && !"_-".contains(it));
    ["{\"", "[\"", "\":", "\\\"", "</"].iter().any(|mark| text.contains(mark))
        && words.any(names::is_secret)
}

fn in_any_layer(text: &str, layer: usize, holds: &dyn Fn(&str, usize) -> bool) -> bool {
    if text.bytes().all(|byte| is_plain(byte) || byte == b'/') {
        return false;
    }
    let plain = unescaped(text);
    // Base64 may follow other letters, so each of its four alignments is tried.
    let muted_callers = |run: &str| {
        let holds_from = |start| in_any_layer(&from_base64(&run[start..]), layer + 1, holds);
        layer == MAX_LAYERS || (0..4).any(holds_from)
    };
    let is_base64 =
        |run: &&str| run.len() >= MIN_BASE64 && run.bytes().any(|it| it.is_ascii_uppercase());
    holds(&plain, layer)
        || (plain.len() < text.len() && holds(text, layer))
        || runs(&plain).filter(is_base64).any(muted_callers)
}

/// Undoes `%41`, `%u0041` and `\u0041`, however often and however partly they were applied.
pub fn unescaped(text: &str) -> Cow<'_, str> {
    if !text.bytes().any(|byte| byte == b'%' || byte == b'\\') {
        return text.into();
    }
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let mut bytes = Vec::with_capacity(text.len());
    for byte in text.bytes() {
        bytes.push(byte);
        loop {
            let (length, digits) = match bytes[..] {
                [.., b'%', high, low] => (3, digit(high).zip(digit(low))),
                [.., b'%' | b'\\', b'u', b'0', b'0', high, low] => (6, digit(high).zip(digit(low))),
                [.., b'\\', b'/'] => (2, Some((2, 15))),
                _ => break,
            };
            let Some((high, low)) = digits else { break };
            bytes.truncate(bytes.len() - length);
            bytes.push((high << 4 | low) as u8);
        }
    }
    as_ascii(bytes).into()
}

/// Only ASCII has a meaning here.
fn as_ascii(bytes: impl IntoIterator<Item = u8>) -> String {
    bytes.into_iter().map(|byte| if byte.is_ascii() { byte.into() } else { '~' }).collect()
}

/// Of either alphabet of base64.
fn sextet(byte: u8) -> Option<u8> {
    Some(match byte {
        b'A'..=b'Z' => byte - b'A',
        b'a'..=b'z' => byte - b'a' + 26,
        b'0'..=b'9' => byte - b'0' + 52,
        b'+' | b'-' => 62,
        b'/' | b'_' => 63,
        _ => return None,
    })
}

fn runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it| u8::try_from(it).ok().and_then(sextet).is_none())
}

/// A decoder from a library would refuse a mixed alphabet, and an end that was cut.
fn from_base64(run: &str) -> String {
    let (mut bits, mut count) = (0u32, 0);
    as_ascii(run.bytes().filter_map(sextet).filter_map(|sextet| {
        (bits, count) = (bits << 6 | u32::from(sextet), count + 6);
        (count >= 8).then(|| {
            count -= 8;
            (bits >> count) as u8
        })
    }))
}

/// Whether some stretch keeps changing between capitals, small letters and digits, and has few
/// words. A hash or a UUID has only one case.
fn is_random(run: &str) -> bool {
    let kind = |byte: &u8| (byte.is_ascii_lowercase(), byte.is_ascii_uppercase());
    run.as_bytes().windows(MIN_RANDOM).any(|stretch| {
        let count = |holds: fn(&u8) -> bool| stretch.iter().filter(|byte| holds(byte)).count();
        let changes = |pair: &&[u8]| {
            pair.iter().all(u8::is_ascii_alphanumeric) && kind(&pair[0]) != kind(&pair[1])
        };
        let in_words =
            || stretch.split(|it| !it.is_ascii_lowercase()).map(<[u8]>::len).filter(|&it| it >= 3);
        count(u8::is_ascii_uppercase) >= 4
            && count(u8::is_ascii_lowercase) >= 4
            && stretch.windows(2).filter(changes).count() >= MIN_RANDOM / 3
            && in_words().sum::<usize>() < MIN_RANDOM * 2 / 5
    })
}
