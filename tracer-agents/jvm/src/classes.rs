//! Gets probes into the JVM's classes, loaded ones and later ones, and takes them out again.

use std::{
    collections::BTreeSet,
    ffi::{CStr, c_char},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Mutex, PoisonError},
};

use crate::{
    classfile::decode_text,
    jni::{Env, Object, Result},
    jvmti::{Event, Jvmti},
    lease::Outbox,
    rewriter::{Origin, Rewriter},
    selection::{is_servlet_type, package_of},
};

/// Each retransformation stops the JVM, for longer the more classes it has.
const CLASSES_PER_PAUSE: usize = 64;

/// Present while tracing. It is never held across a call into the JVM, which could load a class.
static REWRITER: Mutex<Option<Rewriter>> = Mutex::new(None);

pub fn with_rewriter<T>(work: impl FnOnce(&mut Rewriter) -> T) -> Option<T> {
    REWRITER.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(work)
}

fn replace_rewriter(rewriter: Option<Rewriter>) -> Option<Rewriter> {
    std::mem::replace(&mut REWRITER.lock().unwrap_or_else(PoisonError::into_inner), rewriter)
}

/// The JVM's `ClassFileLoadHook`.
pub unsafe extern "system" fn on_class_file(
    jvmti: Jvmti,
    env: Env,
    _redefined: Option<Object>,
    loader: Option<Object>,
    name: *const c_char,
    protection_domain: Option<Object>,
    length: i32,
    bytes: *const u8,
    new_length: *mut i32,
    new_bytes: *mut *mut u8,
) {
    if name.is_null() {
        return;
    }
    // SAFETY: the JVM passes a C string, and a class file of that length.
    let (name, bytes) =
        unsafe { (CStr::from_ptr(name), std::slice::from_raw_parts(bytes, length as usize)) };
    let rewritten = catch_unwind(AssertUnwindSafe(|| {
        let name = decode_text(name.to_bytes());
        let path = loader.map(|_| env.scoped(|| location(env, protection_domain)).ok().flatten());
        let origin = path.as_ref().map_or(Origin::BootLoader, |path| Origin::Path(path.as_deref()));
        with_rewriter(|rewriter| rewriter.rewrite(&name, origin, bytes)).flatten()
    }));
    if let Ok(Some(rewritten)) = rewritten
        && let Ok(copy) = jvmti.allocate_copy(&rewritten)
    {
        // SAFETY: the JVM passes both pointers for the hook to write to.
        unsafe { (*new_length, *new_bytes) = (rewritten.len() as i32, copy) };
    }
}

/// The path of a code source. `getFile` reads a field, where `toString` may run a URL handler.
fn location(env: Env, protection_domain: Option<Object>) -> Result<Option<String>> {
    let steps = [
        (c"getCodeSource", c"()Ljava/security/CodeSource;"),
        (c"getLocation", c"()Ljava/net/URL;"),
        (c"getFile", c"()Ljava/lang/String;"),
    ];
    let mut object = protection_domain;
    for (name, descriptor) in steps {
        let Some(current) = object else { return Ok(None) };
        object = env.get(current, name, descriptor)?;
    }
    object.map(|path| env.text(path)).transpose()
}

#[derive(Clone)]
struct Loaded {
    class: Object,
    internal_name: String,
    name: String,
    is_in_boot_loader: bool,
}

/// What a look at the loaded classes found.
#[derive(Default)]
pub struct Survey {
    pub matched_patterns: BTreeSet<String>,
    pub packages: BTreeSet<String>,
}

#[derive(Clone, Copy)]
pub struct Classes {
    pub env: Env,
    pub jvmti: Jvmti,
}

impl Classes {
    pub fn begin(self, rewriter: Rewriter, outbox: &Outbox) -> Result<Survey> {
        replace_rewriter(Some(rewriter));
        self.jvmti.enable(Event::ClassFileLoad, true)?;
        self.rewrite_loaded(outbox)
    }

