//! The few JVMTI functions that the agent uses.

use std::{
    ffi::{CStr, c_char, c_void},
    ptr::null_mut,
};

use tracer_classfile::{self as classfile, Constants, decode_text};

use crate::{
    error::Result,
    jni::{Env, Global, MethodId, Object, Vm},
};

const VERSION_1_2: i32 = 0x3001_0200;
/// To read constant pools, and to retransform.
const CAN_REWRITE_CLASSES: u128 = 1 << 35 | 1 << 37;
const CAN_WATCH_MONITORS: u128 = 1 << 28;
/// To tag objects, and to hear of collections and of freed objects.
const CAN_WATCH_HEAP: u128 = 1 | 1 << 31 | 1 << 32;

#[derive(Clone, Copy)]
pub enum Event {
    VmInit = 50,
    VmDeath = 51,
    ClassFileLoad = 54,
    MonitorContended = 75,
    MonitorEntered = 76,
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
    between: [usize; Event::MonitorContended as usize - Event::ClassFileLoad as usize - 1],
    monitors: [MonitorHook; 2],
}

/// It gets the thread and the monitor.
pub type MonitorHook = extern "system" fn(Jvmti, Env, Object, Object);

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

/// Gives [`Jvmti`] a method for each function, which has that number in the specification.
macro_rules! functions {
    ($($number:literal $name:ident($($argument:ident: $type:ty),* $(; $more:tt)?);)*) => {
        #[allow(non_snake_case, reason = "these are the specification's names")]
        impl Jvmti {$(
            unsafe fn $name(self, $($argument: $type),*) -> u32 {
                type Function = unsafe extern "C" fn(Jvmti $(, $type)* $(, $more)?) -> u32;
                // SAFETY: the table has this function there, and the caller vouches for the rest.
                unsafe {
                    let function = *(*self.0).add($number - 1);
                    std::mem::transmute::<*const c_void, Function>(function)(self, $($argument),*)
                }
            }
        )*}
    };
}

functions! {
    2 SetEventNotificationMode(mode: i32, event: i32, thread: Option<Object>; ...);
    13 GetTopThreadGroups(count: &mut i32, groups: &mut *mut Object);
    45 IsModifiableClass(class: Object, answer: &mut u8);
    46 Allocate(size: i64, memory: &mut *mut u8);
    47 Deallocate(memory: *mut c_void);
    48 GetClassSignature(class: Object, plain: &mut *mut c_char, generic: *mut *mut c_char);
    52 GetClassMethods(class: Object, count: &mut i32, methods: &mut *mut MethodId);
    54 GetImplementedInterfaces(class: Object, count: &mut i32, interfaces: &mut *mut Object);
    57 GetClassLoader(class: Object, loader: &mut Option<Object>);
    64 GetMethodName(id: MethodId, name: &mut *mut c_char, plain: &mut *mut c_char, generic: *mut *mut c_char);
    65 GetMethodDeclaringClass(id: MethodId, class: &mut Option<Object>);
    66 GetMethodModifiers(id: MethodId, access: &mut i32);
    71 GetMethodLocation(id: MethodId, first: &mut i64, last: &mut i64);
    78 GetLoadedClasses(count: &mut i32, classes: &mut *mut Object);
    88 GetVersionNumber(version: &mut i32);
    104 GetStackTrace(thread: Option<Object>, from: i32, most: i32, frames: *mut Frame, count: &mut i32);
    107 SetTag(object: Object, tag: u64);
    122 SetEventCallbacks(callbacks: *const c_void, size: i32);
    127 DisposeEnvironment();
    128 GetErrorName(error: u32, name: &mut *mut c_char);
    142 AddCapabilities(capabilities: &u128);
    146 GetConstantPool(class: Object, entries: &mut i32, length: &mut i32, bytes: &mut *mut u8);
    152 RetransformClasses(count: i32, classes: *const Object);
}

