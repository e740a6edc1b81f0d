//! The few JVMTI functions that the agent uses, by their numbers in the specification.

use std::{
    ffi::{CStr, c_char, c_void},
    ptr::{null, null_mut},
};

use crate::{
    classfile::{self, Constants, decode_text},
    jni::{Env, Global, MethodId, Object, Result, Vm},
};

const VERSION_1_2: i32 = 0x3001_0200;
/// To read constant pools, and to retransform.
const CAN_REWRITE_CLASSES: u128 = 1 << 35 | 1 << 37;
/// To tag objects, and to hear of collections and of freed objects.
const CAN_WATCH_HEAP: u128 = 1 | 1 << 31 | 1 << 32;

#[derive(Clone, Copy)]
pub enum Event {
    VmInit = 50,
    VmDeath = 51,
    ClassFileLoad = 54,
    CollectionStart = 81,
    CollectionFinish = 82,
    ObjectFree = 83,
}

pub type ClassFileLoadHook = unsafe extern "system" fn(
    jvmti: Jvmti,
    env: Env,
    redefined: Option<Object>,
    loader: Option<Object>,
    name: *const c_char,
    protection_domain: Option<Object>,
    length: i32,
    bytes: *const u8,
    new_length: *mut i32,
    new_bytes: *mut *mut u8,
);

/// A method of a linked class.
pub struct Method {
    pub id: MethodId,
    pub name: String,
    pub descriptor: String,
    pub access: u16,
    /// 0 if it is abstract or native.
    pub code_bytes: usize,
}

impl Method {
    pub fn can_have_probes(&self) -> bool {
        self.code_bytes > 0 && classfile::is_in_source(&self.name, self.access)
    }
}

/// `jvmtiFrameInfo`.
#[repr(C)]
struct Frame {
    method: MethodId,
    location: i64,
}

/// The start of `jvmtiEventCallbacks`.
#[repr(C)]
struct Callbacks {
    vm_init: usize,
    vm_death: extern "system" fn(Jvmti, Env),
    thread_start_and_end: [usize; 2],
    class_file_load: ClassFileLoadHook,
}

/// The callbacks of events 81 to 83. None of them may call the JVM.
#[repr(C)]
pub struct HeapHooks {
    pub on_pause: extern "system" fn(Jvmti),
    pub on_resume: extern "system" fn(Jvmti),
    pub on_free: extern "system" fn(Jvmti, u64),
}

#[repr(C)]
struct HeapCallbacks {
    /// Events are numbered from 50.
    earlier: [usize; Event::CollectionStart as usize - 50],
    hooks: HeapHooks,
}

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Jvmti(*const *const *const c_void);

// SAFETY: a JVMTI environment may be used from any thread.
unsafe impl Send for Jvmti {}
// SAFETY: and from several at once.
unsafe impl Sync for Jvmti {}

/// Calls function number `$number`, whose parameters after the environment are as given.
macro_rules! call {
    ($jvmti:expr, $number:literal, $($argument:expr => $type:ty),*) => {{
        type Function = unsafe extern "system" fn(Jvmti, $($type),*) -> u32;
        let function = std::mem::transmute::<*const c_void, Function>(*(*$jvmti.0).add($number - 1));
        function($jvmti, $($argument),*)
    }};
}

impl Jvmti {
    pub fn new(
        vm: Vm,
        class_file_load: ClassFileLoadHook,
        vm_death: extern "system" fn(Jvmti, Env),
    ) -> Result<Self> {
        let callbacks =
            Callbacks { vm_init: 0, vm_death, thread_start_and_end: [0; 2], class_file_load };
        Self::with(vm, CAN_REWRITE_CLASSES, &callbacks)
    }

    pub fn for_startup(vm: Vm, vm_init: extern "system" fn(Jvmti, Env, Object)) -> Result<Self> {
        Self::with(vm, 0, &vm_init)
    }

    pub fn for_heap(vm: Vm, hooks: HeapHooks) -> Result<Self> {
        Self::with(vm, CAN_WATCH_HEAP, &HeapCallbacks { earlier: [0; _], hooks })
    }

    /// `None` while the JVM is starting or ending. The calling thread must be one of its own.
    pub fn system_thread_group(vm: Vm) -> Option<Global> {
        let (env, jvmti) = (vm.env()?, Self(vm.interface(VERSION_1_2)? as _));
        // SAFETY: GetTopThreadGroups fills in a count and an array of references, and nothing else
        // has the environment.
        let groups = unsafe {
            let groups = jvmti
                .list(|count, all| call!(jvmti, 13, count => *mut i32, all => *mut *mut Object));
            jvmti.dispose();
            groups
        };
        env.keep(*groups.ok()?.first()?)
    }

