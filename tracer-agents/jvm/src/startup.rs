//! Traces a JVM from its start: holds its main thread until the probes are live.

use std::{
    sync::{Condvar, Mutex, PoisonError},
    time::Duration,
};

use crate::{
    jni::{Env, Object, Vm},
    jvmti::{Event, Jvmti},
    lease::Lease,
    session,
};

/// An ajaxtrace that takes longer has been stopped, and the program starts without it.
const TIMEOUT: Duration = Duration::from_secs(10);

static WAITING: Mutex<Option<(Vm, Lease)>> = Mutex::new(None);
static MAY_RUN: (Mutex<bool>, Condvar) = (Mutex::new(false), Condvar::new());

/// No Java can run yet, so the session waits for the JVM to be initialised.
pub fn prepare(vm: Vm, lease: Lease) {
    *WAITING.lock().unwrap_or_else(PoisonError::into_inner) = Some((vm, lease));
    let _ = Jvmti::for_startup(vm, on_vm_init).and_then(|jvmti| jvmti.enable(Event::VmInit, true));
}

extern "system" fn on_vm_init(_: Jvmti, _: Env, _thread: Object) {
    let Some((vm, lease)) = WAITING.lock().unwrap_or_else(PoisonError::into_inner).take() else {
        return;
    };
    let Some(group) = Jvmti::system_thread_group(vm) else { return };
    let session = session::thread().spawn(move || {
        session::run(vm, group, lease, let_run);
        let_run();
    });
    if let (Ok(_), Ok(may_run)) = (session, MAY_RUN.0.lock()) {
        let _ = MAY_RUN.1.wait_timeout_while(may_run, TIMEOUT, |may_run| !*may_run);
    }
}

fn let_run() {
    *MAY_RUN.0.lock().unwrap_or_else(PoisonError::into_inner) = true;
    MAY_RUN.1.notify_all();
}
