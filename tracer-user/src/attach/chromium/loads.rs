//! The request that each document came by, beneath which its assets and its scripts go.

use rustc_hash::FxHashMap;
use tracer_core::model::{event::Token, recent::Recent};

use super::events::Frame;

const REMEMBERED: usize = 10_000;

#[derive(Default)]
pub struct Loads {
    /// By loader.
    requests: Recent<String, Token, REMEMBERED>,
    /// The loader of each frame whose document is still loading.
    loading: FxHashMap<String, String>,
}

impl Loads {
    pub fn asked(&mut self, loader: &str, request: Token) {
        self.requests.insert(loader.to_owned(), request);
    }

    pub fn navigated(&mut self, frame: &Frame) {
        if self.loading.len() >= REMEMBERED {
            self.loading.clear();
        }
        self.loading.insert(frame.id.clone(), frame.loader_id.clone());
    }

    pub fn finished(&mut self, frame: &str) {
        self.loading.remove(frame);
    }

    pub fn of_loader(&self, loader: &str) -> Option<Token> {
        self.requests.get(&loader.to_owned()).copied()
    }

    /// Only while it is loading.
    pub fn of_frame(&self, frame: &str) -> Option<Token> {
        self.of_loader(self.loading.get(frame)?)
    }
}
