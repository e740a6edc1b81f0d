//! The few functions of Node-API that the two addons use. A call that fails leaves a default value.

use alloc::{vec, vec::Vec};
use core::{
    ffi::{CStr, c_char, c_void},
    ptr::null_mut,
};

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Env(*mut c_void);

/// Null stands for `undefined` in a result.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Value(*mut c_void);

#[repr(transparent)]
pub struct CallInfo(*mut c_void);

pub type Callback = extern "C" fn(Env, CallInfo) -> Value;

unsafe extern "C" {
    fn napi_get_cb_info(
        env: Env,
        info: CallInfo,
        count: *mut usize,
        values: *mut Value,
        this: *mut Value,
        data: *mut *mut c_void,
    ) -> i32;
    fn napi_get_value_double(env: Env, value: Value, result: *mut f64) -> i32;
    fn napi_get_value_string_utf8(
        env: Env,
        value: Value,
        buffer: *mut u8,
        size: usize,
        length: *mut usize,
    ) -> i32;
    fn napi_get_typedarray_info(
        env: Env,
        value: Value,
        kind: *mut i32,
        length: *mut usize,
        data: *mut *mut c_void,
        buffer: *mut Value,
        offset: *mut usize,
    ) -> i32;
    fn napi_create_double(env: Env, number: f64, result: *mut Value) -> i32;
    fn napi_create_string_utf8(env: Env, text: *const u8, length: usize, result: *mut Value)
    -> i32;
    fn napi_create_external_arraybuffer(
        env: Env,
        data: *mut c_void,
        length: usize,
        finalize: extern "C" fn(Env, *mut c_void, usize),
        hint: usize,
        result: *mut Value,
    ) -> i32;
    fn napi_create_function(
        env: Env,
        name: *const c_char,
        length: usize,
        callback: Callback,
        data: *mut c_void,
        result: *mut Value,
    ) -> i32;
    fn napi_set_named_property(env: Env, object: Value, name: *const c_char, value: Value) -> i32;
    fn napi_call_function(
        env: Env,
        this: Value,
        function: Value,
        count: usize,
        arguments: *const Value,
        result: *mut Value,
    ) -> i32;
    fn napi_typeof(env: Env, value: Value, result: *mut u32) -> i32;
    fn napi_get_value_bool(env: Env, value: Value, result: *mut bool) -> i32;
    fn napi_get_value_string_utf16(
        env: Env,
        value: Value,
        buffer: *mut u16,
        size: usize,
        length: *mut usize,
    ) -> i32;
    fn napi_open_handle_scope(env: Env, result: *mut usize) -> i32;
    fn napi_close_handle_scope(env: Env, scope: usize) -> i32;
    safe fn napi_add_env_cleanup_hook(env: Env, hook: extern "C" fn(usize), argument: usize)
    -> i32;
    safe fn napi_remove_env_cleanup_hook(
        env: Env,
        hook: extern "C" fn(usize),
        argument: usize,
    ) -> i32;
}

pub const UNDEFINED: Value = Value(null_mut());

/// A value of which no more is read than this.
pub enum Plain {
    Flag(bool),
    Number(f64),
    /// Its length.
    Text(usize),
    Other,
}

impl Value {
    /// A value is a `v8::Local`, which is the address of a word that points at the object.
    pub fn at(word: *const usize) -> Self {
        Self(word.cast_mut().cast())
    }

    pub fn address(self) -> *const usize {
        self.0.cast()
    }
}

impl Env {
    /// Runs work that makes values, outside of a callback.
    pub fn scoped<R>(self, work: impl FnOnce() -> R) -> R {
        let mut scope = 0;
        // SAFETY: it writes one pointer.
        unsafe { napi_open_handle_scope(self, &mut scope) };
        let result = work();
        // SAFETY: this is the innermost scope, and its values are not used again.
        unsafe { napi_close_handle_scope(self, scope) };
        result
    }

