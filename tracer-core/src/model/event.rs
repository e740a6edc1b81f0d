//! The one vocabulary that every runtime is decoded into, and that recordings hold.
//!
//! These types are the recording format. A variant may be added at the end of an enum. Any other
//! change needs a new format version, and a migration from the old one.

mod cause;
pub(crate) mod deltas;
mod operation;

use std::{collections::BTreeMap, fmt, net::SocketAddr};

pub use cause::{Holder, Queued, Raised, Valued};
pub use operation::{Connected, Sent, Served, Socket};
use serde::{Deserialize, Serialize};

use super::{
    Skipped,
    context::Context,
    function::Function,
    time::{Nanos, Time},
};

macro_rules! identifiers {
    ($($(#[$doc:meta])* $name:ident($type:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $type);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

identifiers! {
    /// A process's number within a recording. Unlike a pid, it is never reused.
    ProcessId(u32);
    /// A pid as ajaxtrace sees it, which a target in a container does not.
    Pid(u32);
    /// One stack of calls within a process: a thread, or a virtual thread.
    ThreadId(u32);
    /// A function within a process.
    FunctionId(u32);
    /// Names a call or a request within a process, so that later events can refer to it.
    Token(u64);
}

/// A trace is a stream of these. Each thread's events are in order. Between threads and
/// processes, only [`Record::Progress`] promises anything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    Clock(Clock),
    Process(Process),
    /// Comes before the function's first use.
    Function {
        process: ProcessId,
        id: FunctionId,
        function: Function,
    },
    Run(Run),
    /// Every event of the process that ended before this time has been given.
    Progress {
        process: ProcessId,
        time: Time,
    },
    /// Events between these times were dropped. Each thread that it breaks gets an [`Action::Gap`].
    Loss {
        process: ProcessId,
        count: u64,
        from: Time,
        to: Time,
    },
    /// What is being traced, in words.
    Selected {
        process: ProcessId,
        what: String,
    },
    Skipped {
        process: ProcessId,
        skipped: Skipped,
    },
    /// The process exited, or tracing stopped.
    Ended {
        process: ProcessId,
        time: Time,
    },
    /// An unknown part of the stream is missing here.
    Damage,
    /// How the counts of objects have changed since the process's last such record.
    Objects {
        process: ProcessId,
        time: Time,
        changes: Vec<ObjectChange>,
    },
    /// From a process that could measure it only after it had been announced.
    ProbeCost {
        process: ProcessId,
        cost: Nanos,
    },
    /// This server traces one of so many requests, and only what leads to those is of interest.
    OneIn {
        process: ProcessId,
        requests: u32,
    },
    /// The process's threads tell when they leave a CPU within a call, and when they are back.
    WatchesCpu {
        process: ProcessId,
    },
    /// A process that has one also tells of its requests' [`Action::Context`].
    Service {
        process: ProcessId,
        service: Service,
    },
    ClockStep(ClockStep),
    /// Where the process accepts connections.
    Listens {
        process: ProcessId,
        addresses: Vec<SocketAddr>,
        /// Named if it is one whose requests are not followed.
        server: Option<String>,
    },
    /// The function's calls are no longer seen, so its counts are a lower bound.
    AtLeast {
        process: ProcessId,
        function: FunctionId,
    },
}

/// The wall clock was found to have been set, or the machine to have slept.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClockStep {
    #[serde(rename = "at_ns")]
    pub time: Time,
    /// What the wall clock read then.
    pub unix_ns: u64,
}

/// The attributes that OpenTelemetry knows a process by, such as `service.name`.
pub type Service = BTreeMap<String, String>;

/// The objects of one class that one line creates.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectSite {
    pub class: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectChange {
    pub site: ObjectSite,
    pub created: u64,
    pub alive: i64,
}

/// What time zero was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Clock {
    pub unix_ns: u64,
    pub monotonic_ns: u64,
    /// Monotonic times compare only within one boot of one machine.
    pub boot: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub id: ProcessId,
    pub host: String,
    pub pid: Pid,
    /// Its command's name, such as `java`.
    pub name: String,
    pub runtime: String,
    pub version: String,
    pub probes: String,
    /// What tracing adds to one timed call.
    pub probe_cost: Nanos,
    pub boot: String,
    /// Its network namespace, since each has loopback addresses of its own.
    pub network: u64,
    /// When its probes went live.
    pub since: Time,
    pub role: Role,
}

/// What a process is to a trace. Nothing past the decoder asks for its runtime's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Browser,
    /// JavaScript outside a browser, which may send requests and serve them.
    JavaScript,
    /// It is taken for a server, and so is the native code that it calls.
    Java,
    /// It can only be sampled.
    #[default]
    Native,
}

