//! What is called: a function, or whatever else has a name in a trace.

use serde::{Deserialize, Serialize};
pub use tracer_common::vocabulary::Kind;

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
