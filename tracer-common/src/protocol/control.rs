//! What ajaxtrace and an agent say over the lease, as JSON.
//!
//! ajaxtrace says [`Command::Start`], and the agent [`Message::Ready`]. After [`Command::Stop`], or
//! as soon as the lease closes, the agent sends what is left and restores its process. Names travel
//! here and not through the ring, where they could be lost.

use core::time::Duration;

use serde::{Deserialize, Serialize};

use crate::vocabulary::{Kind, Skipped};

/// How long ajaxtrace waits for an agent's last reports. After that the agent is left to restore its
/// process alone, which it does when it next runs.
pub const STOP_TIMEOUT: Duration = Duration::from_secs(3);

/// Gives each type the same JSON, and a declaration against which the JavaScript agents are checked.
macro_rules! json {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
        #[serde(rename_all = "camelCase")]
        $item
    )*};
}

json! {
    #[serde(tag = "type", rename_all_fields = "camelCase")]
    pub enum Command {
        Start { settings: Settings },
        /// The probe that this track has waited for is attached.
        Probed { track: u32 },
        /// Batches were lost: send one for every track, so that each gap is seen.
        Resynchronise,
        /// To a browser.
        Show { url: String },
        Reload,
        /// To Firefox, for each `SourceMap`.
        Parts { track: u32, id: u32, parts: Vec<Part> },
        /// To Firefox, for each `Listens`: whether the origin may be a proxy for a traced process.
        Proxies { origin: String, may_be: bool },
        /// To a thread of an attached Node. A piece has the starts of a few functions that follow
        /// each other, each as an offset, a line and a column, in UTF-16 units and from 0. With no
        /// pieces the script is to be pinned whole.
        Pin { script: u32, pieces: Vec<Vec<(u32, u32, u32)>> },
        /// To a thread of an attached Node: the offsets of the functions that `--values` names.
        Values { script: u32, starts: Vec<u32> },
        Stop,
    }

    #[derive(Default)]
    pub struct Settings {
        /// Globs of classes, or regular expressions of scripts.
        pub include: Vec<String>,
        /// Whether only those are traced, and not the application's too.
        pub replaces_default: bool,
        pub exclude: Vec<String>,
        /// The origins whose requests get a `traceparent`.
        pub propagate: Vec<String>,
        /// Globs of Java methods, or regular expressions of functions' names, whose arguments are recorded.
        pub values: Vec<String>,
        pub mute: bool,
        pub syscalls: bool,
        pub objects: bool,
        /// Of a JavaScript thread.
        pub track: u32,
        /// Whether calls may be timed by the cycle counter.
        pub cycle_counter: bool,

        // These are for an attached Node.
        /// In the order of `stubs::Symbol`.
        pub symbols: Vec<u64>,
        /// Whether its functions are to be traced even if the pause for that is long.
        pub may_pause: bool,

        // The rest are for a JVM.
        pub roots: Vec<String>,
        /// Of how many requests one is traced.
        pub one_in: u32,
        /// Whether `main` has yet to run, and opens a flow.
        pub from_start: bool,
        pub limits: Limits,
    }

    /// On a JVM's memory, in bytes. Each is `None` if it is out of reach.
    #[derive(Copy, Default)]
    pub struct Limits {
        pub metaspace: Option<u64>,
        pub class_space: Option<u64>,
        /// What is left under its cgroup's limit.
        pub memory: Option<u64>,
    }

    #[serde(tag = "type", rename_all_fields = "camelCase")]
    pub enum Message {
        /// Tracing cannot start or go on, and the process is as it was.
        Failed { cause: String, help: Option<String> },
        /// A thread is being given an agent. The trace begins once it is `Live`, or `Gone`.
        Coming { track: u32 },
        Live { track: u32 },
        Ready { version: String, survey: Option<Survey> },
        /// What tracing adds to one timed call.
        ProbeCost { nanos: u64 },
        /// The names or URLs of scripts that the agent has come across.
        Scripts { selected: Vec<String>, hidden: Vec<String> },
        /// With no `track`, their ids hold in the whole process.
        Functions {
            track: Option<u32>,
            class: Option<String>,
            file: Option<String>,
            functions: Vec<Named>,
        },
        /// It has no `content` if it is inline, or could not be fetched.
        SourceMap { track: u32, id: u32, script: String, url: String, content: Option<String> },
        /// The objects of a `track` die with it. With no `time`, it is now.
        Objects { track: Option<u32>, time: Option<u64>, changes: Vec<ObjectChange> },
        /// Its calls are no longer seen, as it was too dear.
        HandedBack { track: u32, id: u32 },
        Skipped(Skipped),
        /// Records that never reached the ring.
        Lost { count: u64 },
        /// Calls whose probes found the stack or the heap full.
        Dropped { count: u64 },
        /// A JavaScript thread gathers its records in the shared mapping that starts there.
        Buffer { track: u32, address: u64 },
        /// It has ended without sending what it had gathered. Its transport says this.
        CutOff { track: u32 },
        /// A thread has sent its last records.
        Gone { track: u32, has_exited: bool },
        /// Every record has been sent. These functions also ran outside any flow.
        Stopped { outside_flows: Vec<u32> },
        /// The process is as it was.
        Restored,

        // The rest go no further than the transport that they are for.
        /// A launched thread waits for `Start`.
        Hello { runtime: String, version: String, is_main: bool },
        /// It waits for the source that comes with this, rewritten.
        Rewrite {
            file: String,
            #[cfg_attr(feature = "typescript", ts(type = "Partial<RewriteOptions>"))]
            options: RewriteOptions,
        },
        /// It waits to hear whether a traced process listens there.
        Listens { origin: String },
        /// It has stopped waiting for an answer, and goes on untraced.
        GaveUp,
        /// A process of Firefox has the probe's library open, and waits for `Probed`.
        Probe { track: u32, pid: u32, descriptor: u32 },
        /// A page in Chromium is in a call that makes a request, until `Returned`.
        Calling { track: u32, token: u32, cause: u32, blocks: bool },
        Returned,
        /// It has loaded, or its user has begun to act.
        Loaded,
        /// A launched program has started Chromium. This connection carries its DevTools messages.
        Browser { pid: u32 },
        /// It checks scripts against the hashes in this text.
        Integrity { hashes: String },
        /// A thread of an attached Node is going to be paused for about so long.
        Pause { millis: u32 },
        /// It traces this script. Unless that is pinned already, it waits for `Pin`.
        Source { id: u32, path: String, source: String, is_pinned: bool },
        /// It has begun to record. Node numbers it `thread_id`.
        Recording { thread_id: u64 },
        /// It has started a worker.
        Worker { thread_id: u64 },
        /// This lease is that of the thread that sends the batches of all.
        Sender,
        /// The stubs have given an id to the function that starts there.
        Defined { track: u32, id: u32, script: u32, start: u32 },
        /// They have given one to the place of a throw, whose line and column are from 0.
        Thrown { track: u32, id: u32, script: u32, line: u32, column: u32 },
    }

    /// Some of a bundle, up to the next part. Its line and column are from 1, in UTF-16 units.
    #[derive(PartialEq)]
    pub struct Part {
        pub line: u32,
        pub column: u32,
        pub is_traced: bool,
        /// The package, if it is a library's and is not traced.
        pub library: Option<String>,
    }

    /// What a JVM had loaded when tracing began.
    #[derive(Default)]
    pub struct Survey {
        pub servers: Vec<String>,
        /// Patterns that match nothing.
        pub unmatched: Vec<String>,
        /// Every package outside the JDK, to suggest in their place.
        pub packages: Vec<String>,
        /// Those that look like the application's, and that the default rule did not pick.
        pub unpicked: Vec<String>,
    }

    pub struct Named {
        pub id: u32,
        pub kind: Kind,
        pub name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub signature: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub line: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub column: Option<u32>,
        /// Whether it opens a flow, in a JVM.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub is_root: Option<bool>,
        /// The id of its source map, which may come later.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub map: Option<u32>,
        /// The line and column at which its name stands.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub name_at: Option<(u32, u32)>,
        #[serde(skip_serializing_if = "Option::is_none")]
        #[cfg_attr(feature = "typescript", ts(skip))]
        pub handling: Option<Handling>,
    }

    /// What a function's source says of callbacks, in an attached Node.
    pub struct Handling {
        pub script: u32,
        /// How another function may name it.
        pub forms: [Handler; 2],
        /// The functions that it gives away itself.
        pub gives: Vec<(Receiver, Handler)>,
        /// Whether its script gives it to a request or a reply.
        pub is_listener: bool,
    }

    #[derive(PartialEq, Eq, Hash)]
    pub enum Handler {
        /// By where V8 says that it starts, in the same script.
        At(u32),
        Named(String),
    }

    #[derive(Copy, PartialEq)]
    pub enum Receiver {
        Promise,
        Request,
        /// A timer, or another of Node's own functions.
        BuiltIn,
    }

    /// What has become of one site's objects since the last message.
    pub struct ObjectChange {
        pub site: ObjectSite,
        pub created: u64,
        pub alive: i64,
    }

    #[serde(untagged)]
    pub enum ObjectSite {
        /// The rewriter numbers sites as it does functions.
        Numbered(u32),
        Named { class: String, file: String, line: Option<u32> },
    }

    /// What the text is to the runtime.
    #[derive(Copy, Default, PartialEq)]
    pub enum Goal {
        Module,
        /// A page's: a classic script if it can be that, and else a module.
        Script,
        /// CommonJS if it can be that, and else a module.
        #[default]
        Unknown,
        Eval,
        /// The body for `new Function`, or an inline handler.
        Body,
    }

    #[derive(Copy, Default)]
    #[serde(default)]
    pub struct RewriteOptions {
        pub goal: Goal,
        pub has_types: bool,
        pub has_jsx: bool,
        pub counts_objects: bool,
        pub has_values: bool,
        /// It is the program's entry, though our agent imported it.
        pub is_main: bool,
        /// Each insertion is to stand between comments, by which `rewritten/text.js` can hide it.
        pub is_marked: bool,
        /// Node will yet look for CommonJS's exports in the text.
        pub is_lexed: bool,
        /// Tail calls are to stay that, and `import()` is to be announced.
        pub is_for_bun: bool,
    }
}

impl Settings {
    /// Whether a JVM's calls that no request brings open flows. Roots say where those are wanted,
    /// and under `--one-in` they may be any request's.
    pub fn opens_own_flows(&self) -> bool {
        self.roots.is_empty() && self.one_in <= 1
    }
}

impl Goal {
    pub fn is_evaluated(self) -> bool {
        matches!(self, Self::Eval | Self::Body)
    }
}

impl Named {
    pub fn new(id: u32, kind: Kind, name: impl Into<String>) -> Self {
        let (signature, line, column, is_root, map, name_at, handling) = Default::default();
        Self {
            id,
            kind,
            name: name.into(),
            signature,
            line,
            column,
            is_root,
            map,
            name_at,
            handling,
        }
    }
}
