//! What is called: a function, or whatever else has a name in a trace.

use serde::{Deserialize, Serialize};
pub use tracer_common::vocabulary::{Kind, Wait};

/// The name of a function that has none.
pub const ANONYMOUS: &str = "(anonymous)";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    pub kind: Kind,
    pub name: String,
    pub signature: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
}

impl Function {
    pub fn named(kind: Kind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into(), signature: None, file: None, line: None, column: None }
    }

    /// Its `name` is that of a [`Wait`], and its signature says for what.
    pub fn wait(wait: Wait, what: impl Into<String>) -> Self {
        Self { signature: Some(what.into()), ..Self::named(Kind::Wait, wait.name()) }
    }

    pub fn as_wait(&self) -> Option<Wait> {
        let waits = if self.kind == Kind::Wait { Wait::ALL } else { &[] };
        waits.iter().copied().find(|it| it.name() == self.name)
    }

    /// Its short name, with its place if it has none.
    pub fn title(&self) -> String {
        let file = self.file.as_deref().and_then(|it| super::url::path_of(it).rsplit('/').next());
        match file.zip(self.line).filter(|_| self.name == ANONYMOUS) {
            Some((file, line)) => format!("{ANONYMOUS} {file}:{line}"),
            None => self.short_name().into(),
        }
    }

    /// A Java name without its package.
    pub fn short_name(&self) -> &str {
        let package = self.name.rmatch_indices('.').nth(1).filter(|_| self.kind == Kind::Java);
        package.map_or(&self.name, |(dot, _)| &self.name[dot + 1..])
    }

    /// Not `COMMIT` or a pool's check, of which a request has more or fewer by chance.
    pub fn is_query(&self) -> bool {
        self.kind == Kind::Db || (self.kind == Kind::Sql && self.name.contains(char::is_whitespace))
    }
}

/// A function of the whole trace. The same function in two processes has one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionKey(pub(super) u32);

impl FunctionKey {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}
