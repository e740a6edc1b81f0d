//! The fields and methods of an object, whoever may see them.

use std::{ffi::CStr, ptr::null};

use jni_sys::{jfieldID, jmethodID, jvalue};

use super::{Env, MethodId, Object, Result};

impl Env {
    fn method(self, object: Object, name: &CStr, descriptor: &CStr) -> Result<jmethodID> {
        // SAFETY: the reference is valid, and the texts are C strings.
        self.check(name, unsafe {
            let class = jni!(self, GetObjectClass, object.raw());
            jni!(self, GetMethodID, class, name.as_ptr(), descriptor.as_ptr())
        })
    }

    fn field(self, object: Object, name: &CStr, descriptor: &CStr) -> Result<jfieldID> {
        // SAFETY: the reference is valid, and the texts are C strings.
        self.check(name, unsafe {
            let class = jni!(self, GetObjectClass, object.raw());
            jni!(self, GetFieldID, class, name.as_ptr(), descriptor.as_ptr())
        })
    }

    /// Calls a method that takes nothing and returns an object.
    pub fn get(self, object: Object, name: &CStr, descriptor: &CStr) -> Result<Option<Object>> {
        assert!(matches!(descriptor.to_bytes(), [b'(', b')', b'L' | b'[', ..]));
        let method = self.method(object, name, descriptor)?;
        // SAFETY: the method is the object's, and its shape is asserted.
        let result = unsafe { jni!(self, CallObjectMethodA, object.raw(), method, null()) };
        self.check(name, Object::from_raw(result))
    }

    /// Calls a method that takes nothing and returns a `long`.
    pub fn get_number(self, object: Object, name: &CStr) -> Result<i64> {
        let method = self.method(object, name, c"()J")?;
        // SAFETY: the method is the object's, and has that shape.
        self.check(name, unsafe { jni!(self, CallLongMethodA, object.raw(), method, null()) })
    }

    /// Sets a field of type `boolean`.
    pub fn set_flag(self, object: Object, name: &CStr) -> Result<()> {
        let field = self.field(object, name, c"Z")?;
        // SAFETY: the field is the object's, and has that type.
        unsafe { jni!(self, SetBooleanField, object.raw(), field, true) };
        Ok(())
    }

    pub fn int_field(self, object: Object, name: &CStr) -> Result<i32> {
        let field = self.field(object, name, c"I")?;
        // SAFETY: the field is the object's, and has that type.
        Ok(unsafe { jni!(self, GetIntField, object.raw(), field) })
    }

    pub fn flag_field(self, object: Object, name: &CStr) -> Result<bool> {
        let field = self.field(object, name, c"Z")?;
        // SAFETY: the field is the object's, and has that type.
        Ok(unsafe { jni!(self, GetBooleanField, object.raw(), field) })
    }

    pub fn object_field(self, object: Object, name: &CStr, of: &CStr) -> Result<Option<Object>> {
        assert!(matches!(of.to_bytes(), [b'L' | b'[', ..]));
        let field = self.field(object, name, of)?;
        // SAFETY: the field is the object's, and its shape is asserted.
        Ok(Object::from_raw(unsafe { jni!(self, GetObjectField, object.raw(), field) }))
    }

    pub fn text_field(self, object: Object, name: &CStr) -> Result<Option<String>> {
        self.object_field(object, name, c"Ljava/lang/String;")?.map(|it| self.text(it)).transpose()
    }

    /// The `Method` or `Constructor`. This loads the classes that its descriptor names.
    pub fn reflect(self, class: Object, method: MethodId, is_static: bool) -> Result<Object> {
        // SAFETY: callers pass a method of that class, which the reference keeps loaded.
        let member = unsafe { jni!(self, ToReflectedMethod, class.raw(), method.0, is_static) };
        self.check(c"reflection", Object::from_raw(member))?.ok_or_else(|| "no method".into())
    }

    /// Tries to link a class, without initialising it. Listing its public fields does that.
    pub fn link(self, class: Object) {
        let _ = self.scoped(|| {
            let name = c"getDeclaredFields0";
            let method = self.method(class, name, c"(Z)[Ljava/lang/reflect/Field;")?;
            // SAFETY: the method is the object's, and takes one boolean.
            unsafe { jni!(self, CallObjectMethodA, class.raw(), method, &jvalue { z: true }) };
            self.check(name, ())
        });
    }
}