    fn with<T>(vm: Vm, capabilities: u128, callbacks: &T) -> Result<Self> {
        let jvmti = Self(vm.interface(VERSION_1_2).ok_or("it has no JVMTI")? as _);
        let size = size_of::<T>() as i32;
        // SAFETY: AddCapabilities reads 16 bytes, and SetEventCallbacks copies `size` bytes.
        unsafe {
            jvmti.check(call!(jvmti, 142, &capabilities => *const u128))?;
            jvmti.check(
                call!(jvmti, 122, (&raw const *callbacks).cast() => *const c_void, size => i32),
            )?;
        }
        Ok(jvmti)
    }

    /// # Safety
    ///
    /// No copy of the environment may be in use, or be used again.
    pub unsafe fn dispose(self) {
        // SAFETY: function 127 is DisposeEnvironment.
        unsafe { call!(self, 127,) };
    }

    /// From JDK 9 on it is the JDK's.
    pub fn major_version(self) -> u16 {
        let mut version = 0;
        // SAFETY: GetVersionNumber writes one number.
        unsafe { call!(self, 88, &mut version => *mut i32) };
        (version >> 16 & 0xfff) as u16
    }

    pub fn set_tag(self, object: Object, tag: u64) -> bool {
        // SAFETY: SetTag takes a reference and a number.
        unsafe { call!(self, 107, object => Object, tag => u64) == 0 }
    }

    fn check(self, error: u32) -> Result<()> {
        if error == 0 {
            return Ok(());
        }
        let mut name = null_mut();
        // SAFETY: GetErrorName allocates a string, or leaves the pointer null.
        unsafe {
            call!(self, 128, error => u32, &mut name => *mut *mut c_char);
            Err(self.take_text(name))
        }
    }

    /// # Safety
    ///
    /// The pointer must be null, or a string that JVMTI allocated and nothing else will free.
    unsafe fn take_text(self, text: *mut c_char) -> String {
        if text.is_null() {
            return String::new();
        }
        // SAFETY: it is copied before Deallocate frees it.
        unsafe {
            let copy = decode_text(CStr::from_ptr(text).to_bytes());
            call!(self, 47, text => *mut c_char);
            copy
        }
    }

    /// Collects the array that `fill` has JVMTI allocate.
    ///
    /// # Safety
    ///
    /// If `fill` returns 0, it must have set both the count and the array.
    unsafe fn list<T: Copy>(
        self,
        fill: impl FnOnce(&mut i32, &mut *mut T) -> u32,
    ) -> Result<Vec<T>> {
        let (mut count, mut array) = (0, null_mut());
        self.check(fill(&mut count, &mut array))?;
        if array.is_null() {
            return Ok(Vec::new());
        }
        // SAFETY: the array holds `count` items, and is copied before Deallocate frees it.
        unsafe {
            let copy = std::slice::from_raw_parts(array, count as usize).to_vec();
            call!(self, 47, array.cast() => *mut c_void);
            Ok(copy)
        }
    }

    pub fn enable(self, event: Event, on: bool) -> Result<()> {
        type Function = unsafe extern "C" fn(Jvmti, i32, i32, *const c_void, ...) -> u32;
        // SAFETY: function 2 is SetEventNotificationMode, and a null thread means all threads.
        self.check(unsafe {
            let function = std::mem::transmute::<*const c_void, Function>(*(*self.0).add(1));
            function(self, on.into(), event as i32, null())
        })
    }