    /// Rewrites the loaded classes that should have probes and have none.
    pub fn rewrite_loaded(self, outbox: &Outbox) -> Result<Survey> {
        self.env.scoped(|| {
            let loaded = self.loaded()?;
            for Loaded { class, name, .. } in loaded.iter().filter(|it| !it.is_in_boot_loader) {
                if with_rewriter(|rewriter| rewriter.selection.could_adopt(name)) == Some(true)
                    && self.env.scoped(|| Ok(self.is_servlet(*class)))?
                {
                    with_rewriter(|rewriter| rewriter.selection.adopt(name));
                }
            }
            let mut survey = Survey::default();
            let mut wanted = Vec::new();
            for class in loaded {
                if self.env.scoped(|| self.wants(&class, &mut survey))? {
                    wanted.push(class);
                }
            }
            self.retransform(&wanted, |name, error| {
                outbox.skipped(name, format!("the JVM would not redefine it ({error})"));
            });
            Ok(survey)
        })
    }

    pub fn restore(self) -> Result<()> {
        let changed = replace_rewriter(None).map(|rewriter| rewriter.changed).unwrap_or_default();
        self.jvmti.enable(Event::ClassFileLoad, false)?;
        self.env.scoped(|| {
            let mut loaded = self.loaded()?;
            loaded.retain(|class| changed.contains(&class.internal_name));
            // A class that stays rewritten finds the session over, and its probes do nothing.
            self.retransform(&loaded, |_, _| {});
            Ok(())
        })
    }

    fn loaded(self) -> Result<Vec<Loaded>> {
        let describe = |class| {
            let internal_name = self.jvmti.class_name(class)?;
            let can_change = self.jvmti.is_modifiable(class) && !internal_name.contains("$$Lambda");
            let is_in_boot_loader =
                self.env.scoped(|| Ok(self.jvmti.is_in_boot_loader(class))).ok()?;
            can_change.then(|| Loaded {
                class,
                name: internal_name.replace('/', "."),
                internal_name,
                is_in_boot_loader,
            })
        };
        Ok(self.jvmti.loaded_classes()?.into_iter().filter_map(describe).collect())
    }

    fn is_servlet(self, class: Object) -> bool {
        let superclasses = std::iter::successors(self.env.superclass(class), |&superclass| {
            self.env.superclass(superclass)
        });
        superclasses.chain(self.jvmti.interfaces(class).unwrap_or_default()).any(|supertype| {
            self.jvmti.class_name(supertype).is_some_and(|of| is_servlet_type(&of))
        })
    }

    fn wants(self, loaded: &Loaded, survey: &mut Survey) -> Result<bool> {
        let Loaded { class, internal_name, name, is_in_boot_loader } = loaded;
        let (hooked, is_changed) = with_rewriter(|rewriter| {
            (rewriter.hooks.on(internal_name), rewriter.changed.contains(internal_name))
        })
        .ok_or("tracing has ended")?;
        let needs_hooks = !is_changed && hooked.applies_to(self.env, self.jvmti, *class);
        if *is_in_boot_loader {
            return Ok(needs_hooks);
        }
        let domain = c"()Ljava/security/ProtectionDomain;";
        let location = self.env.get(*class, c"getProtectionDomain", domain);
        let location = location.and_then(|domain| self::location(self.env, domain)).ok().flatten();
        // A class that is loaded but not yet linked cannot list its methods.
        let methods = match with_rewriter(|rewriter| rewriter.selection.may_have_roots(name)) {
            Some(true) => self.jvmti.method_names(*class).ok(),
            _ => Some(Vec::new()),
        };
        survey.packages.insert(package_of(name).to_owned());
        let wanted = with_rewriter(|rewriter| {
            let selection = &rewriter.selection;
            let roots: Vec<String> = (methods.iter().flatten())
                .flat_map(|method| selection.roots_matching(name, method))
                .collect();
            let wanted = !roots.is_empty()
                || methods.is_none()
                || selection.selects(name, location.as_deref());
            survey.matched_patterns.extend(selection.includes_matching(name).chain(roots));
            wanted && !rewriter.traced.contains(name)
        });
        Ok(needs_hooks || wanted == Some(true))
    }

    fn retransform(self, classes: &[Loaded], on_failure: impl Fn(&str, String)) {
        for group in classes.chunks(CLASSES_PER_PAUSE) {
            let objects: Vec<Object> = group.iter().map(|loaded| loaded.class).collect();
            if self.jvmti.retransform(&objects).is_ok() {
                continue;
            }
            for Loaded { class, name, .. } in group {
                if let Err(error) = self.jvmti.retransform(&[*class]) {
                    on_failure(name, error);
                }
            }
        }
    }
}
