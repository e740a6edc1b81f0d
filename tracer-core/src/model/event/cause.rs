//! What events tell of why a call was slow, or failed. These types are part of the recording format too.

use serde::{Deserialize, Serialize};

use super::{FunctionId, Token};
use crate::model::time::Nanos;

/// A served request had waited for a thread before it was read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queued {
    pub token: Token,
    pub function: FunctionId,
    pub duration: Nanos,
}

/// The exception by which the innermost call is about to end, or by which a served request failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Raised {
    pub request: Option<Token>,
    pub name: String,
    /// It has the file and the line of the throw.
    pub site: Option<FunctionId>,
    pub message: Option<String>,
}

/// Who has the lock that the innermost call waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub thread: String,
    pub function: Option<FunctionId>,
}

/// The next argument or bound value of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Valued {
    /// With `None`, it is the innermost.
    pub call: Option<Token>,
    pub json: String,
}
