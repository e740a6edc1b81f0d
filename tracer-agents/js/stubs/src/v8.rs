//! The functions of V8 that the library calls, at the addresses that ajaxtrace found.
//!
//! A stub has no exit frame, so V8 must not allocate or collect beneath it. Only what says so may
//! not be called from one.

use alloc::{boxed::Box, vec::Vec};
use core::{
    cell::Cell,
    ffi::{CStr, c_char},
    mem::transmute,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use tracer_common::protocol::stubs::{Symbol, Symbols};

use crate::napi::Value;

static SYMBOLS: [AtomicUsize; Symbol::COUNT] = [const { AtomicUsize::new(0) }; Symbol::COUNT];

/// `v8::GCType`
pub const FULL_COLLECTION: u32 = 1 << 2;
const MOVING_COLLECTIONS: u32 = 0b111;
/// `v8::Promise::PromiseState`
const REJECTED: u32 = 2;
/// `v8::MeasureMemoryExecution`
const EAGERLY: u32 = 1;
/// The low bits of a `SharedFunctionInfo`'s flags.
const KIND_MASK: u32 = 31;
/// `v8::StackTrace::kExposeFramesAcrossSecurityOrigins`, with which it needs no context.
const ALL_FRAMES: u32 = 1 << 8;
const TRACE_FRAMES: i32 = 24;
/// In bytes, from `v8-internal.h`: a map's type, and where a string's own fields start.
const INSTANCE_TYPE: usize = 12;
const STRING_FIELDS: usize = 16;
/// The low bits of the type of a string that is the sum of two.
const CONS_STRING: u8 = 1;
/// An isolate's exception, and its table of the C functions that its code calls, lie within so many words.
const REFERENCES_WITHIN: usize = 4096;

pub fn link(symbols: &Symbols) {
    SYMBOLS.iter().zip(symbols).for_each(|(own, &given)| own.store(given as usize, Relaxed));
}

pub fn value_of(symbol: Symbol) -> usize {
    SYMBOLS[symbol as usize].load(Relaxed)
}

/// Calls a C++ function. Its `this`, or a `Local`, is the address of a word that points at an object.
macro_rules! call {
    ($symbol:ident($($argument:expr => $type:ty),*) $(-> $result:ty)?) => {{
        // SAFETY: ajaxtrace found the symbol by its mangled name, which holds these types. Each
        // caller is on the isolate's own thread, and gives only objects that are alive.
        let function = unsafe {
            transmute::<usize, extern "C" fn($($type),*) $(-> $result)?>(value_of(Symbol::$symbol))
        };
        function($($argument),*)
    }};
}

pub fn bytecode_name(code: u8) -> &'static CStr {
    let name = call!(BytecodeName(code => u8) -> *const c_char);
    // SAFETY: it gives a string literal for each code up to that of `Illegal`, which is the last.
    unsafe { CStr::from_ptr(name) }
}

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Isolate(usize);

pub type OnCollection = extern "C" fn(Isolate, u32, u32);

/// What V8 tells of an isolate.
pub struct Callbacks {
    pub before_collection: OnCollection,
    pub after_collection: OnCollection,
    /// The outermost call from C++ has returned, so no JavaScript is on the stack.
    pub after_task: extern "C" fn(Isolate),
}

/// A `v8::MeasureMemoryDelegate` that has no data, measures nothing and is never freed.
#[repr(C)]
pub struct Measurer(pub &'static MeasurerMethods);

#[repr(C)]
pub struct MeasurerMethods {
    /// Two destructors, and whether to measure a context.
    ignored: [extern "C" fn() -> bool; 3],
    /// Some releases have two forms of it.
    complete: [extern "C" fn(); 2],
}

impl MeasurerMethods {
    pub const fn new(complete: extern "C" fn()) -> Self {
        extern "C" fn no() -> bool {
            false
        }
        Self { ignored: [no; 3], complete: [complete; 2] }
    }
}

impl Isolate {
    pub fn current() -> Self {
        call!(CurrentIsolate() -> Self)
    }

    pub fn dispatch_table(self) -> *mut usize {
        call!(DispatchTable(self => Self) -> *mut usize)
    }

    /// The word by which V8's built-in code finds its unwinder. It holds as long as the isolate.
    pub fn unwinder(self) -> Option<&'static Cell<usize>> {
        self.word_with(value_of(Symbol::Unwind))
    }

    pub fn word_with(self, value: usize) -> Option<&'static Cell<usize>> {
        // SAFETY: an isolate starts with more words than these, which only its own thread writes.
        let words = unsafe { &*(self.0 as *const [Cell<usize>; REFERENCES_WITHIN]) };
        words.iter().find(|word| word.get() == value)
    }

    pub fn is_terminating(self) -> bool {
        call!(IsTerminating(self => Self) -> bool)
    }

    /// As V8 would report it, which runs none of the program's code. It allocates.
    pub fn message_of(self, thrown: &Handle) -> Value {
        let message = call!(CreateMessage(self => Self, thrown.0.get() => *mut usize) -> usize);
        call!(MessageText(message => usize) -> Value)
    }

    /// The innermost frames. It allocates.
    pub fn trace(self) -> Vec<Position> {
        let trace =
            call!(StackTrace(self => Self, TRACE_FRAMES => i32, ALL_FRAMES => u32) -> usize);
        let position = |index| {
            let frame = call!(FrameAt(trace => usize, self => Self, index => u32) -> usize);
            let location = call!(FrameLocation(frame => usize) -> u64);
            let script = call!(FrameScript(frame => usize) -> u32);
            Position { script, line: location as u32, column: (location >> 32) as u32 }
        };
        (0..call!(FrameCount(trace => usize) -> u32)).map(position).collect()
    }

    /// It may allocate.
    pub fn unwind(self, count: i32, arguments: usize) -> usize {
        call!(Unwind(count => i32, arguments => usize, self => Self) -> usize)
    }

    pub fn subscribe(self, to: &Callbacks) {
        let types = MOVING_COLLECTIONS;
        call!(AddPrologue(self => Self, to.before_collection => OnCollection, types => u32));
        call!(AddEpilogue(self => Self, to.after_collection => OnCollection, types => u32));
        call!(AddCallCompleted(self => Self, to.after_task => extern "C" fn(Self)));
    }

    pub fn unsubscribe(self, from: &Callbacks) {
        call!(RemovePrologue(self => Self, from.before_collection => OnCollection));
        call!(RemoveEpilogue(self => Self, from.after_collection => OnCollection));
        call!(RemoveCallCompleted(self => Self, from.after_task => extern "C" fn(Self)));
    }

    /// Has the thread run this at its next check of the stack, with an exit frame.
    pub fn interrupt(self, work: extern "C" fn(Self, usize)) {
        call!(RequestInterrupt(self => Self, work => extern "C" fn(Self, usize), 0 => usize));
    }

    /// Has V8 mark its heap beside the program, and collect. It allocates.
    ///
    /// Measuring the heap is the one way to ask for an ordinary collection. One that is to free
    /// memory drops object shapes too, and leaves Node's own code slower for good.
    pub fn collect(self, then: &'static Measurer) {
        let mut owned = (&raw const *then).expose_provenance();
        call!(MeasureMemory(self => Self, &mut owned => &mut usize, EAGERLY => u32));
    }

    /// V8 drops a function's break info with its last breakpoint, and may then compile it. It allocates.
    pub fn unpin(self, function: &Handle) {
        let (mut id, slot) = (0, function.0.get());
        if call!(SetBreakpoint(slot => *mut usize, 0 => usize, &mut id => *mut i32) -> bool) {
            call!(RemoveBreakpoint(self => Self, id => i32));
        }
    }
}

