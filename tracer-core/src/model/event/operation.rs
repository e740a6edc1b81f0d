//! What events tell of an operation: a request, a query or a message.
//! These types are part of the recording format too.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::Token;
use crate::model::{Protocol, context::TraceParent, url::MaskedTarget};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    pub token: Token,
    /// The caller, if it is not the innermost call.
    pub cause: Option<Token>,
    pub method: String,
    pub target: MaskedTarget,
    pub origin: String,
    pub protocol: Protocol,
}

/// The request has its connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connected {
    pub token: Token,
    pub socket: Option<Socket>,
    pub traceparent: Option<TraceParent>,
    /// Whether it is certain that none of the request has been written yet.
    pub is_unsent: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Served {
    pub token: Token,
    pub method: String,
    pub target: MaskedTarget,
    pub socket: Option<Socket>,
    pub traceparent: Option<TraceParent>,
    /// Whether requests on its connection may overtake each other, as in HTTP/2.
    pub multiplexed: bool,
    pub protocol: Protocol,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Socket {
    pub client: SocketAddr,
    pub server: SocketAddr,
}

impl Socket {
    /// From addresses as runtimes print them: perhaps with a zone, or as IPv4 mapped into IPv6.
    pub fn parse(client: (&str, u16), server: (&str, u16)) -> Option<Self> {
        let parse = |(address, port): (&str, u16)| {
            let without_zone = || address.split('%').next()?.parse().ok();
            let address: std::net::IpAddr = address.parse().ok().or_else(without_zone)?;
            Some(SocketAddr::new(address.to_canonical(), port))
        };
        Some(Self { client: parse(client)?, server: parse(server)? })
    }
}
