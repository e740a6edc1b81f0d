//! The URLs of pages, scripts and requests.

use ::url::{Host, Url};
use tracer_core::model::url;

/// The origin, without a user or a password, and the target. Only of HTTP.
///
/// These are recorded as Chromium wrote them. `Url` would escape some characters anew.
pub fn split(url: &str) -> Option<(String, &str)> {
    let (scheme, rest) = url.split_once("://").filter(|it| ["http", "https"].contains(&it.0))?;
    let rest = rest.split('#').next()?;
    let (authority, target) = rest.split_at(rest.find('/')?);
    Some((format!("{scheme}://{}", authority.rsplit('@').next()?), target))
}

/// Without a user, a password or a fragment.
pub fn plain(url: &str) -> String {
    split(url).map_or_else(|| name_of(url), |(origin, target)| origin + target)
}

/// What a script or a page is called. Any other URL than HTTP's may be the content itself.
pub fn name_of(url: &str) -> String {
    match (split(url), url.split_once(':')) {
        (Some((origin, target)), _) => {
            format!("{origin}{}", url::for_storage(url::path_of(target)))
        }
        (_, Some((scheme, _))) => format!("a {scheme:.20}: URL"),
        _ => "an unknown URL".to_owned(),
    }
}

pub fn same_origin(one: &str, other: &str) -> bool {
    matches!([one, other].map(Url::parse), [Ok(one), Ok(other)] if one.origin() == other.origin())
}

/// Whether its host's name alone says so.
pub fn is_loopback(origin: &str) -> bool {
    match Url::parse(origin).as_ref().map(Url::host) {
        Ok(Some(Host::Domain(name))) => name.rsplit('.').next() == Some("localhost"),
        Ok(Some(Host::Ipv4(address))) => address.is_loopback(),
        Ok(Some(Host::Ipv6(address))) => address.is_loopback(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_holds_neither_content_nor_secrets() {
        for (url, name) in [
            ("https://bob:pw@host/a.js?token=1#x", "https://host/a.js"),
            ("http://host/a.js#access_token=1", "http://host/a.js"),
            ("data:text/javascript,fetch('http://host/secret')", "a data: URL"),
            ("blob:http://host/1234", "a blob: URL"),
        ] {
            assert_eq!(name_of(url), name);
        }
    }
}
