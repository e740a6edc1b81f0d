//! The few JNI calls that the agent makes. Each turns a Java exception into an error.

use std::{
    ffi::{CStr, CString, c_void},
    ptr::null_mut,
};

use jni_sys::{
    JNI_OK, JNI_VERSION_1_6, JNIEnv, JNINativeMethod, JavaVM, JavaVMAttachArgs, jobject, jvalue,
};

use crate::classfile::decode_text;

pub type Result<T> = std::result::Result<T, String>;

/// Calls a function of the JNI table.
macro_rules! jni {
    ($env:expr, $name:ident $(, $argument:expr)*) => {
        ((**$env.0).v1_4.$name)($env.0 $(, $argument)*)
    };
}

#[derive(Clone, Copy)]
pub struct Vm(*mut JavaVM);

// SAFETY: JNI lets any thread use a `JavaVM`, which lives as long as the process.
unsafe impl Send for Vm {}

impl Vm {
    /// # Safety
    ///
    /// The pointer must come from the JVM.
    pub unsafe fn new(vm: *mut JavaVM) -> Self {
        Self(vm)
    }

    /// Runs `work` with this thread known to the JVM, as a daemon so that it delays no exit.
    pub fn attached(self, name: &CStr, work: impl FnOnce(Env)) {
        let mut env = null_mut();
        let name = name.as_ptr().cast_mut();
        let mut arguments = JavaVMAttachArgs { version: JNI_VERSION_1_6, name, group: null_mut() };
        // SAFETY: both pointers are to live locals.
        let status = unsafe {
            jni!(self, AttachCurrentThreadAsDaemon, &mut env, (&raw mut arguments).cast())
        };
        if status == JNI_OK {
            work(Env(env.cast()));
            // SAFETY: this thread was attached above, and has no Java frames.
            unsafe { jni!(self, DetachCurrentThread) };
        }
    }

    /// Another interface of the JVM, by its version number.
    pub fn interface(self, version: i32) -> Option<*mut c_void> {
        let mut interface = null_mut();
        // SAFETY: the pointer is to a live local.
        (unsafe { jni!(self, GetEnv, &mut interface, version) } == JNI_OK).then_some(interface)
    }
}

/// A reference that is not null, and is valid in the frame in which the JVM gave it out.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Object(std::ptr::NonNull<jni_sys::_jobject>);

impl Object {
    fn raw(self) -> jobject {
        self.0.as_ptr()
    }

    fn from_raw(raw: jobject) -> Option<Self> {
        std::ptr::NonNull::new(raw).map(Self)
    }
}

/// The JNI of the thread that holds it.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Env(*mut JNIEnv);

impl Env {
    /// Clears a pending exception, which must not reach the application.
    fn check<T>(self, what: &CStr, value: T) -> Result<T> {
        // SAFETY: both calls are allowed while an exception is pending.
        unsafe {
            if !jni!(self, ExceptionCheck) {
                return Ok(value);
            }
            jni!(self, ExceptionClear);
        }
        Err(format!("{} threw an exception", what.to_string_lossy()))
    }

