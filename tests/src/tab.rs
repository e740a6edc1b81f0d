//! One tab of either browser, which a test uses as a person would.

use std::{fs, process::Command, thread::sleep, time::Duration};

use anyhow::Result;
use serde_json::Value;

use crate::{
    browser::{Chromium, Firefox, Session},
    fixtures, paths,
    program::{Program, eventually},
};

pub const BROWSERS: [&str; 2] = ["chromium", "firefox"];

pub enum Tab {
    Chromium {
        driver: Program,
        browser: Chromium,
    },
    /// Its session begins with the first command, as ajaxtrace needs one to attach.
    Firefox {
        session: Option<Session>,
        browser: Firefox,
    },
}

impl Tab {
    pub fn open(name: &str) -> Result<Self> {
        if name == "firefox" {
            return Ok(Self::Firefox { session: None, browser: Firefox::showing("about:blank")? });
        }
        let browser = Chromium::start(&["--enable-benchmarking-api", "about:blank"])?;
        let file = browser.home().join("DevToolsActivePort");
        let port = || Some(fs::read_to_string(&file).ok()?.split_once('\n')?.0.to_owned());
        let mut node = Command::new(fixtures::node(24));
        node.arg(paths::app("front-ends/devtools.mjs")).arg(eventually("its port", port)?);
        // Its first tab comes a moment after its port.
        let driver = eventually("its tab", || Program::ready(&mut node).ok())?;
        Ok(Self::Chromium { driver, browser })
    }

    pub fn browser(&self) -> &Program {
        match self {
            Self::Chromium { browser, .. } => &browser.program,
            Self::Firefox { browser, .. } => &browser.program,
        }
    }

    fn command(
        &mut self,
        line: String,
        in_firefox: impl FnOnce(&mut Session) -> Result<Value>,
    ) -> Result<Value> {
        match self {
            Self::Chromium { driver, .. } => {
                Ok(serde_json::from_str(&driver.ask(&line.replace('\n', " "))?)?)
            }
            Self::Firefox { session: Some(session), .. } => in_firefox(session),
            Self::Firefox { session, browser } => in_firefox(session.insert(browser.session()?)),
        }
    }

    pub fn navigate(&mut self, url: &str) -> Result<()> {
        self.command(format!("navigate {url}"), |it| it.navigate(url).map(Value::from)).map(drop)
    }

    pub fn click(&mut self, id: &str) -> Result<()> {
        self.command(format!("click {id}"), |it| it.click(id).map(Value::from)).map(drop)
    }

    /// Evaluates an expression, and awaits it.
    pub fn run(&mut self, expression: &str) -> Result<Value> {
        self.command(format!("run {expression}"), |it| it.run(expression))
    }

    pub fn wait_for(&mut self, condition: &str) -> Result<()> {
        eventually(condition, || {
            sleep(Duration::from_millis(50));
            self.run(&format!("Boolean({condition})")).ok().filter(|it| *it == true).map(drop)
        })
    }
}
