//! One request to a collector, and what its answer means by the OTLP/HTTP specification.

use std::time::{Duration, SystemTime};

use tracer_core::export::otlp::{self, Encoding};
use ureq::{
    Agent,
    http::{HeaderName, HeaderValue, Response},
};

use super::{Endpoint, settings::Settings};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER: u64 = 64 << 10;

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
    encoding: Encoding,
}

impl Client {
    pub fn new(endpoint: &Endpoint, settings: Settings) -> Self {
        let Settings { headers, timeout, encoding, tls, proxy } = settings;
        let config = Agent::config_builder()
            .user_agent(concat!("ajaxtrace/", env!("CARGO_PKG_VERSION")))
            .timeout_global(Some(timeout.unwrap_or(TIMEOUT)).filter(|time| !time.is_zero()))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(proxy)
            .tls_config(tls);
        Self { agent: config.build().into(), endpoint: endpoint.clone(), headers, encoding }
    }

    pub fn post(&self, body: &[u8]) -> Outcome {
        let Encoding { is_json, is_gzip } = self.encoding;
        let content_type = if is_json { "application/json" } else { "application/x-protobuf" };
        let mut request = self.agent.post(&self.endpoint.uri).content_type(content_type);
        if is_gzip {
            request = request.header("content-encoding", "gzip");
        }
        let request = self.headers.iter().fold(request, |it, (name, value)| it.header(name, value));
        match request.send(body) {
            Ok(response) => self.outcome(response),
            Err(error) => Outcome::Unavailable { why: error.to_string(), retry_after: None },
        }
    }

    fn outcome(&self, mut response: Response<ureq::Body>) -> Outcome {
        let body =
            response.body_mut().with_config().limit(MAX_ANSWER).read_to_vec().unwrap_or_default();
        let status = response.status();
        let is_json = response.body().mime_type() == Some("application/json");
        let reason = otlp::reason(&body, is_json).map(|reason| format!(": {reason}"));
        let why = format!("it answered {status}{}", reason.unwrap_or_default());
        match status.as_u16() {
            200..300 => match otlp::rejected(&body, is_json) {
                Some((rejected, message)) => Outcome::Taken { rejected, message },
                None => Outcome::Refused(format!("it answered {status}, but not in OTLP")),
            },
            429 | 502 | 503 | 504 => {
                let header = response.headers().get("retry-after").and_then(|it| it.to_str().ok());
                Outcome::Unavailable { why, retry_after: header.and_then(delay) }
            }
            404 => Outcome::Refused(why + &self.endpoint.hint().unwrap_or_default()),
            _ => Outcome::Refused(why),
        }
    }
}

fn delay(retry_after: &str) -> Option<Duration> {
    let until_date =
        || httpdate::parse_http_date(retry_after).ok()?.duration_since(SystemTime::now()).ok();
    retry_after.parse().ok().map(Duration::from_secs).or_else(until_date)
}
