//! Gets probes into the JVM's classes, loaded ones and later ones, and takes them out again.

use std::{
    collections::HashSet,
    ffi::{CStr, c_char},
    panic::{AssertUnwindSafe, catch_unwind},
};

use tracer_classfile::decode_text;
use tracer_common::vocabulary::SkipCode;

use crate::{
    error::{Error, Result},
    fitting,
    jni::{Env, Object},
    jvmti::{Event, Jvmti},
    lease::Outbox,
    loaded::{Classes, Loaded},
    retransform::{self, Examined, Failure, Failures},
    rewriter::{Origin, Rewriter, replace_rewriter, with_rewriter},
    room::NO_ROOM,
    survey::{Need, Survey, location},
};

/// The JVM's `ClassFileLoadHook`.
pub unsafe extern "system" fn on_class_file(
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
) {
    if name.is_null() {
        return;
    }
    // SAFETY: the JVM passes a C string, and a class file of that length.
    let (name, bytes) =
        unsafe { (CStr::from_ptr(name), std::slice::from_raw_parts(bytes, length as usize)) };
    let name = decode_text(name.to_bytes());
    let is_planned = redefined.is_some() && retransform::is_ours(&name);
    env.expect_many_references();
    let rewritten = catch_unwind(AssertUnwindSafe(|| {
        let path = loader.map(|_| env.scoped(|| location(env, protection_domain)).ok().flatten());
        let origin = path.as_ref().map_or(Origin::BootLoader, |path| Origin::Path(path.as_deref()));
        let found = fitting::candidates(env, loader, &name, bytes, redefined.is_none())?;
        with_rewriter(|rewriter| rewriter.rewrite(&name, origin, &found, bytes, is_planned))?
    }));
    let rewritten = rewritten.ok().flatten();
    let whole = || retransform::make_whole(&name, rewritten.as_deref().unwrap_or(bytes));
    if let Some(rewritten) = is_planned.then(whole).flatten().or(rewritten)
        && let Ok(copy) = jvmti.allocate_copy(&rewritten)
    {
        // SAFETY: the JVM passes both pointers for the hook to write to.
        unsafe { (*new_length, *new_bytes) = (rewritten.len() as i32, copy) };
    }
}

impl Classes {
    /// Calls `on_surveyed` between the first look at the loaded classes and the first change to one.
    pub fn begin(
        self,
        rewriter: Rewriter,
        outbox: &Outbox,
        on_surveyed: impl FnOnce() -> Result<()>,
    ) -> Result<Survey> {
        replace_rewriter(Some(rewriter));
        self.jvmti.enable(Event::ClassFileLoad, true)?;
        let (mut survey, mut seen) = (Survey::default(), HashSet::new());
        let mut on_surveyed = Some(on_surveyed);
        // A class that passed the hook just before it was on may be missing from the first list.
        for _ in 0..2 {
            self.env.scoped(|| {
                let mut loaded = self.loaded()?;
                loaded.retain(|class| !seen.contains(&class.name));
                seen.extend(loaded.iter().map(|class| class.name.clone()));
                let wanted = self.wanted(loaded, &mut survey)?;
                on_surveyed.take().map_or(Ok(()), |call| call())?;
                self.rewrite(wanted, outbox)
            })?;
        }
        Ok(survey)
    }

    /// Rewrites the loaded classes that should have probes and have none.
    pub fn rewrite_loaded(self, outbox: &Outbox) -> Result<()> {
        self.env.scoped(|| {
            let mut loaded = self.loaded()?;
            with_rewriter(|it| loaded.retain(|class| !it.passed_over.contains(&class.name)));
            self.rewrite(self.wanted(loaded, &mut Survey::default())?, outbox)
        })
    }

    fn rewrite(self, wanted: Vec<(Need, Loaded)>, outbox: &Outbox) -> Result<()> {
        let (planned, mut failures) = self.plan(wanted)?;
        failures.extend(self.retransform(planned));
        for (name, failure) in failures {
            with_rewriter(|rewriter| {
                rewriter.passed_over.insert(name.clone());
                let cause = match &failure {
                    Failure::NoRoom => NO_ROOM,
                    Failure::Refused(reason) => reason,
                };
                rewriter.hooks.left_out(&name.replace('.', "/"), cause);
                match failure {
                    Failure::NoRoom => rewriter.ledger.left_out.push(name),
                    Failure::Refused(reason) => outbox.skip(SkipCode::NotRewritten, name, reason),
                }
            });
        }
        self.settle_room(outbox);
        Ok(())
    }

