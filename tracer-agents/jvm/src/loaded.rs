//! The classes that the JVM has loaded.

use crate::{
    error::Result,
    jni::{Env, Object},
    jvmti::{Jvmti, Method},
    room::Gauge,
};

#[derive(Clone)]
pub struct Loaded {
    pub class: Object,
    pub internal_name: String,
    pub name: String,
    pub is_in_boot_loader: bool,
}

/// What the agent's thread needs to look at them and to change them.
#[derive(Clone, Copy)]
pub struct Classes {
    pub env: Env,
    pub jvmti: Jvmti,
    pub gauge: Gauge,
}

impl Classes {
    pub fn loaded(self) -> Result<Vec<Loaded>> {
        let describe = |class| {
            let internal_name = self.jvmti.class_name(class)?;
            let can_change = self.jvmti.is_modifiable(class) && !internal_name.contains("$$Lambda");
            let is_in_boot_loader =
                self.env.scoped(|| Ok(self.jvmti.loader(class).is_none())).ok()?;
            can_change.then(|| Loaded {
                class,
                name: internal_name.replace('/', "."),
                internal_name,
                is_in_boot_loader,
            })
        };
        Ok(self.jvmti.loaded_classes()?.into_iter().filter_map(describe).collect())
    }

    /// A retransformation would link it too, but fail with its whole batch.
    pub fn link(self, class: Object) -> Result<Vec<Method>> {
        self.jvmti.methods(class).or_else(|_| {
            self.env.link(class);
            let cause = "it cannot be linked, as when a library that it needs is missing";
            self.jvmti.methods(class).map_err(|_| cause.into())
        })
    }
}
