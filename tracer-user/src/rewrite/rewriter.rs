//! Rewrites the scripts of all traced programs, and numbers their functions.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use sha2::{Digest, Sha256};
use tracer_common::protocol::batch::OPERAND_BITS;
use tracer_core::model::{
    SkipCode, Skipped,
    function::{Function, Kind},
};
use tracer_decode::source_map::{self, SourceMap};

use super::{
    cache::Cache,
    probes::{self, Options, Plan},
};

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
    /// Whether to leave out the libraries within it.
    pub hides_libraries: bool,
}

#[derive(Default)]
pub struct Rewritten {
    /// `None` if it is to run as it is.
    pub code: Option<String>,
    pub skipped: Vec<Skipped>,
    /// The libraries that were left out.
    pub hidden: Vec<String>,
    /// By which its code names it to the recorder.
    pub first_id: Option<u32>,
}

#[derive(Default)]
struct Numbered {
    /// By id, from 1. Sites of objects are among them, named for their classes.
    functions: Vec<Function>,
    /// By file and hash: the ids of a plan's entries, with 0 for those that are hidden.
    scripts: HashMap<(String, String), Vec<u32>>,
}

#[derive(Default)]
pub struct Rewriter {
    cache: Option<Cache>,
    numbered: Mutex<Numbered>,
}

fn hash(script: &Script) -> String {
    let options = format!("{} {:?}", env!("AJAXTRACE_JS_VERSION"), script.options);
    data_encoding::HEXLOWER
        .encode(&Sha256::new().chain_update(options).chain_update(script.text).finalize())
}

impl Rewriter {
    pub fn cached_in(folder: &std::path::Path) -> Self {
        Self { cache: Some(Cache::open(folder)), ..Self::default() }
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
        let (file, hash) = (script.file, hash(script));
        let shown = tracer_core::model::url::path_of(file);
        let mut rewritten = Rewritten::default();
        let plan = match self.plan(script, &hash) {
            Ok(plan) => plan,
            Err(reason) => {
                rewritten.skipped.push(Skipped::new(SkipCode::NotRewritten, shown, reason));
                return rewritten;
            }
        };
        let name = |(function, reason): &(String, String)| {
            Skipped::new(SkipCode::NotRewritten, format!("{function} in {shown}"), reason)
        };
        rewritten.skipped.extend(plan.skipped.iter().map(name));
        if script.hides_libraries {
            rewritten.hidden = plan.libraries.iter().map(|library| library.name.clone()).collect();
        }

        let key = (format!("{file} {:?}", script.place), hash);
        let known = self.numbered().scripts.get(&key).cloned();
        let ids = known.or_else(|| {
            let map = source_map::url_in(script.text).map(|url| SourceMap::load(file, url, fetch));
            let map = map.and_then(|map| map.map_err(|error| rewritten.skipped.push(error)).ok());
            let ids = self.number(script, &plan, map.as_ref())?;
            self.numbered().scripts.insert(key, ids.clone());
            Some(ids)
        });
        rewritten.first_id = ids.as_ref().and_then(|ids| ids.first().copied());
        match ids {
            Some(ids) => rewritten.code = Some(plan.apply(script.text, &ids)),
            None => rewritten.skipped.push(Skipped::new(
                SkipCode::Limit,
                shown,
                "a million functions have been rewritten",
            )),
        }
        rewritten
    }

    fn number(&self, script: &Script, plan: &Plan, map: Option<&SourceMap>) -> Option<Vec<u32>> {
        let functions = &mut self.numbered().functions;
        if functions.len() + plan.entries.len() >= 1 << OPERAND_BITS {
            return None;
        }
        let number = |entry: &probes::Entry| {
            let is_library =
                plan.libraries.iter().any(|library| library.range.contains(&entry.offset))
                    || map.is_some_and(|map| map.ignores(&entry.definition));
            if script.hides_libraries && is_library && entry.kind != Kind::Script {
                return 0;
            }
            let mut definition = entry.definition.clone();
            definition.line += if map.is_none() { script.place.lines_before } else { 0 };
            if let Some(name) =
                script.place.handler.filter(|_| std::ptr::eq(entry, &plan.entries[0]))
            {
                definition.name = name.to_owned();
            }
            functions.push(source_map::function(entry.kind, &definition, script.file, map));
            functions.len() as u32
        };
        Some(plan.entries.iter().map(number).collect())
    }
}
