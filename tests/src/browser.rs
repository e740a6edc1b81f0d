//! Headless browsers, and a site for them. Firefox is driven as a user's own tests would drive it:
//! by Marionette.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, TcpStream},
    path::Path,
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    fixtures, paths,
    program::{Program, Signal, eventually},
};

pub const FLAGS: [&str; 2] = ["--marionette", "--remote-allow-system-access"];

pub struct Firefox {
    pub program: Program,
    profile: TempDir,
}

/// Firefox has one at a time, and ajaxtrace needs one to attach.
pub struct Session(BufReader<TcpStream>);

pub struct Chromium {
    pub program: Program,
    profile: TempDir,
}

/// The server in `tests/apps/pages/site`.
pub struct Site {
    pub program: Program,
    pub port: u16,
}

impl Site {
    /// With a file that holds a key and its certificate, it speaks HTTP/2.
    pub fn start(other_origin: &str, pem: Option<&Path>) -> Result<Self> {
        let mut node = Command::new(fixtures::node(24));
        node.arg(paths::app("pages/site/server.mjs")).arg(other_origin);
        let mut program = Program::start(node.envs(pem.map(|pem| ("PEM", pem))))?;
        Ok(Self { port: program.expect("ready")?.parse()?, program })
    }

    pub fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Waits for a page's next report.
    pub fn results(&mut self) -> Result<Value> {
        Ok(serde_json::from_str(&self.program.expect("results")?)?)
    }

    /// Every request so far.
    pub fn heard(&self) -> Vec<Value> {
        let lines = self.program.stdout.text();
        let heard = lines.lines().filter_map(|line| line.strip_prefix("heard "));
        heard.map(|request| serde_json::from_str(request).expect("it prints JSON")).collect()
    }

    /// Lets the replies that it holds open go on.
    pub fn go(&self) -> Result<()> {
        let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        socket.write_all(b"GET /go HTTP/1.0\r\n\r\n")?;
        Ok(socket.read_to_end(&mut Vec::new()).map(drop)?)
    }
}

impl Chromium {
    /// Does not wait for it.
    pub fn start(arguments: &[&str]) -> Result<Self> {
        let profile = paths::scratch()?;
        let mut command = Command::new(fixtures::browser("chromium"));
        command.args(["--headless", "--no-sandbox", "--no-first-run", "--remote-debugging-port=0"]);
        command.args(["--disable-background-networking", "--disable-component-update"]);
        command.arg(format!("--user-data-dir={}", profile.path().display())).args(arguments);
        Ok(Self { program: Program::start(command.env("HOME", profile.path()))?, profile })
    }

    pub fn home(&self) -> &Path {
        self.profile.path()
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        end(&mut self.program);
    }
}

/// So that a browser's children have let go of the profile before that is removed.
fn end(browser: &mut Program) {
    if browser.is_running() {
        let _ = browser.signal(Signal::TERM);
        let _ = browser.wait();
    }
}

impl Firefox {
    pub fn home(&self) -> &Path {
        self.profile.path()
    }

    /// Does not wait for it.
    pub fn with_flags(flags: &[&str]) -> Result<Self> {
        let profile = paths::scratch()?;
        let preferences = paths::root().join("tracer-agents/js/firefox/profile.prefs");
        fs::copy(preferences, profile.path().join("user.js"))?;
        let mut command = Command::new(fixtures::browser("firefox"));
        command.args(flags).args(["--headless", "--no-remote", "--profile"]).arg(profile.path());
        Ok(Self { program: Program::start(command.env("HOME", profile.path()))?, profile })
    }

    pub fn showing(url: &str) -> Result<Self> {
        let firefox = Self::with_flags(&FLAGS)?;
        firefox.session()?.navigate(url)?;
        Ok(firefox)
    }

    pub fn session(&self) -> Result<Session> {
        let file = self.profile.path().join("MarionetteActivePort");
        let greeted = || {
            let port = fs::read_to_string(&file).ok()?.parse::<u16>().ok()?;
            let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()?;
            socket.set_read_timeout(Some(Duration::from_secs(120))).ok()?;
            let mut session = Session(BufReader::new(socket));
            session.receive().ok().map(|_| session)
        };
        let mut session = eventually("Marionette", greeted)?;
        session.command("WebDriver:NewSession", json!({ "timeouts": { "script": 100_000 } }))?;
        Ok(session)
    }

    /// Evaluates an expression in the first tab's page, and awaits it.
    pub fn run(&self, expression: &str) -> Result<Value> {
        self.session()?.run(expression)
    }
}

impl Drop for Firefox {
    fn drop(&mut self) {
        end(&mut self.program);
    }
}

impl Session {
    fn receive(&mut self) -> Result<Value> {
        let mut length = Vec::new();
        self.0.read_until(b':', &mut length)?;
        let length = str::from_utf8(&length)?.strip_suffix(':').context("it hung up")?.parse()?;
        Ok(serde_json::from_reader(self.0.by_ref().take(length))?)
    }

    pub fn command(&mut self, name: &str, parameters: Value) -> Result<Value> {
        let message = json!([0, 1, name, parameters]).to_string();
        self.0.get_mut().write_all(format!("{}:{message}", message.len()).as_bytes())?;
        let mut reply = self.receive()?;
        ensure!(reply[2].is_null(), "{name} failed: {}", reply[2]);
        Ok(reply[3].get_mut("value").map(Value::take).unwrap_or_else(|| reply[3].take()))
    }

    pub fn navigate(&mut self, url: &str) -> Result<()> {
        self.command("WebDriver:Navigate", json!({ "url": url })).map(drop)
    }

    /// Later commands go to it.
    pub fn open_tab(&mut self, url: &str) -> Result<()> {
        let tab = self.command("WebDriver:NewWindow", json!({ "type": "tab", "focus": true }))?;
        self.command("WebDriver:SwitchToWindow", json!({ "handle": tab["handle"] }))?;
        self.navigate(url)
    }

    pub fn run(&mut self, expression: &str) -> Result<Value> {
        let script = format!("return {expression}");
        self.command("WebDriver:ExecuteScript", json!({ "script": script, "args": [] }))
    }

    /// Runs a function's body with the privileges of the parent process.
    pub fn run_in_parent(&mut self, script: &str, arguments: Value) -> Result<Value> {
        self.command("Marionette:SetContext", json!({ "value": "chrome" }))?;
        let call = json!({ "script": script, "args": arguments, "sandbox": "system" });
        let result = self.command("WebDriver:ExecuteScript", call);
        self.command("Marionette:SetContext", json!({ "value": "content" }))?;
        result
    }

    /// The pid of the content process that shows the selected tab.
    pub fn tab_pid(&mut self) -> Result<u64> {
        let script = "return gBrowser.selectedBrowser.browsingContext.currentWindowGlobal.osPid";
        self.run_in_parent(script, json!([]))?.as_u64().context("no pid")
    }

    fn element(&mut self, id: &str) -> Result<Value> {
        let found = self.command("WebDriver:FindElement", json!({ "using": "id", "value": id }))?;
        found.as_object().and_then(|it| it.values().next()).cloned().context("no element")
    }

    /// With real key events.
    pub fn type_into(&mut self, id: &str, text: &str) -> Result<()> {
        let element = self.element(id)?;
        self.command("WebDriver:ElementSendKeys", json!({ "id": element, "text": text })).map(drop)
    }

    pub fn click(&mut self, id: &str) -> Result<()> {
        let element = self.element(id)?;
        self.command("WebDriver:ElementClick", json!({ "id": element })).map(drop)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.command("WebDriver:DeleteSession", json!({}));
    }
}
