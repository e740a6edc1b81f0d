//! Passes the JVM's events around the wait for a monitor on to `Waits.java`.

use std::{ffi::CStr, sync::OnceLock};

use crate::{
    error::Result,
    helper,
    jni::{Argument, Env, Global, Object},
    jvmti::{Event, Jvmti},
};

static WAITS: OnceLock<Global> = OnceLock::new();

pub fn watch(env: Env, jvmti: Jvmti, is_on: bool) -> Result<()> {
    if is_on && WAITS.get().is_none() {
        let class = env.keep(env.find_class(&helper::class_name("Waits"))?).ok_or("no memory")?;
        WAITS.get_or_init(|| class);
    }
    // So that no wait begins whose end would be missed.
    jvmti.enable(Event::MonitorEntered, is_on)?;
    jvmti.enable(Event::MonitorContended, is_on)
}

/// A thread that is ending, and has no frames left, takes its own monitor too.
fn tell(jvmti: Jvmti, env: Env, name: &CStr, arguments: &[Argument]) {
    let may_call = !env.is_throwing() && jvmti.running(1).is_ok_and(|frames| !frames.is_empty());
    if let Some(waits) = WAITS.get().filter(|_| may_call) {
        let _ = env.scoped(|| env.call_static(waits.object(), name, "V", arguments));
    }
}

pub extern "system" fn on_contended(jvmti: Jvmti, env: Env, _thread: Object, monitor: Object) {
    tell(jvmti, env, c"contended", &[Argument::Any(monitor)]);
}

pub extern "system" fn on_entered(jvmti: Jvmti, env: Env, _thread: Object, _monitor: Object) {
    tell(jvmti, env, c"entered", &[]);
}