    /// Takes as many classes as there is room to rewrite, and then to restore.
    fn plan(self, wanted: Vec<(Need, Loaded)>) -> Result<(Vec<Examined>, Failures)> {
        let (mut planned, mut failures, mut total, mut is_full) = (vec![], vec![], 0, false);
        for (need, loaded) in wanted {
            // Examining takes room too.
            let examined = if is_full { None } else { Some(self.examine(&loaded)) };
            let mut class = match examined {
                Some(Ok(class)) if class.methods.iter().any(|it| it.can_have_probes()) => class,
                Some(Ok(_)) => continue,
                unfit => {
                    let refusal = unfit.and_then(Result::err).map(|it| Failure::Refused(it.cause));
                    failures.push((loaded.name, refusal.unwrap_or(Failure::NoRoom)));
                    continue;
                }
            };
            let spare = self.gauge.spare() - total;
            let cost = with_rewriter(|it| it.ledger.lasting(class.cost)).unwrap_or(class.cost);
            is_full = with_rewriter(|rewriter| {
                rewriter.ledger.spare = spare;
                rewriter.ledger.has_room(cost, cost)
            }) != Some(true);
            if is_full && need == Need::Hooks {
                let cause = "it has too little metaspace or memory left for the agent's hooks";
                let help = "restart it with a higher -XX:MaxMetaspaceSize or memory limit";
                return Err(Error::with_help(cause, help));
            } else if is_full {
                failures.push((loaded.name, Failure::NoRoom));
            } else if let Err(reason) = self.save_names(&mut class) {
                failures.push((loaded.name, Failure::Refused(reason.cause)));
            } else {
                total += cost;
                with_rewriter(|rewriter| rewriter.ledger.take(cost, cost));
                planned.push(class);
            }
        }
        Ok((planned, failures))
    }

    /// Tells the load hook how much room there is now, and the user what has found none.
    pub fn settle_room(self, outbox: &Outbox) {
        let spare = self.gauge.spare();
        let left_out = with_rewriter(|rewriter| {
            rewriter.ledger.spare = spare;
            std::mem::take(&mut rewriter.ledger.left_out)
        });
        if let Some(classes) = left_out.as_deref().and_then(some_classes) {
            outbox.skip(SkipCode::NoRoom, classes, NO_ROOM);
        }
    }

    pub fn restore(self, outbox: &Outbox) -> Result<()> {
        let Some(Rewriter { changed, retransformed, .. }) = replace_rewriter(None) else {
            return Ok(());
        };
        let examine = |loaded: &Loaded| {
            let mut class = self.examine(loaded)?;
            // Of a class that got its probes as it loaded, the JVM has kept the very file.
            if retransformed.contains(&loaded.internal_name) {
                self.save_names(&mut class)?;
            }
            Result::Ok(class)
        };
        let kept = self.env.scoped(|| {
            let (mut ready, mut kept) = (Vec::new(), Vec::new());
            for class in self.loaded()?.iter().filter(|it| changed.contains(&it.internal_name)) {
                match examine(class) {
                    Ok(examined) => ready.push(examined),
                    // One that cannot be linked never runs.
                    Err(_) if self.jvmti.methods(class.class).is_err() => {}
                    Err(_) => kept.push(class.name.clone()),
                }
            }
            kept.extend(self.retransform(ready).into_iter().map(|(name, _)| name));
            Ok(kept)
        });
        self.jvmti.enable(Event::ClassFileLoad, false)?;
        // A class that stays rewritten finds the session over, and its probes do nothing.
        if let Some(classes) = some_classes(&kept?) {
            let reason = "the JVM has no room for that now, or refused; their probes stay, idle";
            outbox.skip(SkipCode::NoRoom, format!("the restoring of {classes}"), reason);
        }
        Ok(())
    }
}

fn some_classes(names: &[String]) -> Option<String> {
    match names {
        [] => None,
        [only] => Some(only.clone()),
        [first, rest @ ..] => Some(format!("{first} and {} more classes", rest.len())),
    }
}
