//! What the requests for `/owners/7` and `/owners/8` have in common, and which paths are files.

use std::borrow::Cow;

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
pub fn of(target: &str) -> Cow<'_, str> {
    let path = path_of(target);
    if !path.split('/').any(is_id) {
        return path.into();
    }
    let parts = path.split('/').map(|part| if is_id(part) { "{id}" } else { part });
    Vec::from_iter(parts).join("/").into()
}

/// A framework's route, after the start of the path that its application or router is mounted at.
pub fn complete(target: &str, pattern: &str) -> String {
    let parts = |text| Vec::from_iter(str::split(text, '/').filter(|part| !part.is_empty()));
    let (own, given) = (parts(path_of(target)), parts(pattern));
    let is_open = |part: &&str| part.contains(['*', '?']) || part.contains("...");
    let is_fixed = |part: &str| !part.contains(['{', ':', '[', '(']);
    let closed = given.iter().position(is_open).unwrap_or(given.len());
    let fits = |&start: &usize| {
        let mut pairs = given[..closed].iter().zip(&own[start..]);
        pairs.all(|(given, own)| !is_fixed(given) || given.eq_ignore_ascii_case(own))
    };
    // A wildcard may take any number of parts, so only what stands before it tells where it starts.
    let mut starts = own
        .len()
        .checked_sub(closed)
        .into_iter()
        .flat_map(|last| if closed == given.len() { last..=last } else { 0..=last });
    let mounted = own[..starts.find(fits).unwrap_or(0)].iter();
    let all = mounted.map(|&part| if is_id(part) { "{id}" } else { part }).chain(given);
    format!("/{}", Vec::from_iter(all).join("/"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_frameworks_route_follows_where_it_is_mounted() {
        for (target, pattern, route) in [
            ("/users/ann?a=/b", "/users/{name}", "/users/{name}"),
            ("/shop/api/users/ann/", "users/{name}", "/shop/api/users/{name}"),
            ("/teams/7/Users/ann", "/users/:name", "/teams/{id}/users/:name"),
            ("/shop/files/a/b", "/files/**", "/shop/files/**"),
            ("/a/b/c", "/[...slug]", "/[...slug]"),
            ("/old/ann", "/new/{name}", "/new/{name}"),
            ("/api", "/", "/api"),
            ("/", "/users/:name?", "/users/:name?"),
        ] {
            assert_eq!(super::complete(target, pattern), route);
        }
    }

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
