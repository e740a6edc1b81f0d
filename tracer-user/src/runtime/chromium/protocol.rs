//! The DevTools protocol, over the browser's one WebSocket or pipe.

use std::{
    collections::VecDeque,
    io::{BufRead, BufReader, ErrorKind, Read, Write},
    net::{SocketAddr, TcpStream},
    os::unix::net::UnixStream,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};
use tungstenite::{WebSocket, protocol::WebSocketConfig};

use crate::process::Process;

const PATIENCE: Duration = Duration::from_secs(10);
/// How long `next` waits.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A message may hold a script's whole source.
const MAX_MESSAGE: usize = 256 << 20;

/// The browser's own.
pub const BROWSER: &str = "";

enum Transport {
    Port(Box<WebSocket<TcpStream>>),
    /// Each message ends with a NUL. With what has come of the next.
    Pipe(BufReader<UnixStream>, Vec<u8>),
}

pub struct Protocol {
    transport: Transport,
    last_id: u64,
    /// What came while a call was being waited for.
    unread: VecDeque<Value>,
}

impl Protocol {
    /// Returns the browser's version too.
    pub fn connect(browser: &Process, address: SocketAddr) -> Result<(Self, String)> {
        let open = || {
            let socket = browser.in_its_network(|| Ok(TcpStream::connect(address)?))?;
            socket.set_read_timeout(Some(PATIENCE))?;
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
            .max_message_size(Some(MAX_MESSAGE))
            .max_frame_size(Some(MAX_MESSAGE));
        let (socket, _) = tungstenite::client::client_with_config(url, open()?, Some(config))
            .map_err(|error| anyhow!("{error}"))?;
        socket.get_ref().set_read_timeout(Some(POLL_INTERVAL))?;
        let version =
            about["Browser"].as_str().and_then(|it| it.rsplit('/').next()).unwrap_or_default();
        Ok((Self::over(Transport::Port(socket.into())), version.to_owned()))
    }

    /// The same for a browser that we started, whose pipe no one else can reach.
    pub fn through(pipe: UnixStream) -> Result<(Self, String)> {
        pipe.set_read_timeout(Some(POLL_INTERVAL))?;
        let mut protocol = Self::over(Transport::Pipe(BufReader::new(pipe), Vec::new()));
        // It may be slow to start.
        let mut tries = (0..3).map(|_| protocol.call(BROWSER, "Browser.getVersion", json!({})));
        let about = tries.find_map(Result::ok).context("it does not answer")?;
        let version = text(&about["product"]).rsplit('/').next().unwrap_or_default().to_owned();
        Ok((protocol, version))
    }

    fn over(transport: Transport) -> Self {
        Self { transport, last_id: 0, unread: VecDeque::new() }
    }

    /// Returns the id that the reply will have. A connection that has closed shows in `next`.
    pub fn send(&mut self, session: &str, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let mut message = json!({ "id": self.last_id, "method": method, "params": params });
        if session != BROWSER {
            message["sessionId"] = session.into();
        }
        match &mut self.transport {
            Transport::Port(socket) => _ = socket.send(message.to_string().into()),
            Transport::Pipe(pipe, _) => {
                _ = pipe.get_mut().write_all(format!("{message}\0").as_bytes())
            }
        }
        self.last_id
    }

    fn receive(&mut self) -> Result<Option<Value>> {
        let received = match &mut self.transport {
            Transport::Port(socket) => socket.read().map(|message| message.into_data()),
            Transport::Pipe(pipe, begun) => {
                match pipe.take((MAX_MESSAGE - begun.len()) as u64).read_until(0, begun) {
                    Ok(_) if begun.pop() == Some(0) => Ok(std::mem::take(begun).into()),
                    Ok(_) => Err(tungstenite::Error::ConnectionClosed),
                    Err(error) => Err(error.into()),
                }
            }
        };
        match received {
            Ok(bytes) => Ok(serde_json::from_slice(&bytes).ok()),
            Err(tungstenite::Error::Io(error))
                if [ErrorKind::WouldBlock, ErrorKind::Interrupted].contains(&error.kind()) =>
            {
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// An event or a reply, if one comes soon.
    pub fn next(&mut self) -> Result<Option<Value>> {
        self.unread.pop_front().map_or_else(|| self.receive(), |message| Ok(Some(message)))
    }

    /// Only for what the browser's own process answers: a page's may be waiting for us.
    pub fn call(&mut self, session: &str, method: &str, params: Value) -> Result<Value> {
        let own_url = params["url"].clone();
        let (id, began) = (self.send(session, method, params), Instant::now());
        while began.elapsed() < PATIENCE {
            let Some(mut message) = self.receive()? else { continue };
            let paused = &message["params"];
            if message["method"] == "Fetch.requestPaused" && paused["request"]["url"] == own_url {
                self.send(
                    BROWSER,
                    "Fetch.continueRequest",
                    json!({ "requestId": paused["requestId"] }),
                );
            } else if message["id"] != id {
                self.unread.push_back(message);
            } else if let Some(error) = message["error"]["message"].as_str() {
                bail!("{error}");
            } else {
                return Ok(message["result"].take());
            }
        }
        bail!("it did not answer {method}")
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The bytes of a reply whose `field` may be in base64.
pub fn bytes(reply: &Value, field: &str) -> Result<Vec<u8>> {
    let data = text(&reply[field]).as_bytes();
    Ok(if reply["base64Encoded"] == true {
        data_encoding::BASE64.decode(data)?
    } else {
        data.to_vec()
    })
}