    /// Runs `work`, then frees the references that it made.
    pub fn scoped<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: this takes no pointers.
        let status = unsafe { jni!(self, PushLocalFrame, 32) };
        self.check(c"PushLocalFrame", status)?;
        let result = work();
        if status == JNI_OK {
            // SAFETY: this pops the frame that was pushed above.
            unsafe { jni!(self, PopLocalFrame, null_mut()) };
        }
        result
    }

    /// Finds and initialises a class.
    pub fn find_class(self, name: &str) -> Result<Object> {
        let name = CString::new(name).map_err(|error| error.to_string())?;
        // SAFETY: the name is a C string.
        let class = unsafe { jni!(self, FindClass, name.as_ptr()) };
        self.check(&name, Object::from_raw(class))?.ok_or_else(|| format!("no class {name:?}"))
    }

    pub fn define_in_boot_loader(self, bytes: &[u8]) -> Result<()> {
        let (start, length) = (bytes.as_ptr().cast(), bytes.len() as i32);
        // SAFETY: the pointer and length are those of a slice. The name and loader may be null.
        unsafe { jni!(self, DefineClass, std::ptr::null(), null_mut(), start, length) };
        self.check(c"DefineClass", ())
    }

    /// # Safety
    ///
    /// The function must have the parameters and result that the descriptor gives.
    pub unsafe fn register(
        self,
        class: Object,
        name: &CStr,
        descriptor: &CStr,
        function: *mut c_void,
    ) -> Result<()> {
        let method = JNINativeMethod {
            name: name.as_ptr().cast_mut(),
            signature: descriptor.as_ptr().cast_mut(),
            fnPtr: function,
        };
        // SAFETY: the table has one entry, and the caller vouches for its function.
        unsafe { jni!(self, RegisterNatives, class.raw(), &method, 1) };
        self.check(name, ())
    }

    pub fn superclass(self, class: Object) -> Option<Object> {
        // SAFETY: the reference is valid, and callers pass only classes.
        Object::from_raw(unsafe { jni!(self, GetSuperclass, class.raw()) })
    }

    /// Calls a method that takes nothing and returns an object.
    pub fn get(self, object: Object, name: &CStr, descriptor: &CStr) -> Result<Option<Object>> {
        assert!(matches!(descriptor.to_bytes(), [b'(', b')', b'L', ..]));
        // SAFETY: the method is looked up on the object's own class, and its shape is asserted.
        let result = unsafe {
            let class = jni!(self, GetObjectClass, object.raw());
            let method = jni!(self, GetMethodID, class, name.as_ptr(), descriptor.as_ptr());
            self.check(name, ())?;
            jni!(self, CallObjectMethodA, object.raw(), method, std::ptr::null())
        };
        self.check(name, Object::from_raw(result))
    }

    /// Sets a field of type `boolean`, whoever may see it.
    pub fn set_flag(self, object: Object, name: &CStr) -> Result<()> {
        // SAFETY: the field is looked up on the object's own class, with that type.
        unsafe {
            let class = jni!(self, GetObjectClass, object.raw());
            let field = jni!(self, GetFieldID, class, name.as_ptr(), c"Z".as_ptr());
            self.check(name, ())?;
            jni!(self, SetBooleanField, object.raw(), field, true);
        }
        Ok(())
    }

    pub fn new_text(self, text: &str) -> Result<Argument> {
        let bytes = CString::new(cesu8::to_java_cesu8(text)).map_err(|error| error.to_string())?;
        // SAFETY: that is a C string, in the JVM's own encoding.
        let string = Object::from_raw(unsafe { jni!(self, NewStringUTF, bytes.as_ptr()) });
        self.check(c"NewStringUTF", string)?.map(Argument::Text).ok_or_else(|| "no string".into())
    }

    pub fn call_static(
        self,
        class: Object,
        name: &CStr,
        descriptor: &CStr,
        arguments: &[Argument],
    ) -> Result<Returned> {
        let (types, arguments): (String, Vec<jvalue>) = (arguments.iter())
            .map(|argument| match *argument {
                Argument::Flag(z) => ("Z", jvalue { z }),
                Argument::Number(i) => ("I", jvalue { i }),
                Argument::Text(string) => ("Ljava/lang/String;", jvalue { l: string.raw() }),
            })
            .unzip();
        let returns = descriptor.to_bytes().strip_prefix(format!("({types})").as_bytes());
        let (class, arguments) = (class.raw(), arguments.as_ptr());
        // SAFETY: the descriptor was checked against the arguments, and picks the call to make.
        let result = unsafe {
            let method = jni!(self, GetStaticMethodID, class, name.as_ptr(), descriptor.as_ptr());
            self.check(name, ())?;
            match returns {
                Some(b"V") => {
                    jni!(self, CallStaticVoidMethodA, class, method, arguments);
                    Returned::default()
                }
                Some(b"J") => {
                    let number = jni!(self, CallStaticLongMethodA, class, method, arguments);
                    Returned { number, object: None }
                }
                Some([b'L' | b'[', ..]) => {
                    let object = jni!(self, CallStaticObjectMethodA, class, method, arguments);
                    Returned { number: 0, object: Object::from_raw(object) }
                }
                _ => return Err(format!("cannot call {name:?} {descriptor:?}")),
            }
        };
        self.check(name, result)
    }

    /// The object must be a `String`.
    pub fn text(self, string: Object) -> Result<String> {
        // SAFETY: the characters are a C string, which is copied before it is released.
        unsafe {
            let characters = jni!(self, GetStringUTFChars, string.raw(), null_mut());
            self.check(c"GetStringUTFChars", ())?;
            let text = decode_text(CStr::from_ptr(characters).to_bytes());
            jni!(self, ReleaseStringUTFChars, string.raw(), characters);
            Ok(text)
        }
    }

    /// The object must be an array.
    pub fn length(self, array: Object) -> usize {
        // SAFETY: the reference is valid.
        unsafe { jni!(self, GetArrayLength, array.raw()) as usize }
    }

    /// The object must be a `String[]`. Nulls read as empty.
    pub fn texts(self, array: Object) -> Result<Vec<String>> {
        let element = |index: usize| {
            // SAFETY: the index is within the array.
            let string = unsafe { jni!(self, GetObjectArrayElement, array.raw(), index as i32) };
            Object::from_raw(string).map_or(Ok(String::new()), |string| self.text(string))
        };
        (0..self.length(array)).map(|index| self.scoped(|| element(index))).collect()
    }

    /// Copies from a `long[]`, starting at `from`, until `into` is full.
    pub fn read_longs(self, array: Object, from: i32, into: &mut [u64]) -> Result<()> {
        let (length, into) = (into.len() as i32, into.as_mut_ptr().cast());
        // SAFETY: the slice has room for `length` words, and the JVM checks the array's bounds.
        unsafe { jni!(self, GetLongArrayRegion, array.raw(), from, length, into) };
        self.check(c"GetLongArrayRegion", ())
    }

    pub fn buffer_address(self, buffer: Object) -> u64 {
        // SAFETY: the reference is valid. For anything but a direct buffer this gives null.
        unsafe { jni!(self, GetDirectBufferAddress, buffer.raw()) as u64 }
    }
}

#[derive(Clone, Copy)]
pub enum Argument {
    Flag(bool),
    Number(i32),
    Text(Object),
}

#[derive(Default)]
pub struct Returned {
    pub number: i64,
    pub object: Option<Object>,
}
