//! What becomes of an attempt at a request, as `node/requests.js` tells it, and of a request that
//! `node/server.js` has taken.

use serde::Deserialize;
use tracer_core::{
    context::Context,
    event::{Action, Connected, End, Served, Socket, Token, TraceParent},
    url::MaskedUrl,
};

/// The client's address and port, then the server's.
pub type Ends = (String, u16, String, u16);

pub fn socket((client, client_port, server, server_port): &Ends) -> Option<Socket> {
    Socket::parse((client, *client_port), (server, *server_port))
}

/// Follows a request that was read through TLS, whose `traceparent` does not end in `-01`, or that
/// has a `tracestate`.
#[derive(Deserialize)]
pub struct Headers {
    id: u64,
    #[serde(default)]
    secure: bool,
    traceparent: Option<String>,
    tracestate: Option<String>,
}

impl Headers {
    fn action(self, token_of: impl Fn(u64) -> Token) -> Action {
        let context =
            Context::new(self.secure, self.traceparent.as_deref(), self.tracestate.as_deref());
        Action::Context(Box::new((token_of(self.id), context)))
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Step {
    Connected { id: u64, socket: Option<Ends>, traceparent: Option<String>, unsent: bool },
    Answered { id: u64, status: u16 },
    Completed { id: u64, failed: bool },
    Context(Headers),
}

impl Step {
    pub fn action(self, token_of: impl Fn(u64) -> Token) -> Action {
        match self {
            Self::Connected { id, socket: ends, traceparent, unsent } => {
                Action::Connected(Box::new(Connected {
                    token: token_of(id),
                    socket: ends.as_ref().and_then(socket),
                    traceparent: traceparent.as_deref().and_then(TraceParent::parse),
                    is_unsent: unsent,
                }))
            }
            Self::Context(headers) => headers.action(token_of),
            Self::Answered { id, status } => Action::Answered { token: token_of(id), status },
            Self::Completed { id, failed } => Action::Completed {
                token: token_of(id),
                end: if failed { End::Throw } else { End::Return },
            },
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Serving {
    Served {
        token: u64,
        method: String,
        target: String,
        socket: Option<Ends>,
        traceparent: Option<String>,
    },
    Finished {
        token: u64,
        status: u16,
    },
    ServedContext(Headers),
}

impl Serving {
    pub fn action(self, token_of: impl Fn(u64) -> Token) -> Action {
        match self {
            Self::Served { token, method, target, socket: ends, traceparent } => {
                Action::Served(Box::new(Served {
                    token: token_of(token),
                    method,
                    target: MaskedUrl::new(&target),
                    socket: ends.as_ref().and_then(socket),
                    traceparent: traceparent.as_deref().and_then(TraceParent::parse),
                    multiplexed: false,
                }))
            }
            Self::ServedContext(headers) => headers.action(token_of),
            Self::Finished { token, status } => Action::Finished { token: token_of(token), status },
        }
    }
}
