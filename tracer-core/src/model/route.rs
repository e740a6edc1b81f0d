//! What the requests for `/owners/7` and `/owners/8` have in common, and which paths are files.

use super::url::path_of;

/// Of hexadecimal digits. A shorter part may be a word, such as `decade` or `b2b`.
const SHORTEST_HASH: usize = 12;

const STATIC_ASSETS: &[&str] = &[
    "css", "js", "mjs", "map", "png", "jpg", "jpeg", "gif", "svg", "ico", "webp", "woff", "woff2",
    "avif", "ttf", "cjs", "jsx", "ts", "tsx", "vue", "svelte", "scss",
];

/// How the paths start of the modules that Vite and Angular make up.
const DEV_SERVERS: &[&str] = &["/@vite/", "/@react-refresh", "/@id/", "/@fs/", "/@ng/"];

pub fn is_asset(target: &str) -> bool {
    let path = path_of(target);
    DEV_SERVERS.iter().any(|start| path.starts_with(start))
        || path.rsplit_once('.').is_some_and(|it| STATIC_ASSETS.contains(&it.1))
}

fn is_id(part: &str) -> bool {
    let is_number = part.bytes().all(|byte| byte.is_ascii_digit());
    let is_hex = part.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    !part.is_empty() && (is_number || (is_hex && part.len() >= SHORTEST_HASH))
}

/// A target's path, with `{id}` for each number, UUID or hash.
pub fn of(target: &str) -> String {
    let parts = path_of(target).split('/').map(|part| if is_id(part) { "{id}" } else { part });
    Vec::from_iter(parts).join("/")
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_uuids_and_hashes_are_ids_and_words_are_not() {
        for (target, route) in [
            ("/owners/7/pets/12?sort=3", "/owners/{id}/pets/{id}"),
            ("/a/123e4567-e89b-12d3-a456-426614174000/", "/a/{id}/"),
            ("/blobs/507f1f77bcf86cd799439011", "/blobs/{id}"),
            ("/v2/b2b/decade/404.html", "/v2/b2b/decade/404.html"),
            ("/", "/"),
        ] {
            assert_eq!(super::of(target), route);
        }
    }
}
