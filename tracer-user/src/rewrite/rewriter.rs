//! Rewrites the scripts of all traced programs, and numbers their functions.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
};

use anyhow::Result;
use sha2::{Digest, Sha256};
use tracer_common::protocol::batch::OPERAND_BITS;
use tracer_core::model::{
    SkipCode, Skipped,
    function::{Function, Kind},
    url::path_of,
};
use tracer_decode::source_map::{self, SourceMap};

use super::{
    cache::Cache,
    choice::Choice,
    libraries,
    parts::{Parts, Whole},
    probes::{self, Options, Plan, Stretch},
};

/// Of rewritten code that is kept for a page's next load.
const MAX_KEPT: usize = 48 << 20;
/// A minified script of this size is taken for a bundle.
const BUNDLE_BYTES: usize = 50_000;
const MINIFIED_LINE: usize = 500;

/// Where a script is within a page.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place<'a> {
    pub lines_before: u32,
    /// The attribute that it is the value of.
    pub handler: Option<&'a str>,
}

pub struct Script<'a> {
    /// A path or a URL.
    pub file: &'a str,
    pub text: &'a str,
    pub options: Options,
    pub place: Place<'a>,
    pub whole: Whole,
    /// Of its source map, if a header gives that.
    pub map_url: Option<&'a str>,
}

#[derive(Clone, Default)]
pub struct Rewritten {
    /// `None` if it is to run as it is.
    pub code: Option<String>,
    pub skipped: Vec<Skipped>,
    /// The libraries that were left out.
    pub hidden: BTreeSet<String>,
    /// Its sources that a pattern has asked for.
    pub included: BTreeSet<String>,
    /// By which its code names it to the recorder.
    pub first_id: Option<u32>,
}

/// What was decided of a script, which holds for as long as its text stays the same.
struct Known {
    /// Of a plan's entries, with 0 for those that are hidden.
    ids: Vec<u32>,
    /// The entries that `--values` names.
    valued: Vec<u32>,
    libraries: Vec<Stretch>,
    /// With its code only while there is room.
    rewritten: Rewritten,
}

#[derive(Default)]
struct Numbered {
    /// By id, from 1. Sites of throws and of objects are among them.
    functions: Vec<Function>,
    /// By file and hash.
    scripts: HashMap<(String, String), Arc<Known>>,
    kept_bytes: usize,
}

#[derive(Default)]
pub struct Rewriter {
    pub choice: Choice,
    cache: Option<Cache>,
    numbered: Mutex<Numbered>,
}

fn hash(script: &Script) -> String {
    let options = format!("{} {:?}", env!("AJAXTRACE_JS_VERSION"), script.options);
    data_encoding::HEXLOWER
        .encode(&Sha256::new().chain_update(options).chain_update(script.text).finalize())
}

impl Rewriter {
    pub fn new(choice: Choice, cache: Option<&std::path::Path>) -> Self {
        Self { choice, cache: cache.map(Cache::open), ..Self::default() }
    }

    pub fn tidy_cache(&self) {
        self.cache.iter().for_each(Cache::remove_old);
    }

    fn numbered(&self) -> MutexGuard<'_, Numbered> {
        self.numbered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn function(&self, id: u32) -> Option<Function> {
        self.numbered().functions.get((id as usize).checked_sub(1)?).cloned()
    }