/// Consecutive events of one thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub process: ProcessId,
    pub thread: ThreadId,
    /// The operating system's id for the thread.
    pub tid: u32,
    #[serde(with = "deltas")]
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub time: Time,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// A call beneath the innermost one, or the root of a new flow.
    Enter(FunctionId),
    /// The innermost call ends.
    Exit(End),
    Counted(Box<Counted>),
    /// Names the innermost call other than a built-in, which has arranged for work that runs later.
    HandOff(Token),
    Callback(Box<Callback>),
    /// The innermost call leaves the stack, to go on later.
    Suspend(Token),
    /// If no suspended call has this token, this is the rest of a call whose start is unknown.
    Resume {
        function: FunctionId,
        token: Token,
    },
    /// Nothing more will be heard of a suspended call or a request.
    Abandon {
        token: Token,
        end: End,
    },
    /// One attempt at an operation begins. Each retry or redirect is another.
    Sent(Box<Sent>),
    Connected(Box<Connected>),
    /// The reply's headers have arrived.
    Answered {
        token: Token,
        status: u16,
    },
    /// The reply is complete, or the request has failed.
    Completed {
        token: Token,
        end: End,
    },
    /// A server has read a request's head.
    Served(Box<Served>),
    /// The thread works for a served request until the matching [`Action::Exit`].
    Bind(Token),
    /// The server has let go of a request.
    Finished {
        token: Token,
        status: u16,
    },
    Syscall(Box<Syscall>),
    /// Events of this thread were lost here, and its stack is unknown.
    Gap,
    /// What set off the root call or request that comes next.
    Triggered(Box<Trigger>),
    /// Something that was reported once it was over.
    Span(Box<Span>),
    /// The request was answered from a cache, so no server call is its own.
    Cached {
        token: Token,
        status: u16,
    },
    /// The thread does nothing but wait for this request, until its next event.
    Blocks(Token),
    /// Until the matching [`Action::Exit`], the thread does work that a call or a served request
    /// handed off. It may be in the middle of another call.
    TakeUp(Token),
    /// On a thread with no call running, it is nobody's.
    Sample(Box<Sample>),
    /// A native library's function is called. It lasts until an [`Action::NativeExit`].
    NativeEnter(Box<Native>),
    NativeExit(End),
    /// The thread leaves its CPU, or a virtual thread its carrier.
    SwitchedOut,
    /// It is back, and had been ready to run for this long.
    SwitchedIn(Nanos),
    /// Despite [`Record::WatchesCpu`], this thread's switches are unknown.
    Unwatched,
    /// As [`Action::TakeUp`], of work that is nobody's.
    StepAway,
    /// More about a request that has just been served or sent.
    Context(Box<(Token, Context)>),
    /// So many of the calls of the [`Action::Counted`] just before it threw.
    Threw(u64),
    /// An attempt, or a request that was read, has this stream of its HTTP/2 connection.
    Stream {
        token: Token,
        number: u32,
    },
    /// The element that the trigger just before it was aimed at.
    Element(Box<String>),
    Spent(Box<Spent>),
    /// The flow of this call or trigger may go on within so long.
    Expected {
        token: Token,
        millis: u16,
    },
    /// The first token stands for the second from now on.
    Alias(Box<(Token, Token)>),
    /// The end-to-end test that drives this process from now on. With no name, there is none.
    Test(Box<String>),
    /// A framework's route for a served request. It may be only the end of the path.
    Routed(Box<(Token, String)>),
    Queued(Box<Queued>),
    Raised(Box<Raised>),
    Held(Box<Holder>),
    Valued(Box<Valued>),
}

// Millions of these wait between threads, so whatever is larger and rarer is boxed.
const _: () = assert!(size_of::<Event>() == 24);

/// Muted calls. Level 0 lies beneath the innermost call, and each further level beneath the
/// latest `Counted` of the level before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counted {
    pub function: FunctionId,
    pub level: u16,
    pub count: u64,
    pub estimate: Nanos,
}

