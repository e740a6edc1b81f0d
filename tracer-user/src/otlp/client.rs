//! One request to a collector, and what its answer means by the OTLP/HTTP specification.

use std::{
    env, fmt, fs,
    net::IpAddr,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use tracer_core::export::otlp;
use ureq::{
    Agent,
    http::{HeaderName, HeaderValue, Response, Uri},
    tls::{PemItem, RootCerts, TlsConfig},
};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER: u64 = 64 << 10;
const HEADERS: &str = "OTEL_EXPORTER_OTLP_HEADERS";
const CERTIFICATE: &str = "OTEL_EXPORTER_OTLP_CERTIFICATE";

/// Where a collector takes traces.
#[derive(Clone)]
pub struct Endpoint(Uri);

impl Endpoint {
    /// A URL without a path gets the standard one.
    pub fn parse(text: &str) -> Result<Self, String> {
        let is_usable = |uri: &Uri| {
            let host_and_port = uri.authority().and_then(|it| it.as_str().rsplit('@').next());
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.host().is_some_and(|host| !host.is_empty())
                && (host_and_port == uri.host() || uri.port().is_some())
        };
        let expected = "write it with its scheme, as in http://localhost:4318";
        let uri: Uri = text.parse().ok().filter(is_usable).ok_or(expected)?;
        if uri.path() != "/" || uri.query().is_some() {
            return Ok(Self(uri));
        }
        let whole = format!("{}/v1/traces", text.trim_end_matches('/'));
        whole.parse().map(Self).map_err(|_| expected.into())
    }

    fn is_local(&self) -> bool {
        let host = self.0.host().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

/// Without a user, a password or a query, which may be secrets.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let authority = self.0.authority().and_then(|it| it.as_str().rsplit('@').next());
        let scheme = self.0.scheme_str().unwrap_or_default();
        write!(f, "{scheme}://{}{}", authority.unwrap_or_default(), self.0.path())
    }
}

pub enum Outcome {
    /// Those that it rejected must not be sent again. A message without any is a warning.
    Taken {
        rejected: u64,
        message: String,
    },
    /// Sending the same again would not help.
    Refused(String),
    Unavailable {
        why: String,
        retry_after: Option<Duration>,
    },
}

pub struct Client {
    agent: Agent,
    endpoint: Endpoint,
    headers: Vec<(HeaderName, HeaderValue)>,
}

fn header(pair: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = pair.split_once('=')?;
    let value: Vec<u8> = percent_encoding::percent_decode_str(value.trim()).collect();
    Some((name.trim().parse().ok()?, HeaderValue::from_bytes(&value).ok()?))
}

fn trusted_roots() -> Result<RootCerts> {
    let Some(path) = env::var_os(CERTIFICATE) else { return Ok(RootCerts::WebPki) };
    let failure = || format!("cannot read {}, which {CERTIFICATE} names", path.display());
    let pem = fs::read(&path).with_context(failure)?;
    let certificate = |item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    };
    let roots: Vec<_> = ureq::tls::parse_pem(&pem).filter_map(certificate).collect();
    roots.first().context("it holds no PEM certificate").with_context(failure)?;
    Ok(roots.into())
}

impl Client {
    pub fn new(endpoint: &Endpoint) -> Result<Self> {
        let headers = env::var(HEADERS).unwrap_or_default();
        let headers = headers.split(',').filter(|pair| !pair.trim().is_empty()).map(header);
        let headers = (headers.collect::<Option<_>>())
            .with_context(|| format!("{HEADERS} is not a list as in name=value,name=value"))?;
        let config = Agent::config_builder()
            .user_agent(concat!("ajaxtrace/", env!("CARGO_PKG_VERSION")))
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(ureq::Proxy::try_from_env().filter(|_| !endpoint.is_local()))
            .tls_config(TlsConfig::builder().root_certs(trusted_roots()?).build());
        Ok(Self { agent: config.build().into(), endpoint: endpoint.clone(), headers })
    }

    pub fn post(&self, gzipped_protobuf: &[u8]) -> Outcome {
        let request = (self.agent.post(&self.endpoint.0))
            .content_type("application/x-protobuf")
            .header("content-encoding", "gzip");
        let request = self.headers.iter().fold(request, |it, (name, value)| it.header(name, value));
        match request.send(gzipped_protobuf) {
            Ok(response) => outcome(response),
            Err(error) => Outcome::Unavailable { why: error.to_string(), retry_after: None },
        }
    }
}

fn outcome(mut response: Response<ureq::Body>) -> Outcome {
    let body =
        response.body_mut().with_config().limit(MAX_ANSWER).read_to_vec().unwrap_or_default();
    let status = response.status();
    let reason = otlp::reason(&body).map(|reason| format!(": {reason}"));
    let why = format!("it answered {status}{}", reason.unwrap_or_default());
    match status.as_u16() {
        200..300 => match otlp::rejected(&body) {
            Some((rejected, message)) => Outcome::Taken { rejected, message },
            None if response.body().mime_type() == Some("application/json") => {
                Outcome::Taken { rejected: 0, message: String::new() }
            }
            None => Outcome::Refused(format!("it answered {status}, but not in OTLP")),
        },
        429 | 502 | 503 | 504 => {
            let header = response.headers().get("retry-after").and_then(|it| it.to_str().ok());
            Outcome::Unavailable { why, retry_after: header.and_then(delay) }
        }
        _ => Outcome::Refused(why),
    }
}

fn delay(retry_after: &str) -> Option<Duration> {
    let until_date =
        || httpdate::parse_http_date(retry_after).ok()?.duration_since(SystemTime::now()).ok();
    retry_after.parse().ok().map(Duration::from_secs).or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_gets_the_standard_path_and_is_shown_without_secrets() {
        let shown = |text| Endpoint::parse(text).map(|endpoint| endpoint.to_string());
        assert_eq!(shown("http://localhost:4318/").unwrap(), "http://localhost:4318/v1/traces");
        assert_eq!(shown("https://me:pw@a.example/in?key=k").unwrap(), "https://a.example/in");
        assert!(
            ["localhost:4318", "grpc://a:1", "http://a:b"].map(shown).iter().all(Result::is_err)
        );
    }
}
