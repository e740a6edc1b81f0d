//! The words that agents, recordings and the JSON share. A variant may only be added at the end.

use serde::{Deserialize, Serialize};

/// Defines an enum with its stable words, which are also what it is in JSON.
macro_rules! words {
    ($($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)* })*) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                [$($word),*][self as usize]
            }
        }
    )*};
}

words! {
    /// What a call is of.
    Kind {
        Js = "js",
        Native = "native",
        Script = "script",
        Measure = "measure",
        Layout = "layout",
        Http = "http",
        Java = "java",
        Sql = "sql",
        Lib = "lib",
        Syscall = "syscall",
        Gc = "gc",
        Db = "db",
        Message = "message",
        Paint = "paint",
        Wait = "wait",
    }

    /// What a call of the kind `wait` is named.
    Wait {
        Lock = "lock",
        Pool = "pool",
        Gc = "gc",
        Sleep = "sleep",
        Queue = "queue",
    }

    /// What an operation speaks.
    Protocol {
        Http = "http",
        Sql = "sql",
        /// The commands of Redis and the like.
        Cache = "cache",
        /// A queue's or a WebSocket's.
        Message = "message",
    }

    /// Why something was skipped. `docs/formats.md` explains each.
    SkipCode {
        NoMatch = "no_match",
        OutsideFlows = "outside_flows",
        NotPicked = "not_picked",
        Unsupported = "unsupported",
        UnknownRelease = "unknown_release",
        NotRewritten = "not_rewritten",
        NoNames = "no_names",
        Ambiguous = "ambiguous",
        Limit = "limit",
        NoRoom = "no_room",
        Busy = "busy",
        NotAttached = "not_attached",
        AgentFailed = "agent_failed",
        Exited = "exited",
        Died = "died",
        FellBehind = "fell_behind",
        KernelMissed = "kernel_missed",
        Clocks = "clocks",
        Damaged = "damaged",
        Unknown = "unknown",
        HandedBack = "handed_back",
    }
}

impl Protocol {
    /// The kind of its operations' calls.
    pub fn kind(self) -> Kind {
        match self {
            Self::Http => Kind::Http,
            Self::Sql => Kind::Sql,
            Self::Cache => Kind::Db,
            Self::Message => Kind::Message,
        }
    }
}

/// Something that was asked for and is not in the trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Skipped {
    pub name: String,
    /// Why, and what mends it.
    pub reason: String,
    #[serde(default = "of_older_file")]
    pub code: SkipCode,
}

fn of_older_file() -> SkipCode {
    SkipCode::Unknown
}

impl Skipped {
    pub fn new(code: SkipCode, name: impl Into<String>, reason: impl ToString) -> Self {
        Self { name: name.into(), reason: reason.to_string(), code }
    }
}
