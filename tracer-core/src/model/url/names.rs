//! The names under which secrets travel.

use super::values::unescaped;

/// A name that contains one of these is a secret's, unless it is there as part of an innocent word.
const PARTS: &[&str] = &[
    "token",
    "key",
    "secret",
    "pass",
    "pwd",
    "psw",
    "credential",
    "signature",
    "session",
    "sessid",
    "auth",
    "jwt",
    "saml",
    "assertion",
    "bearer",
    "csrf",
    "xsrf",
    "cookie",
    "verifier",
    "hmac",
];
const INNOCENT: &[&str] = &[
    "keyword",
    "keyboard",
    "keyframe",
    "keynote",
    "monkey",
    "hockey",
    "turkey",
    "passenger",
    "passive",
    "bypass",
    "compass",
    "author",
];

/// These count only as whole words, or `design` and `shipping` would be masked.
const WORDS: &[&str] = &[
    "sig", "sid", "sess", "otp", "totp", "mfa", "pin", "pw", "cred", "creds", "tok", "cvv", "cvc",
    "ssn",
];

/// These count at a name's end, as in OAuth's `code` and in `smsCode`.
const ENDINGS: &[&str] = &["code", "ticket"];
/// What they are no secret after.
const INNOCENT_CODES: &[&str] = &[
    "area", "bar", "country", "currency", "error", "iso", "item", "lang", "language", "locale",
    "post", "postal", "product", "region", "state", "status", "uni", "zip",
];

/// A long id under a name with one of these is a token. A short value, as in `state=open`, is none.
const BEFORE_TOKENS: &[&str] = &[
    "activat",
    "confirm",
    "hash",
    "hook",
    "invit",
    "login",
    "magic",
    "nonce",
    "recover",
    "reset",
    "share",
    "unsubscribe",
    "verif",
];

const ASSETS: &[&str] =
    &["js", "mjs", "cjs", "jsx", "ts", "tsx", "vue", "css", "map", "wasm", "woff2"];

/// Whether a parameter of this name holds a secret.
pub fn is_secret(name: &str) -> bool {
    let name = unescaped(name);
    let lowered;
    let lower = match name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        true => {
            lowered = name.to_ascii_lowercase();
            &*lowered
        }
        false => &*name,
    };
    has_secret_part(lower) || has_secret_ending(lower) || words(&name).any(is_secret_word)
}

fn has_secret_part(name: &str) -> bool {
    let has_part = |text: &str| PARTS.iter().any(|it| it.len() <= text.len() && text.contains(it));
    let without = |text: String, word: &&str| text.replace(word, " ");
    has_part(name)
        && (name.contains("authoriz")
            || name.contains("authoris")
            || has_part(&INNOCENT.iter().fold(name.to_owned(), without)))
}

fn has_secret_ending(name: &str) -> bool {
    fn letters(text: &str) -> &str {
        text.trim_end_matches(|it: char| !it.is_ascii_alphabetic())
    }
    let start = ENDINGS.iter().find_map(|ending| letters(name).strip_suffix(ending));
    start.is_some_and(|start| !INNOCENT_CODES.iter().any(|word| letters(start).ends_with(word)))
}

fn is_secret_word(word: &str) -> bool {
    WORDS.iter().any(|secret| secret.eq_ignore_ascii_case(word))
}

/// For a name whose start is not known.
pub fn ends_as_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    WORDS.iter().chain(ENDINGS).any(|word| name.ends_with(word))
}

/// `userOTPValue2` has `user`, `OTP` and `Value`.
fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|it: char| !it.is_ascii_alphabetic()).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let bytes = rest.as_bytes();
            let is_small = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_lowercase);
            let begins_word = |&at: &usize| !is_small(at) && (is_small(at - 1) || is_small(at + 1));
            let word;
            (word, rest) = rest.split_at((1..bytes.len()).find(begins_word).unwrap_or(bytes.len()));
            Some(word).filter(|word| !word.is_empty())
        })
    })
}

pub fn may_announce_token(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    BEFORE_TOKENS.iter().any(|part| lower.contains(part))
        || words(name).any(|word| word.eq_ignore_ascii_case("state"))
}

/// Whether it is written as forms write their fields' names.
pub fn is_ordinary(name: &str) -> bool {
    unescaped(name).bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.[]$;".contains(&byte))
}

/// A bundler puts hashes in the names of such files.
pub fn is_asset(segment: &str) -> bool {
    segment.rsplit_once('.').is_some_and(|(_, extension)| ASSETS.contains(&extension))
}
