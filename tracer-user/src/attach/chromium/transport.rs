//! The browser's one WebSocket or pipe, and the messages on it.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    os::{fd::OwnedFd, unix::net::UnixStream},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};
use tungstenite::{
    WebSocket,
    protocol::{Role, WebSocketConfig},
};

use crate::process::Process;

const TIMEOUT: Duration = Duration::from_secs(10);
/// A message may hold a script, or an upload. Of a longer one only the start is read.
const MAX_MESSAGE: usize = 64 << 20;
/// Chromium hangs up rather than send more than this through its port.
const MAX_FRAME: usize = 256 << 20;
/// The method of what stands for a message that could not be read.
pub const UNREADABLE: &str = "unreadable";

/// One direction of the connection.
pub enum Transport {
    Port(Box<WebSocket<TcpStream>>),
    /// Each message ends with a NUL.
    Pipe(BufReader<UnixStream>),
}

impl Transport {
    pub fn connect(browser: &Process, address: SocketAddr) -> Result<Self> {
        let open = || {
            let socket = browser.in_its_network(|| Ok(TcpStream::connect(address)?))?;
            socket.set_read_timeout(Some(TIMEOUT))?;
            socket.set_nodelay(true)?;
            anyhow::Ok(socket)
        };
        let mut socket = open()?;
        socket.write_all(
            format!("GET /json/version HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes(),
        )?;
        let mut reply = BufReader::new(socket.take(64 << 10));
        reply.by_ref().lines().map_while(Result::ok).find(String::is_empty);
        let about: Value = serde_json::Deserializer::from_reader(reply)
            .into_iter()
            .next()
            .context("it does not answer")??;
        let url =
            about["webSocketDebuggerUrl"].as_str().context("its port is not for debugging")?;
        let config = WebSocketConfig::default()
            .max_message_size(Some(MAX_FRAME))
            .max_frame_size(Some(MAX_FRAME));
        let (socket, _) = tungstenite::client::client_with_config(url, open()?, Some(config))
            .map_err(|error| anyhow!("{error}"))?;
        socket.get_ref().set_read_timeout(None)?;
        Ok(Self::Port(socket.into()))
    }

    pub fn pipe(pipe: UnixStream) -> Self {
        Self::Pipe(BufReader::with_capacity(64 << 10, pipe))
    }

    pub fn is_pipe(&self) -> bool {
        matches!(self, Self::Pipe(_))
    }

    pub fn descriptor(&self) -> io::Result<OwnedFd> {
        match self {
            Self::Port(socket) => socket.get_ref().try_clone().map(OwnedFd::from),
            Self::Pipe(pipe) => pipe.get_ref().try_clone().map(OwnedFd::from),
        }
    }

    /// For another thread to write with. Chromium sends no pings, so the reader never writes.
    pub fn other_direction(&self) -> io::Result<Self> {
        let descriptor = self.descriptor()?;
        Ok(match self {
            Self::Port(_) => {
                Self::Port(WebSocket::from_raw_socket(descriptor.into(), Role::Client, None).into())
            }
            Self::Pipe(_) => Self::pipe(descriptor.into()),
        })
    }

    /// A connection that has closed shows in `receive`.
    pub fn send(&mut self, mut message: String) {
        match self {
            Self::Port(socket) => _ = socket.send(message.into()),
            Self::Pipe(pipe) => {
                message.push('\0');
                _ = pipe.get_mut().write_all(message.as_bytes())
            }
        }
    }

    pub fn receive(&mut self) -> Result<Value> {
        match self {
            Self::Port(socket) => Ok(parse(&socket.read()?.into_data())),
            Self::Pipe(pipe) => {
                let mut message = Vec::new();
                pipe.take(MAX_MESSAGE as u64).read_until(0, &mut message)?;
                if message.len() == MAX_MESSAGE && message.last() != Some(&0) {
                    pipe.skip_until(0)?;
                    return Ok(salvage(&message));
                }
                Ok(parse(message.strip_suffix(b"\0").context("it has hung up")?))
            }
        }
    }
}

fn parse(message: &[u8]) -> Value {
    if message.len() > MAX_MESSAGE {
        return salvage(message);
    }
    serde_json::from_slice(message)
        .or_else(|_| serde_json::from_str(&well_formed(message)))
        .unwrap_or_else(|_| salvage(message))
}

/// Chromium writes a page's bytes and strings as they are, with halves of surrogate pairs.
fn well_formed(message: &[u8]) -> String {
    let message = String::from_utf8_lossy(message);
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut mended, mut rest) = (String::with_capacity(message.len()), &*message);
    while let Some(at) = rest.find('\\') {
        mended.push_str(&rest[..at]);
        rest = &rest[at..];
        let (length, is_half) = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, false),
            (Some(0xd800..0xe000), _) => (6, true),
            _ => (if rest.starts_with("\\\\") { 2 } else { 1 }, false),
        };
        mended.push_str(if is_half { "\u{fffd}" } else { &rest[..length] });
        rest = &rest[length..];
    }
    mended + rest
}

/// What the start of a message says, so that neither a request nor a caller is left waiting.
fn salvage(message: &[u8]) -> Value {
    let head = String::from_utf8_lossy(&message[..message.len().min(256)]);
    let after = |key: &str, end: char| head.split_once(key)?.1.split(end).next();
    if head.starts_with(r#"{"id":"#) {
        let id = after(":", ',').and_then(|id| id.parse::<u64>().ok());
        return json!({ "id": id, "error": { "message": "it is too large, or cannot be read" } });
    }
    match after(r#""method":""#, '"') {
        Some(method @ "Fetch.requestPaused") => {
            json!({ "method": method, "params": { "requestId": after(r#""requestId":""#, '"') } })
        }
        method => json!({ "method": UNREADABLE, "params": { "method": method } }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_of_surrogate_pairs_and_stray_bytes_are_replaced() {
        let message = parse(b"[\"\\ud800x\\ud83d\\ude00\\udc00\\\\ud800\xff\\ud800\"]");
        assert_eq!(message[0], "\u{fffd}x\u{1f600}\u{fffd}\\ud800\u{fffd}\u{fffd}");
    }

    #[test]
    fn a_message_that_is_too_long_or_broken_still_names_who_waits() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        std::thread::spawn(move || {
            let head = r#"{"method":"Fetch.requestPaused","params":{"requestId":"job-1","x":""#;
            let body = "a".repeat(MAX_MESSAGE);
            write!(theirs, "{head}{body}\"}}}}\0{{\"id\":7,[\0{{\"id\":8}}\0")
        });
        let mut pipe = Transport::pipe(ours);
        assert_eq!(pipe.receive().unwrap()["params"]["requestId"], "job-1");
        let broken = pipe.receive().unwrap();
        assert!(broken["id"] == 7 && broken["error"].is_object());
        assert_eq!(pipe.receive().unwrap()["id"], 8);
        assert!(pipe.receive().is_err());
    }
}