    /// It allocates nothing.
    pub fn plain(self, value: Value) -> Plain {
        let (mut kind, mut flag, mut length) = (0, false, 0);
        // SAFETY: each writes one result. With no buffer, a string's is its length.
        unsafe {
            napi_typeof(self, value, &mut kind);
            match kind {
                2 if napi_get_value_bool(self, value, &mut flag) == 0 => Plain::Flag(flag),
                3 => Plain::Number(self.number_of(value)),
                4 if napi_get_value_string_utf16(self, value, null_mut(), 0, &mut length) == 0 => {
                    Plain::Text(length)
                }
                _ => Plain::Other,
            }
        }
    }

    pub fn arguments<const N: usize>(self, info: CallInfo) -> [Value; N] {
        let (mut values, mut count) = ([UNDEFINED; N], N);
        // SAFETY: it writes at most `count` values, and takes null for the rest.
        unsafe {
            napi_get_cb_info(self, info, &mut count, values.as_mut_ptr(), null_mut(), null_mut())
        };
        values
    }

    pub fn number_of(self, value: Value) -> f64 {
        let mut number = -1.0;
        // SAFETY: it writes one double.
        unsafe { napi_get_value_double(self, value, &mut number) };
        number
    }

    pub fn bytes_of(self, text: Value) -> Vec<u8> {
        let mut length = 0;
        // SAFETY: with no buffer it writes only the length, and with one at most its size.
        unsafe {
            napi_get_value_string_utf8(self, text, null_mut(), 0, &mut length);
            let mut bytes = vec![0; length + 1];
            napi_get_value_string_utf8(self, text, bytes.as_mut_ptr(), bytes.len(), &mut length);
            bytes.truncate(length);
            bytes
        }
    }

    pub fn address_of(self, array: Value) -> *const c_void {
        let (mut kind, mut length, mut data) = (0, 0, null_mut());
        // SAFETY: it writes through the three pointers, and takes null for the others.
        unsafe {
            napi_get_typedarray_info(
                self,
                array,
                &mut kind,
                &mut length,
                &mut data,
                null_mut(),
                null_mut(),
            )
        };
        data
    }

    pub fn number(self, number: f64) -> Value {
        let mut value = UNDEFINED;
        // SAFETY: it writes one value.
        unsafe { napi_create_double(self, number, &mut value) };
        value
    }

    pub fn text(self, bytes: &[u8]) -> Value {
        let mut value = UNDEFINED;
        // SAFETY: it reads that many bytes, and writes one value.
        unsafe { napi_create_string_utf8(self, bytes.as_ptr(), bytes.len(), &mut value) };
        value
    }

    /// # Safety
    /// The memory must last, and have no other owner, until `free` gets its address and length.
    pub unsafe fn array_buffer(
        self,
        data: *mut c_void,
        bytes: usize,
        free: extern "C" fn(Env, *mut c_void, usize),
    ) -> Value {
        let mut value = UNDEFINED;
        // SAFETY: the caller promises it.
        unsafe { napi_create_external_arraybuffer(self, data, bytes, free, bytes, &mut value) };
        value
    }

    /// The function takes no arguments, and gives a number.
    pub fn call(self, function: Value) -> f64 {
        let mut result = UNDEFINED;
        // SAFETY: it reads no arguments, and writes one value.
        unsafe { napi_call_function(self, function, function, 0, null_mut(), &mut result) };
        self.number_of(result)
    }

    /// The hook runs when this thread's JavaScript ends for good. It may be there only once.
    pub fn add_cleanup(self, hook: extern "C" fn(usize)) {
        napi_add_env_cleanup_hook(self, hook, 0);
    }

    pub fn remove_cleanup(self, hook: extern "C" fn(usize)) {
        napi_remove_env_cleanup_hook(self, hook, 0);
    }

    pub fn export(self, exports: Value, name: &CStr, callback: Callback) {
        let mut function = UNDEFINED;
        // SAFETY: the name is a C string of that length.
        unsafe {
            napi_create_function(
                self,
                name.as_ptr(),
                name.count_bytes(),
                callback,
                null_mut(),
                &mut function,
            );
            napi_set_named_property(self, exports, name.as_ptr(), function);
        }
    }
}
