//! The few JNI calls that the agent makes. Each turns a Java exception into an error.

use std::{
    ffi::{CStr, CString, c_void},
    ptr::null_mut,
    sync::atomic::AtomicU32,
};

use jni_sys::{
    JNI_OK, JNI_VERSION_1_6, JNIEnv, JNINativeMethod, JavaVM, JavaVMAttachArgs, jobject, jvalue,
};

use tracer_classfile::decode_text;

use crate::error::Result;

/// The most that HotSpot grants. It costs nothing, and with less `-Xcheck:jni` prints warnings about
/// the list of loaded classes.
const LOCAL_REFERENCES: i32 = 1 << 16;

/// Calls a function of the JNI table.
macro_rules! jni {
    ($env:expr, $name:ident $(, $argument:expr)*) => {
        ((**$env.0).v1_4.$name)($env.0 $(, $argument)*)
    };
}

mod members;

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
    pub fn attached(self, name: &CStr, group: Global, work: impl FnOnce(Env)) {
        let mut env = null_mut();
        let (name, group) = (name.as_ptr().cast_mut(), group.0.raw());
        let mut arguments = JavaVMAttachArgs { version: JNI_VERSION_1_6, name, group };
        // SAFETY: both pointers are to live locals.
        let status = unsafe {
            jni!(self, AttachCurrentThreadAsDaemon, &mut env, (&raw mut arguments).cast())
        };
        if status == JNI_OK {
            let env = Env(env.cast());
            let _ = env.scoped(|| {
                work(env);
                Ok(())
            });
            // SAFETY: this thread was attached above, and has no Java frames.
            unsafe { jni!(self, DetachCurrentThread) };
        }
    }

    /// `None` unless the JVM knows the calling thread.
    pub fn env(self) -> Option<Env> {
        self.interface(JNI_VERSION_1_6).map(|env| Env(env.cast()))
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

/// A reference that is valid on any thread, for the JVM's life.
#[derive(Clone, Copy)]
pub struct Global(Object);

impl Global {
    pub fn object(self) -> Object {
        self.0
    }
}

// SAFETY: JNI lets any thread use a global reference, and this one is never deleted.
unsafe impl Send for Global {}
// SAFETY: and several at once.
unsafe impl Sync for Global {}

/// A `jmethodID`, which is valid while its class is loaded.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct MethodId(jni_sys::jmethodID);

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
        Err(format!("{} threw an exception", what.to_string_lossy()).into())
    }

    /// Runs `work`, then frees the references that it made.
    pub fn scoped<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: this takes no pointers.
        let status = unsafe { jni!(self, PushLocalFrame, LOCAL_REFERENCES) };
        self.check(c"PushLocalFrame", status)?;
        let result = work();
        if status == JNI_OK {
            // SAFETY: this pops the frame that was pushed above.
            unsafe { jni!(self, PopLocalFrame, null_mut()) };
        }
        result
    }

    /// For an event's frame, against which `-Xcheck:jni` counts the references of those beneath.
    pub fn expect_many_references(self) {
        // SAFETY: this takes no pointers, and HotSpot throws nothing from it.
        unsafe { jni!(self, EnsureLocalCapacity, LOCAL_REFERENCES) };
    }

    pub fn is_throwing(self) -> bool {
        // SAFETY: this takes no pointers.
        unsafe { jni!(self, ExceptionCheck) }
    }

    pub fn keep(self, object: Object) -> Option<Global> {
        // SAFETY: the reference is valid.
        Object::from_raw(unsafe { jni!(self, NewGlobalRef, object.raw()) }).map(Global)
    }

    /// Finds and initialises a class.
    pub fn find_class(self, name: &str) -> Result<Object> {
        let name = CString::new(name)?;
        // SAFETY: the name is a C string.
        let class = unsafe { jni!(self, FindClass, name.as_ptr()) };
        self.check(&name, Object::from_raw(class))?
            .ok_or_else(|| format!("no class {name:?}").into())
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

    /// Works on classes that are not linked, too.
    pub fn is_assignable(self, class: Object, supertype: Object) -> bool {
        // SAFETY: the references are valid, and callers pass only classes.
        unsafe { jni!(self, IsAssignableFrom, class.raw(), supertype.raw()) }
    }

    pub fn new_text(self, text: &str) -> Result<Argument> {
        let bytes = CString::new(cesu8::to_java_cesu8(text))?;
        // SAFETY: that is a C string, in the JVM's own encoding.
        let string = Object::from_raw(unsafe { jni!(self, NewStringUTF, bytes.as_ptr()) });
        self.check(c"NewStringUTF", string)?.map(Argument::Text).ok_or_else(|| "no string".into())
    }

    /// `returns` is the descriptor of the result.
    pub fn call_static(
        self,
        class: Object,
        name: &CStr,
        returns: &str,
        arguments: &[Argument],
    ) -> Result<Returned> {
        let (types, arguments): (String, Vec<jvalue>) = (arguments.iter())
            .map(|argument| match *argument {
                Argument::Flag(z) => ("Z", jvalue { z }),
                Argument::Number(i) => ("I", jvalue { i }),
                Argument::Text(string) => ("Ljava/lang/String;", jvalue { l: string.raw() }),
                Argument::Any(object) => ("Ljava/lang/Object;", jvalue { l: object.raw() }),
                Argument::Loader(loader) => (
                    "Ljava/lang/ClassLoader;",
                    jvalue { l: loader.map_or(null_mut(), Object::raw) },
                ),
            })
            .unzip();
        let descriptor = CString::new(format!("({types}){returns}"))?;
        let (class, arguments) = (class.raw(), arguments.as_ptr());
        // SAFETY: the descriptor was made from the arguments, and its result picks the call to make.
        let result = unsafe {
            let method = jni!(self, GetStaticMethodID, class, name.as_ptr(), descriptor.as_ptr());
            self.check(name, ())?;
            match returns.as_bytes() {
                b"V" => {
                    jni!(self, CallStaticVoidMethodA, class, method, arguments);
                    Returned::default()
                }
                b"J" => {
                    let number = jni!(self, CallStaticLongMethodA, class, method, arguments);
                    Returned { number, object: None }
                }
                [b'L' | b'[', ..] => {
                    let object = jni!(self, CallStaticObjectMethodA, class, method, arguments);
                    Returned { number: 0, object: Object::from_raw(object) }
                }
                _ => return Err(format!("cannot call {name:?} {descriptor:?}").into()),
            }
        };
        self.check(name, result)
    }

    /// Calls the constructor that takes one object, of the class that is named.
    pub fn construct(self, class: Object, argument: Object, of: &str) -> Result<()> {
        let descriptor = CString::new(format!("(L{of};)V"))?;
        // SAFETY: the constructor is the class's, and callers pass an argument of that type.
        unsafe {
            let method =
                jni!(self, GetMethodID, class.raw(), c"<init>".as_ptr(), descriptor.as_ptr());
            self.check(&descriptor, ())?;
            jni!(self, NewObjectA, class.raw(), method, &jvalue { l: argument.raw() });
        }
        self.check(c"a constructor", ())
    }

    /// The object must be a `byte[]`.
    pub fn bytes(self, array: Object) -> Vec<u8> {
        let mut bytes = vec![0; self.length(array)];
        let (length, into) = (bytes.len() as i32, bytes.as_mut_ptr().cast());
        // SAFETY: the vector is as long as the array.
        unsafe { jni!(self, GetByteArrayRegion, array.raw(), 0, length, into) };
        bytes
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

    /// Applies `read` to each element of an array of objects, none of which may be null.
    pub fn elements<T>(
        self,
        array: Object,
        mut read: impl FnMut(Object) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut element = |index: usize| {
            // SAFETY: the index is within the array.
            let object = unsafe { jni!(self, GetObjectArrayElement, array.raw(), index as i32) };
            read(Object::from_raw(object).ok_or("an element is null")?)
        };
        (0..self.length(array)).map(|index| self.scoped(|| element(index))).collect()
    }

    /// The object must be a `String[]`.
    pub fn texts(self, array: Object) -> Result<Vec<String>> {
        self.elements(array, |string| self.text(string))
    }

    /// Copies from a `long[]`, starting at `from`, until `into` is full.
    pub fn read_longs(self, array: Object, from: i32, into: &mut [u64]) -> Result<()> {
        let (length, into) = (into.len() as i32, into.as_mut_ptr().cast());
        // SAFETY: the slice has room for `length` words, and the JVM checks the array's bounds.
        unsafe { jni!(self, GetLongArrayRegion, array.raw(), from, length, into) };
        self.check(c"GetLongArrayRegion", ())
    }

    /// A direct `ByteBuffer` over these words.
    pub fn new_buffer(self, words: &'static [AtomicU32]) -> Option<Object> {
        let (start, length) = (words.as_ptr().cast_mut().cast(), size_of_val(words) as i64);
        // SAFETY: the memory lasts for ever, and atomics may be written through any pointer.
        Object::from_raw(unsafe { jni!(self, NewDirectByteBuffer, start, length) })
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
    Any(Object),
    Loader(Option<Object>),
}

#[derive(Default)]
pub struct Returned {
    pub number: i64,
    pub object: Option<Object>,
}
