//! The hashes by which pages check their scripts, with `integrity` or a security policy.

use std::{collections::HashSet, sync::Mutex};

use sha2::{Digest, Sha256, Sha384, Sha512};

use super::protocol::lock;

const MAX_HASHES: usize = 100_000;
/// In characters, of a hash with escapes in it.
const MAX_WRITTEN: usize = 256;

/// In base64 without padding.
#[derive(Default)]
pub struct Hashes(Mutex<HashSet<String>>);

impl Hashes {
    /// From HTML, a header, JSON or a script, each of which has its own escapes.
    pub fn note(&self, text: &str) {
        for kind in ["sha256-", "sha384-", "sha512-"] {
            for rest in text.split(kind).skip(1) {
                let written: String = rest.chars().take(MAX_WRITTEN).collect();
                let hash: String = html_escape::decode_html_entities(&written)
                    .replace("\\u002B", "+")
                    .replace("\\u002b", "+")
                    .replace("\\/", "/")
                    .replace('-', "+")
                    .replace('_', "/")
                    .chars()
                    .take_while(|&c| c.is_ascii_alphanumeric() || "+/".contains(c))
                    .collect();
                let mut hashes = lock(&self.0);
                if hashes.len() < MAX_HASHES && [43, 64, 86].contains(&hash.len()) {
                    hashes.insert(hash);
                }
            }
        }
    }

    /// Whether a page may check this code. Once hashes have been forgotten, it may check any.
    pub fn pin(&self, code: &str) -> bool {
        // A browser hashes an inline script after it has normalised the line ends.
        let normalised = || code.replace("\r\n", "\n").replace('\r', "\n");
        let count = lock(&self.0).len();
        count >= MAX_HASHES
            || (count > 0 && (self.has(code) || (code.contains('\r') && self.has(&normalised()))))
    }

    fn has(&self, code: &str) -> bool {
        let is_known =
            |digest: &[u8]| lock(&self.0).contains(&data_encoding::BASE64_NOPAD.encode(digest));
        is_known(&Sha256::digest(code))
            || is_known(&Sha384::digest(code))
            || is_known(&Sha512::digest(code))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_is_found_however_it_is_escaped() {
        let hash = "47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=";
        for (plain, escaped) in [("+", "+"), ("+", "&#x2B;"), ("+", "\\u002B"), ("/", "\\/")] {
            let hashes = Hashes::default();
            hashes.note(&format!("integrity=\"sha256-{}\"", hash.replace(plain, escaped)));
            assert!(hashes.pin("") && !hashes.pin("f()"), "{escaped}");
        }
    }
}
