//! Sees an attached Node's calls, by stubs in the dispatch table of V8's interpreter.
//!
//! `node/addon.js` has the other side of each function. The library names no C library, and takes
//! its few POSIX functions from whichever one the process has.
#![no_std]

extern crate alloc;
// Only a build that aborts at a panic can do without it, and that is the one that ajaxtrace carries.
#[cfg(panic = "unwind")]
extern crate std;

mod batch;
mod budget;
mod calls;
mod clock;
mod frames;
mod functions;
mod generators;
mod isolate;
#[allow(dead_code, reason = "the launched programs' addon uses the rest")]
#[path = "../../addon/src/napi.rs"]
mod napi;
mod posix;
mod recorder;
#[cfg(panic = "abort")]
mod runtime;
mod sender;
#[path = "../../addon/src/tcp.rs"]
mod tcp;
mod throws;
#[path = "../../../usdt.rs"]
mod usdt;
mod v8;
mod values;
mod x86_64;

use napi::{CallInfo, Env, UNDEFINED, Value};
use tracer_common::protocol::stubs::{self, Mailbox, Symbols};

use crate::{functions::Role, isolate::Options, x86_64 as arch};

/// Returns a descriptor, or -1. Older Nodes cannot reach an abstract socket themselves.
extern "C" fn connect(env: Env, info: CallInfo) -> Value {
    let [name] = env.arguments(info);
    let socket = posix::Socket::connect(&env.bytes_of(name));
    env.number(socket.map_or(-1, posix::Socket::into_descriptor).into())
}

/// Returns why not, if it cannot. Nothing has changed then.
extern "C" fn install(env: Env, info: CallInfo) -> Value {
    let [symbols, mailbox, lease, track, mutes, has_position, uses_counter] = env.arguments(info);
    let is = |flag| env.number_of(flag) == 1.0;
    // SAFETY: the agent gives an array of this layout, with the addresses that ajaxtrace found.
    v8::link(unsafe { &*env.address_of(symbols).cast::<Symbols>() });
    let options = Options {
        mailbox: env.address_of(mailbox).cast::<Mailbox>(),
        track: env.number_of(track) as u32,
        mutes: is(mutes),
        has_position: is(has_position),
        uses_counter: is(uses_counter),
    };
    let installed = isolate::install(env, options, &env.bytes_of(lease));
    installed.err().map_or(UNDEFINED, |cause| env.text(cause.as_bytes()))
}

extern "C" fn remove(_: Env, _: CallInfo) -> Value {
    isolate::remove();
    UNDEFINED
}

/// The functions that start within a range of a script get a role. Returns whether there was room.
extern "C" fn assign(env: Env, info: CallInfo) -> Value {
    let [script, from, to, role] = env.arguments(info).map(|it| env.number_of(it) as u32);
    let role = match role {
        stubs::ROLE_MARKER => Role::Marker,
        stubs::ROLE_SAMPLE => Role::Sample,
        stubs::ROLE_VALUED => {
            isolate::with(|it| it.functions.record_values(script, from));
            return UNDEFINED;
        }
        _ => Role::Traced,
    };
    let has_room = isolate::with(|it| it.functions.assign(script, from..to, role));
    env.number(has_room.unwrap_or_default().into())
}

/// The agent gives only what is callable.
extern "C" fn is_traced(env: Env, info: CallInfo) -> Value {
    let [value] = env.arguments(info);
    let function = v8::Function(v8::Object::of(value).0);
    env.number(isolate::with(|it| it.functions.is_traced(function)).unwrap_or(false).into())
}

/// The agent is about to throw this object, which shows where V8 keeps an exception.
extern "C" fn expect_throw(env: Env, info: CallInfo) -> Value {
    let [value] = env.arguments(info);
    isolate::with(|it| it.throws.expect(v8::Object::of(value)));
    UNDEFINED
}

/// Returns what recording adds to a call of this sample, in nanoseconds, or 0 if none was seen.
extern "C" fn calibrate(env: Env, info: CallInfo) -> Value {
    let [calls] = env.arguments(info);
    let nanos = isolate::calibrate(|| env.call(calls));
    env.number(nanos.unwrap_or_default() as f64)
}

/// Calls are recorded from now on. Until then they were only held to the budget.
extern "C" fn record(_: Env, _: CallInfo) -> Value {
    isolate::with(|it| sender::start_recording(&it.track));
    UNDEFINED
}

/// Begins a full collection.
extern "C" fn collect(_: Env, _: CallInfo) -> Value {
    extern "C" fn complete() {
        isolate::with(|it| it.collections_due = it.collections_due.saturating_sub(1));
    }
    static MEASURER: v8::Measurer = v8::Measurer(&v8::MeasurerMethods::new(complete));
    isolate::with(|it| it.collections_due += 1);
    v8::Isolate::current().collect(&MEASURER);
    UNDEFINED
}

extern "C" fn is_collecting(env: Env, _: CallInfo) -> Value {
    env.number(isolate::with(|it| it.collections_due).unwrap_or_default().into())
}

// Only Node has the functions that this leads to.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub extern "C" fn napi_register_module_v1(env: Env, exports: Value) -> Value {
    let functions: [(_, napi::Callback); 11] = [
        (c"expectThrow", expect_throw),
        (c"receivedAgo", tcp::received_ago),
        (c"connect", connect),
        (c"install", install),
        (c"remove", remove),
        (c"assign", assign),
        (c"isTraced", is_traced),
        (c"calibrate", calibrate),
        (c"record", record),
        (c"collect", collect),
        (c"isCollecting", is_collecting),
    ];
    functions.into_iter().for_each(|(name, callback)| env.export(exports, name, callback));
    exports
}