    fn plan(&self, script: &Script, hash: &str) -> Result<Plan, &'static str> {
        let cache = self.cache.as_ref().filter(|_| !script.options.goal.is_evaluated());
        if let Some(plan) = cache.and_then(|cache| cache.get(hash)) {
            return Ok(plan);
        }
        let plan = probes::plan(script.text, script.options)?;
        cache.and_then(|cache| cache.put(hash, &plan));
        Ok(plan)
    }

    /// `fetch` gets a source map that is not inline.
    pub fn rewrite(
        &self,
        script: &Script,
        fetch: impl FnOnce(&str) -> Result<Vec<u8>>,
    ) -> Rewritten {
        let options = Options { has_values: self.choice.has_values(), ..script.options };
        let script = &Script { options, ..*script };
        let key = (format!("{} {:?}", script.file, script.place), hash(script));
        let known = self.numbered().scripts.get(&key).cloned();
        if let Some(known) = known.as_ref().filter(|it| it.rewritten.code.is_some()) {
            return known.rewritten.clone();
        }
        let url = script.map_url.or_else(|| source_map::url_in(script.text));
        let (plan, map) = match url.filter(|_| known.is_none()) {
            Some(url) => thread::scope(|scope| {
                let planning =
                    thread::Builder::new().spawn_scoped(scope, || self.plan(script, &key.1));
                let map = SourceMap::load(script.file, url, fetch);
                let plan = planning.ok().and_then(|thread| thread.join().ok());
                (plan.unwrap_or(Err("the rewriter failed")), Some(map))
            }),
            None => (self.plan(script, &key.1), None),
        };
        let refusal = |code, reason| {
            let skipped = vec![Skipped::new(code, path_of(script.file), reason)];
            Rewritten { skipped, ..Rewritten::default() }
        };
        let plan = match plan {
            Ok(plan) => plan,
            Err(reason) => return refusal(SkipCode::NotRewritten, reason),
        };
        let with_code = |mut plan: Plan, known: &Known| {
            plan.keep_values(&known.valued);
            let is_needed = script.whole.is_wanted || !known.rewritten.included.is_empty();
            let code = is_needed.then(|| plan.apply(script.text, &known.ids, &known.libraries));
            Rewritten { code, ..known.rewritten.clone() }
        };
        if let Some(known) = known {
            return with_code(plan, &known);
        }
        let Some(mut known) = self.decide(script, &plan, map) else {
            return refusal(SkipCode::Limit, "a million functions have been rewritten");
        };
        let (rewritten, mut numbered) = (with_code(plan, &known), self.numbered());
        // A launched program has the cache of plans, and seldom loads a script twice.
        if self.cache.is_none() && numbered.kept_bytes < MAX_KEPT {
            numbered.kept_bytes += rewritten.code.as_ref().map_or(0, String::len);
            known.rewritten.code.clone_from(&rewritten.code);
        }
        numbered.scripts.insert(key, known.into());
        rewritten
    }

    /// `None` if there are no ids left.
    fn decide(
        &self,
        script: &Script,
        plan: &Plan,
        map: Option<Result<SourceMap, Skipped>>,
    ) -> Option<Known> {
        let (Script { text, whole, .. }, shown) = (script, path_of(script.file));
        let is_minified = || text.len() / text.lines().count().max(1) > MINIFIED_LINE;
        let mut skipped = Vec::new();
        if map.is_none()
            && plan.libraries.is_empty()
            && !whole.with_libraries
            && whole.is_wanted
            && text.len() > BUNDLE_BYTES
            && is_minified()
        {
            skipped.push(Skipped::new(
                SkipCode::NoNames,
                format!("the names in {shown}"),
                libraries::unmapped(),
            ));
        }
        let map = map.and_then(|map| map.map_err(|error| skipped.push(error)).ok());
        let parts = Parts::of(text, map.as_ref(), &self.choice, *whole);
        for (function, reason) in plan.skipped.iter().filter(|it| parts.hiding(&it.0).is_none()) {
            let name = format!("{} in {shown}", function.name);
            skipped.push(Skipped::new(SkipCode::NotRewritten, name, reason));
        }
        // The map of scripts that were joined may name none of them, as Angular's does.
        let goes_by_banners =
            !whole.with_libraries && parts.libraries().is_empty() && parts.included.is_empty();
        let banners = plan.libraries.iter().filter(|_| goes_by_banners);
        let is_hidden = |entry: &probes::Entry| {
            entry.kind != Kind::Script
                && (parts.hiding(&entry.definition).is_some()
                    || banners.clone().any(|library| library.range.contains(&entry.offset)))
        };
        let name = |(index, entry): (usize, &probes::Entry)| {
            (!is_hidden(entry)).then(|| {
                let mut definition = entry.definition.clone();
                definition.line += if map.is_none() { script.place.lines_before } else { 0 };
                if let Some(name) = script.place.handler.filter(|_| index == 0) {
                    definition.name = name.to_owned();
                }
                source_map::function(entry.kind, &definition, script.file, map.as_ref())
            })
        };
        let named = Vec::from_iter(plan.entries.iter().enumerate().map(name));
        let is_valued = |it: &Option<Function>| {
            it.as_ref().is_some_and(|it| self.choice.has_values_of(&it.name))
        };
        let valued = (0..).zip(&named).filter(|it| is_valued(it.1)).map(|it| it.0).collect();
        let ids = self.number(named)?;
        let hidden = parts.libraries().into_iter().chain(banners.clone().map(|it| &*it.name));
        let hidden = hidden.map(str::to_owned).collect();
        let (libraries, first_id) = (parts.stretches(text), ids.first().copied());
        let rewritten =
            Rewritten { code: None, skipped, hidden, included: parts.included, first_id };
        Some(Known { ids, valued, libraries, rewritten })
    }

    fn number(&self, named: Vec<Option<Function>>) -> Option<Vec<u32>> {
        let functions = &mut self.numbered().functions;
        if functions.len() + named.iter().flatten().count() >= 1 << OPERAND_BITS {
            return None;
        }
        let mut number = |function| {
            functions.push(function);
            functions.len() as u32
        };
        Some(named.into_iter().map(|function| function.map_or(0, &mut number)).collect())
    }
}
