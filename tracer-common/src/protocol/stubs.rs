//! What the stubs in an attached Node are given, and what they share with the agent's JavaScript.

use core::{cell::Cell, mem::offset_of};

use super::batch::{MAX_WORDS, shared};

shared! {
    // What the functions in a range of a script are to the stubs.
    ROLE_TRACED: u32 = 0;
    ROLE_MARKER: u32 = 1;
    ROLE_SAMPLE: u32 = 2;
    /// Besides being traced, the one that starts there has its arguments recorded.
    ROLE_VALUED: u32 = 3;

    // Offsets in bytes.
    MAILBOX_MADE: usize = offset_of!(Mailbox, made);
    MAILBOX_REACTION: usize = offset_of!(Mailbox, reaction);
    MAILBOX_LISTENING: usize = offset_of!(Mailbox, listening);
    MAILBOX_REPLY: usize = offset_of!(Mailbox, reply);
    MAILBOX_OWNER: usize = offset_of!(Mailbox, owner);
    MAILBOX_IS_GIVEN: usize = offset_of!(Mailbox, is_given);
    MAILBOX_INNERMOST: usize = offset_of!(Mailbox, innermost);
    MAILBOX_IS_BLIND: usize = offset_of!(Mailbox, is_blind);
    MAILBOX_IS_VALUED: usize = offset_of!(Mailbox, is_valued);
    MAILBOX_LENGTH: usize = offset_of!(Mailbox, length);
    MAILBOX_WORDS: usize = offset_of!(Mailbox, words);
    MAILBOX_BYTES: usize = size_of::<Mailbox>();
}

/// The kinds of the notes that the stubs write themselves.
pub mod note {
    pub const MADE: u32 = 18;
    pub const RUNNING: u32 = 19;
    pub const ABANDONED: u32 = 20;
    pub const OWNED: u32 = 22;
    pub const RAISED: u32 = 29;
    pub const VALUED: u32 = 31;

    pub const MAX_FIELD: usize = 300;
    pub const MAX_VALUE: usize = 64;
    pub const MAX_VALUES: usize = 16;
}

/// JavaScript writes the doubles, which cost it least, and the stubs write the cells.
#[repr(C)]
pub struct Mailbox {
    /// The number of the newest promise.
    pub made: f64,
    /// The promise whose reaction is running.
    pub reaction: f64,
    /// The request whose listeners are running.
    pub listening: f64,
    /// The request whose reply led to the running reaction.
    pub reply: f64,
    /// The mark of the call that the running library code works for.
    pub owner: f64,
    /// Whether what runs is a callback, which that call must have given itself.
    pub is_given: f64,
    /// A number that only the innermost traced call has, or 0 if there is none.
    pub innermost: Cell<u64>,
    /// Whether a function that makes promises was handed back, and so passes for a library's.
    pub is_blind: Cell<u64>,
    /// Whether the innermost traced call is one that `--values` names, or beneath one.
    pub is_valued: Cell<u64>,
    /// How many words wait for the next call of the agent's marker function.
    pub length: f64,
    /// Records without their times. The operand of each has the count of its further words.
    pub words: [u64; MAX_WORDS],
}

macro_rules! symbols {
    ($($(#[$doc:meta])* $name:ident = $symbol:literal,)*) => {
        /// V8's functions, by their addresses, and its constants, by their values.
        #[derive(Clone, Copy)]
        pub enum Symbol {
            $($(#[$doc])* $name,)*
        }

        impl Symbol {
            pub const NAMES: &[&str] = &[$($symbol),*];
            pub const COUNT: usize = Self::NAMES.len();
        }
    };
}

pub type Symbols = [f64; Symbol::COUNT];

symbols! {
    CurrentIsolate = "_ZN2v87Isolate10GetCurrentEv",
    DispatchTable = "_ZN2v88internal17ExternalReference34interpreter_dispatch_table_addressEPNS0_7IsolateE",
    BytecodeName = "_ZN2v88internal11interpreter9Bytecodes8ToStringENS1_8BytecodeE",
    Unwind = "_ZN2v88internal37Runtime_UnwindAndFindExceptionHandlerEiPmPNS0_7IsolateE",
    ScriptId = "_ZNK2v88Function8ScriptIdEv",
    StartPosition = "_ZNK2v88internal18SharedFunctionInfo13StartPositionEv",
    IsAsyncFunction = "_ZNK2v85Value15IsAsyncFunctionEv",
    IsPromise = "_ZNK2v85Value9IsPromiseEv",
    PromiseState = "_ZN2v87Promise5StateEv",
    AddPrologue = "_ZN2v87Isolate21AddGCPrologueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEES2_",
    AddEpilogue = "_ZN2v87Isolate21AddGCEpilogueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEES2_",
    RemovePrologue = "_ZN2v87Isolate24RemoveGCPrologueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEE",
    RemoveEpilogue = "_ZN2v87Isolate24RemoveGCEpilogueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEE",
    AddCallCompleted = "_ZN2v87Isolate24AddCallCompletedCallbackEPFvPS0_E",
    RemoveCallCompleted = "_ZN2v87Isolate27RemoveCallCompletedCallbackEPFvPS0_E",
    RequestInterrupt = "_ZN2v87Isolate16RequestInterruptEPFvPS0_PvES2_",
    MeasureMemory = "_ZN2v87Isolate13MeasureMemoryESt10unique_ptrINS_21MeasureMemoryDelegateESt14default_deleteIS2_EENS_22MeasureMemoryExecutionE",
    SetBreakpoint = "_ZN2v85debug21SetFunctionBreakpointENS_5LocalINS_8FunctionEEENS1_INS_6StringEEEPi",
    RemoveBreakpoint = "_ZN2v85debug16RemoveBreakpointEPNS_7IsolateEi",
    MakeWeak = "_ZN2v812api_internal8MakeWeakEPPm",
    DisposeGlobal = "_ZN2v812api_internal13DisposeGlobalEPm",
    IsObject = "_ZNK2v85Value8IsObjectEv",
    IsTerminating = "_ZN2v87Isolate22IsExecutionTerminatingEv",
    ConstructorName = "_ZN2v86Object18GetConstructorNameEv",
    CreateMessage = "_ZN2v89Exception13CreateMessageEPNS_7IsolateENS_5LocalINS_5ValueEEE",
    MessageText = "_ZNK2v87Message3GetEv",
    StackTrace = "_ZN2v810StackTrace17CurrentStackTraceEPNS_7IsolateEiNS0_17StackTraceOptionsE",
    FrameCount = "_ZNK2v810StackTrace13GetFrameCountEv",
    FrameAt = "_ZNK2v810StackTrace8GetFrameEPNS_7IsolateEj",
    FrameScript = "_ZNK2v810StackFrame11GetScriptIdEv",
    FrameLocation = "_ZNK2v810StackFrame11GetLocationEv",
    /// A V8 has this or the next, and the other is 0.
    Globalize = "_ZN2v812api_internal18GlobalizeReferenceEPNS_8internal7IsolateEm",
    GlobalizeSlot = "_ZN2v812api_internal18GlobalizeReferenceEPNS_8internal7IsolateEPm",
    FunctionShared = "v8dbg_class_JSFunction__shared__SharedFunctionInfo",
    SharedFlags = "v8dbg_class_SharedFunctionInfo__flags__int",
    BytecodeData = "v8dbg_class_BytecodeArray__data__uintptr_t",
}