/// A call on an empty stack that another call or a request arranged. If it was set off by
/// the `reply` to a request that stems from that same cause, it is that request's callback.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Callback {
    pub function: FunctionId,
    pub cause: Token,
    pub reply: Option<Token>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// Outermost first.
    pub stack: Vec<FunctionId>,
    /// The time between samples.
    pub period: Nanos,
    /// As a syscall's.
    pub muted_callers: Vec<FunctionId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Native {
    pub function: FunctionId,
    pub cost: ProbeCost,
    /// As a syscall's.
    pub muted_callers: Vec<FunctionId>,
}

/// What its probes add to one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProbeCost {
    pub within: Nanos,
    pub in_caller: Nanos,
}

impl ProbeCost {
    pub fn halved(whole: Nanos) -> Self {
        let within = whole.share(1, 2);
        Self { within, in_caller: whole - within }
    }

    pub fn whole(self) -> Nanos {
        self.within + self.in_caller
    }
}

/// An event or a timer. Roots with the same token share a flow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    pub name: String,
    pub token: Token,
}

/// A measure lies over the innermost call, and layout is a part of it. A collection is no call's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub function: FunctionId,
    /// How long before the event it began.
    pub ago: Nanos,
    pub duration: Nanos,
}

/// A library's work between traced calls, a browser's rendering, or a wait. It is placed as a
/// [`Callback`] is, or with no cause as a root.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    pub function: FunctionId,
    pub cause: Option<Token>,
    pub reply: Option<Token>,
    /// How long before the event it began.
    pub ago: Nanos,
    pub duration: Nanos,
    /// The part of that in which it ran.
    pub busy: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum End {
    Return,
    Throw,
    Open,
    Lost,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Syscall {
    pub function: FunctionId,
    pub duration: Nanos,
    /// `None` if it had not returned when tracing ended.
    pub result: Option<i64>,
    /// The path or socket.
    pub detail: Option<String>,
    /// The muted calls between the innermost call and this, outermost first.
    pub muted_callers: Vec<FunctionId>,
    /// Whether it works on a file, and not on a socket, a pipe, a device or the kernel's own.
    pub is_on_disk: bool,
}

impl Action {
    /// The function that an agent has numbered in it.
    #[inline]
    pub fn function_mut(&mut self) -> Option<&mut FunctionId> {
        match self {
            Self::Enter(function) | Self::Resume { function, .. } => Some(function),
            Self::Counted(counted) => Some(&mut counted.function),
            Self::Callback(callback) => Some(&mut callback.function),
            Self::Raised(raised) => raised.site.as_mut(),
            Self::Held(holder) => holder.function.as_mut(),
            _ => None,
        }
    }

    /// The functions that it mentions.
    #[inline]
    pub fn functions(&self) -> impl Iterator<Item = FunctionId> {
        let (own, more): (_, &[_]) = match self {
            Self::Enter(function) | Self::Resume { function, .. } => (Some(*function), &[]),
            Self::Counted(counted) => (Some(counted.function), &[]),
            Self::Callback(callback) => (Some(callback.function), &[]),
            Self::Span(span) => (Some(span.function), &[]),
            Self::Spent(spent) => (Some(spent.function), &[]),
            Self::Queued(queued) => (Some(queued.function), &[]),
            Self::Raised(raised) => (raised.site, &[]),
            Self::Held(holder) => (holder.function, &[]),
            Self::Syscall(syscall) => (Some(syscall.function), &syscall.muted_callers),
            Self::NativeEnter(native) => (Some(native.function), &native.muted_callers),
            Self::Sample(sample) => (None, &sample.muted_callers),
            _ => (None, &[]),
        };
        let frames = if let Self::Sample(sample) = self { &sample.stack[..] } else { &[] };
        own.into_iter().chain(more.iter().chain(frames).copied())
    }

    /// Where it lists the muted calls that it lies beneath, if it does.
    pub fn muted_callers_mut(&mut self) -> Option<&mut Vec<FunctionId>> {
        match self {
            Self::Syscall(syscall) => Some(&mut syscall.muted_callers),
            Self::NativeEnter(native) => Some(&mut native.muted_callers),
            Self::Sample(sample) => Some(&mut sample.muted_callers),
            _ => None,
        }
    }
}
