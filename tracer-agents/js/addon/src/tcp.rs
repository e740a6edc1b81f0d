//! Asks the kernel how long a request had lain in its socket.

use crate::napi::{CallInfo, Env, Value};

const IPPROTO_TCP: i32 = 6;
const TCP_INFO: i32 = 11;
/// The word of `struct tcp_info` that is `tcpi_last_data_recv`.
const LAST_RECEIVED: usize = 13;

unsafe extern "C" {
    fn getsockopt(socket: i32, level: i32, name: i32, value: *mut u32, length: *mut u32) -> i32;
}

/// The milliseconds since data last came to a descriptor, or 0 if that is no TCP socket.
pub extern "C" fn received_ago(env: Env, info: CallInfo) -> Value {
    let [socket] = env.arguments(info).map(|it| env.number_of(it) as i32);
    let mut words = [0; LAST_RECEIVED + 1];
    let mut length = size_of_val(&words) as u32;
    // SAFETY: it writes at most `length` bytes.
    unsafe { getsockopt(socket, IPPROTO_TCP, TCP_INFO, words.as_mut_ptr(), &mut length) };
    env.number(words[LAST_RECEIVED].into())
}