impl Jvmti {
    pub fn new(
        vm: Vm,
        class_file_load: ClassFileLoadHook,
        vm_death: extern "system" fn(Jvmti, Env),
        monitors: [MonitorHook; 2],
    ) -> Result<Self> {
        let callbacks = Callbacks {
            vm_init: 0,
            vm_death,
            thread_start_and_end: [0; 2],
            class_file_load,
            between: [0; _],
            monitors,
        };
        Self::with(vm, CAN_REWRITE_CLASSES | CAN_WATCH_MONITORS, &callbacks)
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
            let groups = jvmti.list(|count, all| jvmti.GetTopThreadGroups(count, all));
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
            jvmti.check(jvmti.AddCapabilities(&capabilities))?;
            jvmti.check(jvmti.SetEventCallbacks((&raw const *callbacks).cast(), size))?;
        }
        Ok(jvmti)
    }

    /// # Safety
    ///
    /// No copy of the environment may be in use, or be used again.
    pub unsafe fn dispose(self) {
        // SAFETY: the caller vouches that nothing uses it again.
        unsafe { self.DisposeEnvironment() };
    }

    /// From JDK 9 on it is the JDK's.
    pub fn major_version(self) -> u16 {
        let mut version = 0;
        // SAFETY: GetVersionNumber writes one number.
        unsafe { self.GetVersionNumber(&mut version) };
        (version >> 16 & 0xfff) as u16
    }

    pub fn set_tag(self, object: Object, tag: u64) -> bool {
        // SAFETY: SetTag takes a reference and a number.
        unsafe { self.SetTag(object, tag) == 0 }
    }

    fn check(self, error: u32) -> Result<()> {
        if error == 0 {
            return Ok(());
        }
        let mut name = null_mut();
        // SAFETY: GetErrorName allocates a string, or leaves the pointer null.
        unsafe {
            self.GetErrorName(error, &mut name);
            Err(self.take_text(name).into())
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
            self.Deallocate(text.cast());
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
            self.Deallocate(array.cast());
            Ok(copy)
        }
    }

    pub fn enable(self, event: Event, on: bool) -> Result<()> {
        // SAFETY: it takes two numbers, and no thread means all threads.
        self.check(unsafe { self.SetEventNotificationMode(on.into(), event as i32, None) })
    }

    /// Copies a class file into memory that the JVM will free.
    pub fn allocate_copy(self, bytes: &[u8]) -> Result<*mut u8> {
        let mut memory = null_mut();
        // SAFETY: if Allocate succeeds, the memory holds as many bytes as are copied.
        unsafe {
            self.check(self.Allocate(bytes.len() as i64, &mut memory))?;
            memory.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
        Ok(memory)
    }

    pub fn loaded_classes(self) -> Result<Vec<Object>> {
        // SAFETY: GetLoadedClasses fills in a count and an array of references.
        unsafe { self.list(|count, all| self.GetLoadedClasses(count, all)) }
    }

    pub fn interfaces(self, class: Object) -> Result<Vec<Object>> {
        // SAFETY: GetImplementedInterfaces fills in a count and an array of references.
        unsafe { self.list(|count, all| self.GetImplementedInterfaces(class, count, all)) }
    }

    /// Fails for a class that is loaded but not yet linked.
    pub fn methods(self, class: Object) -> Result<Vec<Method>> {
        // SAFETY: GetClassMethods fills in a count and an array of method ids.
        let ids = unsafe { self.list(|count, all| self.GetClassMethods(class, count, all)) }?;
        Ok(ids.into_iter().map(|id| self.method(id)).collect())
    }

    /// The innermost methods on the calling thread's stack.
    pub fn running(self, most: usize) -> Result<Vec<MethodId>> {
        let (mut frames, mut count) = (Vec::<Frame>::with_capacity(most), 0);
        // SAFETY: GetStackTrace takes null for this thread, and writes `count` of at most `most`.
        unsafe {
            self.check(self.GetStackTrace(None, 0, most as i32, frames.as_mut_ptr(), &mut count))?;
            frames.set_len(count as usize);
        }
        Ok(frames.into_iter().map(|frame| frame.method).collect())
    }

    pub fn owner(self, method: MethodId) -> Option<Object> {
        let mut class = None;
        // SAFETY: GetMethodDeclaringClass writes one reference.
        unsafe { self.GetMethodDeclaringClass(method, &mut class) };
        class
    }

    pub fn method(self, id: MethodId) -> Method {
        let (mut name, mut descriptor, mut access) = (null_mut(), null_mut(), 0);
        let (mut first, mut last) = (0, -1);
        // SAFETY: GetMethodName allocates both texts, and takes null for the generic signature.
        // GetMethodModifiers and GetMethodLocation write numbers of these sizes, or fail.
        let (name, descriptor) = unsafe {
            self.GetMethodName(id, &mut name, &mut descriptor, null_mut());
            self.GetMethodModifiers(id, &mut access);
            self.GetMethodLocation(id, &mut first, &mut last);
            (self.take_text(name), self.take_text(descriptor))
        };
        Method { id, name, descriptor, access: access as u16, code_bytes: (last + 1) as usize }
    }

    /// Of any class, linked or not.
    pub fn constants(self, class: Object) -> Result<Constants> {
        let mut count = 0;
        // SAFETY: GetConstantPool fills in the count of entries, a count of bytes, and those.
        let bytes = unsafe {
            self.list(|length, bytes| self.GetConstantPool(class, &mut count, length, bytes))
        }?;
        Ok(Constants::parse(count as u16, &bytes)?)
    }

    /// The internal name, such as `com/acme/Outer$Inner`, or `None` for an array.
    pub fn class_name(self, class: Object) -> Option<String> {
        let mut signature = null_mut();
        // SAFETY: GetClassSignature allocates the signature, and takes null for the generic one.
        let signature = unsafe {
            self.GetClassSignature(class, &mut signature, null_mut());
            self.take_text(signature)
        };
        Some(signature.strip_prefix('L')?.strip_suffix(';')?.to_owned())
    }

    /// `None` for the boot loader.
    pub fn loader(self, class: Object) -> Option<Object> {
        let mut loader = None;
        // SAFETY: GetClassLoader writes one reference, which may be null.
        unsafe { self.GetClassLoader(class, &mut loader) };
        loader
    }

    pub fn is_modifiable(self, class: Object) -> bool {
        let mut modifiable = 0;
        // SAFETY: IsModifiableClass writes one byte.
        unsafe { self.IsModifiableClass(class, &mut modifiable) };
        modifiable != 0
    }

    /// Runs the load hook again on the classes' original bytes. All change, or none.
    pub fn retransform(self, classes: &[Object]) -> Result<()> {
        let count = classes.len() as i32;
        // SAFETY: RetransformClasses reads `count` references.
        self.check(unsafe { self.RetransformClasses(count, classes.as_ptr()) })
    }
}
