//! As much of Marionette, Firefox's remote control, as it takes to run one script.
//!
//! A message is its length in decimal, a colon, and JSON.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::{messages::refusal, process::Process};

/// A new session waits for the browser to finish starting.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_MESSAGE: u64 = 1 << 20;

/// Firefox ends the session when this closes.
pub struct Marionette {
    socket: BufReader<TcpStream>,
}

impl Marionette {
    pub fn connect(firefox: &Process, address: SocketAddr) -> Result<Self> {
        let socket = firefox.in_its_network(|| Ok(TcpStream::connect(address)?))?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        let mut marionette = Self { socket: BufReader::new(socket) };
        // Without the capability, a session would dismiss a dialog that a page has open.
        let capabilities = json!({ "unhandledPromptBehavior": "ignore" });
        let is_refused = marionette.socket.fill_buf().context("it does not answer")?.is_empty();
        if is_refused {
            let cause = "its Marionette takes one client at a time, and has another or is shut";
            return Err(refusal(cause, "end that WebDriver session while ajaxtrace attaches"));
        }
        marionette.receive()?;
        marionette.command("WebDriver:NewSession", capabilities)?;
        Ok(marionette)
    }

    fn receive(&mut self) -> Result<Value> {
        let mut length = Vec::new();
        self.socket
            .by_ref()
            .take(16)
            .read_until(b':', &mut length)
            .context("it does not answer")?;
        let length = str::from_utf8(&length).ok().and_then(|it| it.strip_suffix(':')?.parse().ok());
        let length: u64 = length.context("its Marionette hung up")?;
        ensure!(length <= MAX_MESSAGE, "its Marionette sent nonsense");
        Ok(serde_json::from_reader(self.socket.by_ref().take(length))?)
    }

    fn command(&mut self, name: &str, parameters: Value) -> Result<()> {
        let message = json!([0, 1, name, parameters]).to_string();
        self.socket.get_mut().write_all(format!("{}:{message}", message.len()).as_bytes())?;
        match self.receive()?[2]["message"].as_str() {
            Some(error) => bail!("its Marionette refused {name}: {error}"),
            None => Ok(()),
        }
    }

    /// In the parent process, with its privileges.
    pub fn run(&mut self, script: &str, arguments: Value) -> Result<()> {
        self.command("Marionette:SetContext", json!({ "value": "chrome" }))?;
        let call = json!({ "script": script, "args": arguments, "sandbox": "system" });
        self.command("WebDriver:ExecuteScript", call)
    }

    /// Stops it from listening, for good.
    pub fn shut(&mut self) -> Result<()> {
        self.command("Marionette:AcceptConnections", json!({ "value": false }))
    }

    pub fn leave(mut self) -> Result<()> {
        self.command("WebDriver:DeleteSession", json!({}))
    }
}