/// The line and the column are from 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub script: u32,
    pub line: u32,
    pub column: u32,
}

/// A tagged pointer from a live frame. It holds until the next collection.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Object(pub usize);

impl Object {
    /// Of an argument of the running callback.
    pub fn of(value: Value) -> Self {
        // SAFETY: Node keeps the word until the callback returns.
        Self(unsafe { *value.address() })
    }

    /// Only of a string. It has none unless it is the sum of two.
    pub fn halves(self) -> Option<[Self; 2]> {
        // SAFETY: an object starts with its map, and a tagged pointer is one past its object.
        unsafe {
            let kind = *((*((self.0 - 1) as *const usize) - 1 + INSTANCE_TYPE) as *const u8);
            (kind & 7 == CONS_STRING)
                .then(|| (*((self.0 - 1 + STRING_FIELDS) as *const [usize; 2])).map(Self))
        }
    }

    pub fn is_rejected_promise(self) -> bool {
        call!(IsPromise(&self.0 => &usize) -> bool)
            && call!(PromiseState(&self.0 => &usize) -> u32) == REJECTED
    }
}

/// A `JSFunction`.
#[derive(Clone, Copy, PartialEq)]
pub struct Function(pub usize);

impl Function {
    pub fn script(self) -> u32 {
        call!(ScriptId(&self.0 => &usize) -> u32)
    }

    fn shared(self) -> usize {
        // SAFETY: V8 gave this offset of a function's field. A tagged pointer is one past its object.
        unsafe { *((self.0 - 1 + value_of(Symbol::FunctionShared)) as *const usize) }
    }

    /// In UTF-16 units of its script.
    pub fn start(self) -> u32 {
        call!(StartPosition(&self.shared() => &usize) -> u32)
    }

    /// V8's `FunctionKind`, whose numbers differ between releases but for 0, a plain function.
    pub fn kind(self) -> u32 {
        // SAFETY: as in `shared`.
        unsafe { *((self.shared() - 1 + value_of(Symbol::SharedFlags)) as *const u32) & KIND_MASK }
    }

    pub fn is_async(self) -> bool {
        call!(IsAsyncFunction(&self.0 => &usize) -> bool)
    }
}

/// A global handle, which V8 keeps pointing at its object. It is made outside V8's heap.
pub struct Handle(Box<Cell<*mut usize>>);

impl Handle {
    pub fn strong(isolate: Isolate, object: usize) -> Self {
        let slot = match value_of(Symbol::Globalize) {
            0 => call!(GlobalizeSlot(isolate => Isolate, &object => &usize) -> *mut usize),
            _ => call!(Globalize(isolate => Isolate, object => usize) -> *mut usize),
        };
        Self(Box::new(Cell::new(slot)))
    }

    /// V8 empties it when the object dies.
    pub fn weak(isolate: Isolate, object: Object) -> Self {
        let handle = Self::strong(isolate, object.0);
        call!(MakeWeak(handle.0.as_ptr() => *mut *mut usize));
        handle
    }

    /// Only of a strong one. It allocates, and runs none of the program's code.
    pub fn constructor_name(&self) -> Option<Value> {
        let slot = self.0.get();
        call!(IsObject(slot => *mut usize) -> bool)
            .then(|| call!(ConstructorName(slot => *mut usize) -> Value))
    }

    pub fn object(&self) -> Option<Object> {
        // SAFETY: the slot is V8's until the handle is dropped or emptied.
        unsafe { self.0.get().as_ref() }.map(|&object| Object(object))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if !self.0.get().is_null() {
            call!(DisposeGlobal(self.0.get() => *mut usize));
        }
    }
}