    /// Copies a class file into memory that the JVM will free.
    pub fn allocate_copy(self, bytes: &[u8]) -> Result<*mut u8> {
        let mut memory = null_mut();
        // SAFETY: if Allocate succeeds, the memory holds as many bytes as are copied.
        unsafe {
            self.check(call!(self, 46, bytes.len() as i64 => i64, &mut memory => *mut *mut u8))?;
            memory.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
        Ok(memory)
    }

    pub fn loaded_classes(self) -> Result<Vec<Object>> {
        // SAFETY: GetLoadedClasses fills in a count and an array of references.
        unsafe {
            self.list(|count, all| call!(self, 78, count => *mut i32, all => *mut *mut Object))
        }
    }

    pub fn interfaces(self, class: Object) -> Result<Vec<Object>> {
        // SAFETY: GetImplementedInterfaces fills in a count and an array of references.
        unsafe {
            self.list(|count, all| {
                call!(self, 54, class => Object, count => *mut i32, all => *mut *mut Object)
            })
        }
    }

    /// Fails for a class that is loaded but not yet linked.
    pub fn methods(self, class: Object) -> Result<Vec<Method>> {
        // SAFETY: GetClassMethods fills in a count and an array of method ids.
        let ids = unsafe {
            self.list(|count, all| {
                call!(self, 52, class => Object, count => *mut i32, all => *mut *mut MethodId)
            })
        }?;
        Ok(ids.into_iter().map(|id| self.method(id)).collect())
    }

    /// The innermost methods on the calling thread's stack.
    pub fn running(self, most: usize) -> Result<Vec<MethodId>> {
        let (mut frames, mut count) = (Vec::<Frame>::with_capacity(most), 0);
        // SAFETY: GetStackTrace takes null for this thread, and writes `count` of at most `most`.
        unsafe {
            self.check(call!(self, 104, 0 => usize, 0 => i32, most as i32 => i32, frames.as_mut_ptr() => *mut Frame, &mut count => *mut i32))?;
            frames.set_len(count as usize);
        }
        Ok(frames.into_iter().map(|frame| frame.method).collect())
    }

    pub fn owner(self, method: MethodId) -> Option<Object> {
        let mut class = None;
        // SAFETY: GetMethodDeclaringClass writes one reference.
        unsafe { call!(self, 65, method => MethodId, &mut class => *mut Option<Object>) };
        class
    }

    pub fn method(self, id: MethodId) -> Method {
        let (mut name, mut descriptor, mut access) = (null_mut(), null_mut(), 0);
        let (mut first, mut last) = (0, -1);
        // SAFETY: GetMethodName allocates both texts, and takes null for the generic signature.
        // GetMethodModifiers and GetMethodLocation write numbers of these sizes, or fail.
        let (name, descriptor) = unsafe {
            call!(self, 64, id => MethodId, &mut name => *mut *mut c_char, &mut descriptor => *mut *mut c_char, 0 => usize);
            call!(self, 66, id => MethodId, &mut access => *mut i32);
            call!(self, 71, id => MethodId, &mut first => *mut i64, &mut last => *mut i64);
            (self.take_text(name), self.take_text(descriptor))
        };
        Method { id, name, descriptor, access: access as u16, code_bytes: (last + 1) as usize }
    }

    /// Of any class, linked or not.
    pub fn constants(self, class: Object) -> Result<Constants> {
        let mut count = 0;
        // SAFETY: GetConstantPool fills in the count of entries, a count of bytes, and those.
        let bytes = unsafe {
            self.list(|length, bytes| {
                call!(self, 146, class => Object, &mut count => *mut i32, length => *mut i32, bytes => *mut *mut u8)
            })
        }?;
        Constants::parse(count as u16, &bytes).map_err(|error| error.to_string())
    }

    /// The internal name, such as `com/acme/Outer$Inner`, or `None` for an array.
    pub fn class_name(self, class: Object) -> Option<String> {
        let mut signature = null_mut();
        // SAFETY: GetClassSignature allocates the signature, and takes null for the generic one.
        let signature = unsafe {
            call!(self, 48, class => Object, &mut signature => *mut *mut c_char, 0 => usize);
            self.take_text(signature)
        };
        Some(signature.strip_prefix('L')?.strip_suffix(';')?.to_owned())
    }

    /// `None` for the boot loader.
    pub fn loader(self, class: Object) -> Option<Object> {
        let mut loader = None;
        // SAFETY: GetClassLoader writes one reference, which may be null.
        unsafe { call!(self, 57, class => Object, &mut loader => *mut Option<Object>) };
        loader
    }

    pub fn is_modifiable(self, class: Object) -> bool {
        let mut modifiable = 0;
        // SAFETY: IsModifiableClass writes one byte.
        unsafe { call!(self, 45, class => Object, &mut modifiable => *mut u8) };
        modifiable != 0
    }

    /// Runs the load hook again on the classes' original bytes. All change, or none.
    pub fn retransform(self, classes: &[Object]) -> Result<()> {
        let count = classes.len() as i32;
        // SAFETY: RetransformClasses reads `count` references.
        self.check(unsafe { call!(self, 152, count => i32, classes.as_ptr() => *const Object) })
    }
}
