//! The DevTools protocol. Any thread may send, and wait for its own reply without holding up another.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
        mpsc::{self, SyncSender},
    },
    thread,
    time::Duration,
};

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::{
    events::{Header, Paused},
    propagation::Heard,
    transport::Transport,
};

/// The connection's own session.
pub const BROWSER: &str = "";
/// For what the browser's own process answers.
pub const TIMEOUT: Duration = Duration::from_secs(30);
/// A program that shares its pipe with us has the ids below. `launch/browsers.js` knows this too.
pub const FIRST_ID: u64 = 1 << 30;
const BODY_TIMEOUT: Duration = Duration::from_secs(600);
const CONTINUE: &str = "Fetch.continueRequest";

/// What the driver waits for.
pub enum Incoming {
    /// An event, or a reply that no call waits for.
    Message(Value),
    /// Who listens there.
    Resolved {
        origin: String,
        heard: Heard,
    },
    Closed,
}

enum Waiter {
    Call(SyncSender<Value>),
    /// Chromium goes on holding a request whose change it refuses.
    Change {
        session: String,
        params: Value,
    },
}

pub struct Protocol {
    writer: Mutex<Transport>,
    last_id: AtomicU64,
    waiters: Mutex<HashMap<u64, Waiter>>,
}

impl Protocol {
    /// Starts the thread that reads.
    pub fn start(mut reader: Transport, inbox: SyncSender<Incoming>) -> Result<Arc<Self>> {
        let writer = Mutex::new(reader.other_direction()?);
        let protocol =
            Arc::new(Self { writer, last_id: FIRST_ID.into(), waiters: Mutex::default() });
        let shared = protocol.clone();
        thread::Builder::new().spawn(move || {
            while let Ok(message) = reader.receive() {
                match message["id"].as_u64().and_then(|id| lock(&shared.waiters).remove(&id)) {
                    Some(Waiter::Call(caller)) => _ = caller.send(message),
                    Some(Waiter::Change { session, params }) if message["error"].is_object() => {
                        log::debug!("Chromium refuses a change: {message}");
                        shared.send(&session, CONTINUE, params);
                    }
                    Some(Waiter::Change { .. }) => {}
                    None => _ = inbox.send(Incoming::Message(message)),
                }
            }
            lock(&shared.waiters).clear();
            _ = inbox.send(Incoming::Closed);
        })?;
        Ok(protocol)
    }

    fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    fn write(&self, id: u64, session: &str, method: &str, params: Value) {
        let mut message = json!({ "id": id, "method": method });
        message["params"] = params;
        if session != BROWSER {
            message["sessionId"] = session.into();
        }
        let message = message.to_string();
        lock(&self.writer).send(message);
    }

    /// Returns the id that the reply will have.
    pub fn send(&self, session: &str, method: &str, params: Value) -> u64 {
        let id = self.next_id();
        self.write(id, session, method, params);
        id
    }

    /// Not for the driver's thread once requests pause, as they would all wait.
    pub fn call(
        &self,
        session: &str,
        method: &str,
        params: Value,
        timeout: Duration,
    ) -> Result<Value> {
        let (id, (caller, reply)) = (self.next_id(), mpsc::sync_channel(1));
        lock(&self.waiters).insert(id, Waiter::Call(caller));
        self.write(id, session, method, params);
        let Ok(mut reply) = reply.recv_timeout(timeout) else {
            lock(&self.waiters).remove(&id);
            bail!("Chromium did not answer in time");
        };
        match reply["error"]["message"].as_str() {
            Some(error) => bail!("{error}"),
            None => Ok(reply["result"].take()),
        }
    }
}

/// A request that Chromium has paused. It goes on when this is dropped, whatever has gone wrong.
pub struct HeldRequest {
    protocol: Arc<Protocol>,
    session: String,
    id: String,
    method: &'static str,
    changes: Map<String, Value>,
}

impl HeldRequest {
    pub fn new(protocol: &Arc<Protocol>, session: &str, paused: &Paused) -> Self {
        let (protocol, session) = (protocol.clone(), session.to_owned());
        let id = paused.request_id.clone();
        Self { protocol, session, id, method: CONTINUE, changes: Map::new() }
    }

    /// Once this is asked for, the page gets none of the body until all of it has come.
    pub fn body(&self) -> Result<Vec<u8>> {
        let (method, params) = ("Fetch.getResponseBody", json!({ "requestId": self.id }));
        bytes(&self.protocol.call(&self.session, method, params, BODY_TIMEOUT)?, "body")
    }

    pub fn change(&mut self, field: &str, value: impl serde::Serialize) {
        self.changes.insert(field.to_owned(), json!(value));
    }

    pub fn answer(mut self, paused: &Paused, headers: Vec<Header>, body: &str) {
        self.change("responseCode", paused.response_status_code);
        self.change("responseHeaders", headers);
        self.change("body", data_encoding::BASE64.encode(body.as_bytes()));
        self.method = "Fetch.fulfillRequest";
    }
}

impl Drop for HeldRequest {
    fn drop(&mut self) {
        let id = self.protocol.next_id();
        if !self.changes.is_empty() {
            let (session, params) = (self.session.clone(), json!({ "requestId": self.id }));
            lock(&self.protocol.waiters).insert(id, Waiter::Change { session, params });
        }
        let mut params = Value::from(std::mem::take(&mut self.changes));
        params["requestId"] = self.id.as_str().into();
        self.protocol.write(id, &self.session, self.method, params);
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
