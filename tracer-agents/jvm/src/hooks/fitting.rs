//! Asks the JVM which hooks belong in a class. Java code runs here, so no lock may be held.

use std::collections::{BTreeSet, HashSet};

use super::{Line, State};
use crate::{
    classes::with_rewriter,
    helper,
    jni::{Env, Object, Result},
    jvmti::Jvmti,
};

/// The lines that fit the release in one class loader.
#[derive(Default)]
pub struct Fitting(Vec<Line>);

impl Fitting {
    pub(super) fn has(&self, line: Line) -> bool {
        self.0.contains(&line)
    }
}

/// For a class that is about to be rewritten. Nearly all have no site, and cost no call.
pub fn fitting(env: Env, loader: Option<Object>, internal_name: &str) -> Fitting {
    let lines = with_rewriter(|rewriter| -> BTreeSet<Line> {
        let hooks = &rewriter.hooks;
        let lines = hooks.naming(internal_name).map(|index| hooks.site(index).line);
        lines.filter(|line| hooks.states[line] == State::Ask).collect()
    });
    let fits = |&line: &Line| {
        env.scoped(|| helper::fits(env, line, loader, internal_name)).unwrap_or_else(|error| {
            with_rewriter(|rewriter| rewriter.hooks.left_out(internal_name, &error));
            false
        })
    };
    Fitting(lines.into_iter().flatten().filter(fits).collect())
}

/// The internal names of the loaded classes that need hooks.
pub fn wanted(env: Env, jvmti: Jvmti) -> Result<HashSet<String>> {
    env.scoped(|| {
        let named = |class| Some((class, jvmti.class_name(class)?));
        let loaded: Vec<_> = jvmti.loaded_classes()?.into_iter().filter_map(named).collect();
        let mut wanted = HashSet::new();
        for (class, name) in &loaded {
            let (is_named, typed) = with_rewriter(|rewriter| {
                let hooks = &rewriter.hooks;
                (hooks.naming(name).next().is_some(), hooks.by_type.get(name).cloned())
            })
            .ok_or("tracing has ended")?;
            if is_named && env.scoped(|| Ok(has_sites(env, jvmti.loader(*class), name)))? {
                wanted.insert(name.clone());
            }
            let Some(sites) = typed else { continue };
            for (subtype, _) in loaded.iter().filter(|it| env.is_assignable(it.0, *class)) {
                wanted.extend(env.scoped(|| Ok(implementers(env, jvmti, *subtype, &sites)))?);
            }
        }
        Ok(wanted)
    })
}

fn has_sites(env: Env, loader: Option<Object>, name: &str) -> bool {
    let fitting = fitting(env, loader, name);
    with_rewriter(|it| it.hooks.naming(name).any(|index| it.hooks.is_on(index, &fitting)))
        == Some(true)
}

/// Those of a class and its superclasses that have a method at one of the sites. A class can
/// inherit such a method from one that implements nothing.
fn implementers(env: Env, jvmti: Jvmti, class: Object, sites: &[u32]) -> Vec<String> {
    let has_method = |class: &Object| {
        // A class that is not yet linked cannot list its methods.
        let Ok(methods) = jvmti.methods(*class) else { return true };
        with_rewriter(|rewriter| {
            let mut methods = methods.iter().filter(|method| method.can_have_probes());
            let sites = sites.iter().map(|&index| rewriter.hooks.site(index));
            methods.any(|it| sites.clone().any(|site| site.is_at(&it.name, &it.descriptor)))
        }) == Some(true)
    };
    let lineage = std::iter::successors(Some(class), |&class| env.superclass(class));
    let own = lineage.filter(|&class| jvmti.loader(class).is_some()).filter(has_method);
    own.filter_map(|class| jvmti.class_name(class)).filter(|it| !it.starts_with("java/")).collect()
}
