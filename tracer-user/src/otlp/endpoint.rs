//! Where a collector takes traces.

use std::{fmt, net::IpAddr};

use tracer_core::model::url;
use ureq::http::Uri;

use super::settings::{Variables, from_environment};

const BASE: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const WHOLE: &str = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT";
const DEFAULT: &str = "http://localhost:4318";
const PATH: &str = "/v1/traces";
const EXPECTED: &str = "write it with its scheme, as in http://localhost:4318";

#[derive(Clone)]
pub struct Endpoint {
    pub uri: Uri,
    /// Whether a flag named it, and not the environment.
    pub is_given: bool,
}

fn uri(text: &str) -> Option<Uri> {
    text.parse().ok().filter(|uri: &Uri| {
        let host_and_port = uri.authority().and_then(|it| it.as_str().rsplit('@').next());
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.host().is_some_and(|host| !host.is_empty())
            && (host_and_port == uri.host() || uri.port().is_some())
    })
}

fn with_standard_path(base: &str) -> Option<Uri> {
    let (base, query) = base.split_at(base.find('?').unwrap_or(base.len()));
    uri(base).and(uri(&format!("{}{PATH}{query}", base.trim_end_matches('/'))))
}

impl Endpoint {
    /// With no URL, the environment gives one.
    pub fn from_flag(text: &str) -> Result<Self, String> {
        Self::parse(text, &from_environment)
    }

    /// A URL without a path gets the standard one. With no URL, the variables name it.
    fn parse(text: &str, variables: Variables) -> Result<Self, String> {
        let base = variables(BASE);
        if text.is_empty() {
            let (name, uri) = match variables(WHOLE) {
                Some(whole) => (WHOLE, uri(&whole)),
                None => (BASE, with_standard_path(base.as_deref().unwrap_or(DEFAULT))),
            };
            let uri = uri.ok_or(format!("{name} is no URL: {EXPECTED}"))?;
            return Ok(Self { uri, is_given: false });
        }
        let given = uri(text).ok_or(EXPECTED)?;
        // As in `--otlp $OTEL_EXPORTER_OTLP_ENDPOINT`.
        let is_the_base = base.as_deref() == Some(text) && !given.path().ends_with(PATH);
        let is_base = is_the_base || (given.path() == "/" && given.query().is_none());
        let uri = if is_base { with_standard_path(text).ok_or(EXPECTED)? } else { given };
        Ok(Self { uri, is_given: true })
    }

    pub fn is_local(&self) -> bool {
        let host = self.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }

    /// What a 404 may mean.
    pub fn hint(&self) -> Option<String> {
        let is_unusual = !self.uri.path().ends_with(PATH);
        is_unusual.then(|| format!("; a URL with a path is used as it is, so add {PATH} to a base"))
    }
}

/// Without a user, a password or a query, which may be secrets.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let authority = self.uri.authority().and_then(|it| it.as_str().rsplit('@').next());
        let (scheme, path) = (self.uri.scheme_str(), url::for_storage(self.uri.path()));
        write!(f, "{}://{}{path}", scheme.unwrap_or_default(), authority.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str, set: &[(&str, &str)]) -> Result<String, String> {
        let variables = |name: &str| set.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        Endpoint::parse(text, &variables).map(|endpoint| endpoint.to_string())
    }

    #[test]
    fn an_endpoint_gets_the_standard_path_and_is_shown_without_secrets() {
        let shown = |text| shown(text, &[]);
        assert_eq!(shown("http://localhost:4318/").unwrap(), "http://localhost:4318/v1/traces");
        assert_eq!(shown("https://me:pw@a.example/in?key=k").unwrap(), "https://a.example/in");
        assert_eq!(shown("http://a/in/x7Kq9ZpL2mVt4RbW8nYc3HdF").unwrap(), "http://a/in/***");
        assert!(
            ["localhost:4318", "grpc://a:1", "http://a:b"].map(shown).iter().all(Result::is_err)
        );
    }

    #[test]
    fn a_base_gets_the_path_and_the_variable_for_traces_does_not() {
        let base = (BASE, "http://a/otlp/");
        for (flag, set, expected) in [
            ("", &[][..], "http://localhost:4318/v1/traces"),
            ("", &[base], "http://a/otlp/v1/traces"),
            ("", &[base, (WHOLE, "http://b")], "http://b/"),
            ("http://a/otlp/", &[base], "http://a/otlp/v1/traces"),
            ("http://c/in", &[base, (WHOLE, "http://b")], "http://c/in"),
        ] {
            assert_eq!(shown(flag, set).as_deref(), Ok(expected));
        }
        assert!(shown("", &[(BASE, "a:4318")]).unwrap_err().starts_with(BASE));
    }
}
