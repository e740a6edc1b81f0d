//! Documents that reached their pages unread. They may hold the hashes of scripts, so none of their
//! frame's scripts is rewritten until the page has said what has come of them.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use anyhow::{Result, bail};
use serde_json::json;

use super::protocol::{Protocol, bytes, lock};

/// A page that is too busy to answer could not run the script either.
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Document {
    pub frame: String,
    /// Those that may have it. A frame of another site gets one of its own.
    pub sessions: Vec<String>,
    pub name: String,
    /// Why its own code is not traced, once its reply has come.
    pub reason: Option<&'static str>,
    /// Why it will never be read.
    pub failure: Option<&'static str>,
}

/// By the id of the request.
#[derive(Default)]
pub struct Documents(Mutex<HashMap<String, Document>>);

impl Documents {
    pub fn insert(&self, id: &str, document: Document) {
        lock(&self.0).insert(id.to_owned(), document);
    }

    pub fn get(&self, id: &str) -> Option<Document> {
        lock(&self.0).get(id).cloned()
    }

    pub fn change(&self, id: &str, change: impl FnOnce(&mut Document)) {
        lock(&self.0).get_mut(id).map(change);
    }

    pub fn remove(&self, id: &str) {
        lock(&self.0).remove(id);
    }

    pub fn retain(&self, mut keep: impl FnMut(&mut Document) -> bool) {
        lock(&self.0).retain(|_, document| keep(document));
    }

    pub fn of_frame(&self, frame: &str) -> Vec<(String, Document)> {
        let all = lock(&self.0);
        let own = all.iter().filter(|(_, document)| document.frame == frame);
        own.map(|(id, document)| (id.clone(), document.clone())).collect()
    }
}

impl Document {
    /// As much as its page has, or `None` if no page has it.
    pub fn read(&self, id: &str, protocol: &Protocol) -> Result<Option<String>> {
        if let Some(failure) = self.failure {
            bail!(failure);
        }
        for session in &self.sessions {
            let ask = |method| protocol.call(session, method, json!({ "requestId": id }), TIMEOUT);
            let so_far = ask("Network.streamResourceContent").and_then(|reply| {
                let data = super::protocol::text(&reply["bufferedData"]);
                Ok(data_encoding::BASE64.decode(data.as_bytes())?)
            });
            let is_absent = |error: &anyhow::Error| {
                let words = ["does not exist", "No resource with", "Session with given id"];
                words.iter().any(|words| error.to_string().contains(words))
            };
            let content = match so_far {
                Ok(content) if !content.is_empty() => Ok(content),
                Err(error) if is_absent(&error) => continue,
                _ => ask("Network.getResponseBody").and_then(|reply| bytes(&reply, "body")),
            };
            match content {
                Ok(content) => return Ok(Some(String::from_utf8_lossy(&content).into_owned())),
                // Nothing of it has come.
                Err(error) if is_absent(&error) || error.to_string().contains("No data found") => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}
