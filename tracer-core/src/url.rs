//! What is kept of a URL.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// In characters. Both ends of a request are cut alike, so they still compare equal.
pub const MAX_TARGET: usize = 2048;

pub const MASK: &str = "***";

/// A parameter whose name contains one of these is a secret.
const SECRET_PARTS: &[&str] = &[
    "token",
    "key",
    "secret",
    "passw",
    "passphrase",
    "pwd",
    "credential",
    "signature",
    "session",
    "authorization",
    "jwt",
];

/// These count only as whole words, or `author` and `design` would be masked.
const SECRET_WORDS: &[&str] = &["auth", "pass", "sig", "sid", "otp"];

/// Masks the secrets in a request's path and query, and cuts it to a bounded length.
pub fn for_storage(target: &str) -> String {
    let may_be_long = target.len() > MAX_TARGET;
    let cut = may_be_long.then(|| Some(target.char_indices().nth(MAX_TARGET)?.0)).flatten();
    let mut rest = &target[..cut.unwrap_or(target.len())];
    rest = rest.strip_suffix('?').unwrap_or(rest);
    let mut kept = String::with_capacity(rest.len());
    let mut in_query = false;
    // A path has parameters too, as in `/cart;jsessionid=…`.
    while let Some(start) = rest.find(['?', '&', ';', '#']) {
        in_query |= rest[start..].starts_with('?');
        kept.push_str(&rest[..=start]);
        rest = &rest[start + 1..];
        let name_end = rest.find(['=', '?', '&', ';', '#']).unwrap_or(rest.len());
        let (name, value) = rest.split_at(name_end);
        if value.starts_with('=') && is_secret(name) {
            let ends: &[char] = if in_query { &['&'] } else { &[';', '/', '?'] };
            kept.extend([name, "=", MASK]);
            rest = &value[value.find(ends).unwrap_or(value.len())..];
        }
    }
    kept.push_str(rest);
    kept.extend(cut.map(|_| '…'));
    mask_user(kept)
}

/// A request to a proxy has a whole URL, which may hold `user:password@`.
fn mask_user(mut target: String) -> String {
    if !target.starts_with('/')
        && let Some(host) = target.find("://").map(|at| at + 3)
    {
        let authority = target[host..].split(['/', '?']).next().unwrap_or_default();
        if let Some(end) = authority.rfind('@') {
            target.replace_range(host..host + end, MASK);
        }
    }
    target
}

/// Whether a parameter of this name holds a secret.
pub fn is_secret(name: &str) -> bool {
    let mut name = Cow::from(name);
    if !name.bytes().all(|byte| byte.is_ascii_lowercase()) {
        name = percent_decode_str(&name).decode_utf8_lossy().to_lowercase().into();
    }
    SECRET_PARTS.iter().any(|part| part.len() <= name.len() && name.contains(part))
        || name.split(|c: char| !c.is_alphanumeric()).any(|word| SECRET_WORDS.contains(&word))
}

/// The target without its parameters.
pub fn path_of(target: &str) -> &str {
    target.split(['?', ';']).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_and_the_rest_is_kept() {
        for (target, kept) in [
            ("/v?id=duke&author=me", "/v?id=duke&author=me"),
            ("/v?access_token=a;b&id=1&API-Key=k", "/v?access_token=***&id=1&API-Key=***"),
            ("/v?pass%77ord=x&x-auth=y&token", "/v?pass%77ord=***&x-auth=***&token"),
            ("/cart;jsessionid=A1/item?n=1", "/cart;jsessionid=***/item?n=1"),
            ("/go?to=/next?secret=s&a=b", "/go?to=/next?secret=***&a=b"),
            ("http://me:pw@host/a@b", "http://***@host/a@b"),
            ("/empty?", "/empty"),
        ] {
            assert_eq!(for_storage(target), kept);
        }
    }

    #[test]
    fn a_long_target_is_cut_with_a_mark() {
        let kept = for_storage(&"é".repeat(MAX_TARGET + 1));
        assert_eq!(kept, "é".repeat(MAX_TARGET) + "…");
    }
}
