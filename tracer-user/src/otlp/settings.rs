//! The standard `OTEL_EXPORTER_OTLP_*` variables, and those that name a proxy.
//!
//! See <https://opentelemetry.io/docs/specs/otel/protocol/exporter/>.

use std::{env, fs, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use rustls::{
    crypto::aws_lc_rs,
    pki_types::{PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use tracer_core::export::otlp::Encoding;
use ureq::{
    Proxy,
    http::{HeaderName, HeaderValue},
    tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig},
};

use super::Endpoint;
use crate::messages::{refusal, warn};

pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// An empty variable counts as one that is not set.
pub fn from_environment(name: &str) -> Option<String> {
    let value = env::var_os(name)?;
    Some(value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

pub struct Settings {
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// `None` if it is not set. Zero is no limit.
    pub timeout: Option<Duration>,
    pub encoding: Encoding,
    pub tls: TlsConfig,
    pub proxy: Option<Proxy>,
}

struct Setting {
    name: String,
    value: String,
}

impl Setting {
    /// The form for traces outranks the general one.
    fn find(suffix: &str, variables: Variables) -> Option<Self> {
        ["TRACES_", ""].into_iter().find_map(|signal| {
            let name = format!("OTEL_EXPORTER_OTLP_{signal}{suffix}");
            Some(Self { value: variables(&name)?, name })
        })
    }

    /// The specification has a value that is not understood ignored, with a warning.
    fn parse<T>(&self, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let parsed = parse(&self.value.to_lowercase());
        if parsed.is_none() {
            warn(format_args!("{} is ignored, as it is not {expected}", self.name));
        }
        parsed
    }

    /// The message leaves out the value, which by mistake may be the key itself.
    fn file<T>(&self, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let parsed = fs::read(&self.value).map_err(Into::into).and_then(|pem| parse(&pem));
        parsed.with_context(|| format!("cannot read the file that {} names", self.name))
    }
}

impl Settings {
    pub fn read(endpoint: &Endpoint, variables: Variables) -> Result<Self> {
        let find = |suffix| Setting::find(suffix, variables);
        let millis = |text: &str| text.parse().ok().map(|it: u32| Duration::from_millis(it.into()));
        let is_gzip = |text: &str| ["none", "gzip"].contains(&text).then_some(text == "gzip");
        let is_json = |text: &str| {
            ["http/protobuf", "http/json"].contains(&text).then_some(text == "http/json")
        };
        let protocol = find("PROTOCOL");
        if let Some(Setting { name, value }) = &protocol
            && value.eq_ignore_ascii_case("grpc")
            && !endpoint.is_given
        {
            let cause = format!("{name} asks for gRPC, and ajaxtrace sends only over HTTP");
            return Err(refusal(cause, "give the URL of the collector's HTTP port, usually 4318"));
        }
        let encoding = Encoding {
            is_json: protocol.and_then(|it| it.parse("http/protobuf or http/json", is_json))
                == Some(true),
            is_gzip: find("COMPRESSION").and_then(|it| it.parse("gzip or none", is_gzip))
                != Some(false),
        };
        let roots = find("CERTIFICATE").map(|it| it.file(certificates)).transpose()?;
        let tls = TlsConfig::builder()
            .root_certs(roots.map_or(RootCerts::WebPki, RootCerts::from))
            .client_cert(client_certificate(find("CLIENT_CERTIFICATE"), find("CLIENT_KEY"))?);
        Ok(Self {
            headers: find("HEADERS").map(headers).transpose()?.unwrap_or_default(),
            timeout: find("TIMEOUT").and_then(|it| it.parse("a number of milliseconds", millis)),
            encoding,
            tls: tls.build(),
            proxy: proxy(endpoint, variables)?,
        })
    }
}

fn headers(Setting { name, value }: Setting) -> Result<Vec<(HeaderName, HeaderValue)>> {
    let header = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let value: Vec<u8> = percent_encoding::percent_decode_str(value.trim()).collect();
        let mut value = HeaderValue::from_bytes(&value).ok()?;
        value.set_sensitive(true);
        Some((name.trim().parse().ok()?, value))
    };
    let headers = value.split(',').filter(|pair| !pair.trim().is_empty()).map(header);
    (headers.collect::<Option<_>>())
        .with_context(|| format!("{name} is not a list as in name=value,name=value"))
}

fn certificates(pem: &[u8]) -> Result<Vec<Certificate<'static>>> {
    let certificate = |item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    };
    let all: Vec<_> = ureq::tls::parse_pem(pem).filter_map(certificate).collect();
    Some(all).filter(|all| !all.is_empty()).context("it holds no PEM certificate")
}

fn client_certificate(chain: Option<Setting>, key: Option<Setting>) -> Result<Option<ClientCert>> {
    let (chain, key) = match (chain, key) {
        (None, None) => return Ok(None),
        (Some(chain), Some(key)) => (chain.file(certificates)?, key),
        (Some(one), None) | (None, Some(one)) => {
            bail!("{} is set, and a client needs both a certificate and its key", one.name)
        }
    };
    key.file(|pem| {
        let key = PrivateKeyDer::from_pem_slice(pem).ok().context("it holds no plain PEM key")?;
        // ureq would panic at such a key, on the first request.
        let ders = chain.iter().map(|it| it.der().to_vec().into()).collect();
        CertifiedKey::from_der(ders, key, &aws_lc_rs::default_provider())
            .map_err(|error| anyhow!("the key does not fit the client's certificate ({error})"))?;
        Ok(Some(ClientCert::new_with_certs(&chain, PrivateKey::from_pem(pem)?)))
    })
}

fn proxy(endpoint: &Endpoint, variables: Variables) -> Result<Option<Proxy>> {
    // ureq knows `NO_PROXY`, but takes the first proxy that it finds for every scheme.
    let is_exempt = Proxy::try_from_env().is_some_and(|any| any.is_no_proxy(&endpoint.uri));
    let own = format!("{}_proxy", endpoint.uri.scheme_str().unwrap_or_default());
    let names =
        [&*own, "all_proxy"].into_iter().flat_map(|name| [name.into(), name.to_uppercase()]);
    let mut set = names.filter_map(|name| Some((variables(&name)?, name)));
    let chosen = set.next().filter(|_| !is_exempt && !endpoint.is_local());
    let parse = |(url, name): (String, String)| {
        let is_http =
            |proxy: &Proxy| proxy.uri().scheme_str().is_some_and(|it| it.starts_with("http"));
        Proxy::new(&url)
            .ok()
            .filter(is_http)
            .with_context(|| format!("{name} is no HTTP proxy's URL"))
    };
    chosen.map(parse).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheme_has_its_own_proxy_and_loopback_none() {
        let chosen = |url: &str, set: &[&str]| {
            let endpoint = Endpoint { uri: url.parse().unwrap(), is_given: true };
            let variables = |name: &str| set.contains(&name).then(|| format!("http://{name}:1"));
            proxy(&endpoint, &variables).unwrap().map(|proxy| proxy.host().to_owned())
        };
        let all = ["HTTPS_PROXY", "http_proxy", "ALL_PROXY"];
        assert_eq!(chosen("http://collector.test", &all[..1]), None);
        assert_eq!(chosen("http://collector.test", &all).unwrap(), "http_proxy");
        assert_eq!(chosen("https://collector.test", &all).unwrap(), "HTTPS_PROXY");
        assert_eq!(chosen("https://collector.test", &all[1..]).unwrap(), "ALL_PROXY");
        assert_eq!(chosen("https://[::1]", &all), None);
    }
}
