//! Gives each SQL statement, once masked, a function that stands for it.

use std::{collections::HashMap, panic::catch_unwind, sync::Arc};

use tracer_common::lease::Report;

use crate::{
    classes::with_rewriter,
    jni::{Env, Object},
    lease::Outbox,
    rewriter::function_id,
    sql,
};

/// Further statements share one name.
const MAX_STATEMENTS: usize = 10_000;

pub struct Statements {
    ids: HashMap<String, u32>,
    has_loose_quotes: bool,
    outbox: Arc<Outbox>,
}

impl Statements {
    pub fn new(outbox: Arc<Outbox>) -> Self {
        Self { ids: HashMap::new(), has_loose_quotes: false, outbox }
    }

    pub fn notice_driver(&mut self, internal_name: &str) {
        self.has_loose_quotes |= sql::has_loose_quotes(internal_name);
    }

    fn function(&mut self, sql: &str) -> Option<u32> {
        let mut text = sql::masked(sql, self.has_loose_quotes);
        if self.ids.len() >= MAX_STATEMENTS && !self.ids.contains_key(&text) {
            text = "(other statements)".into();
        }
        if let Some(&id) = self.ids.get(&text) {
            return Some(id);
        }
        // By number, so that many sessions do not use the ids up.
        let id = function_id(format!("statement {}", self.ids.len()))?;
        self.ids.insert(text.clone(), id);
        self.outbox.send(&Report::Statement { id, text });
        Some(id)
    }
}

/// The native method `Statements.function`, with its name and descriptor.
pub const NATIVE: (&std::ffi::CStr, &std::ffi::CStr, *mut std::ffi::c_void) =
    (c"function", c"(Ljava/lang/String;)I", function as _);

extern "system" fn function(env: Env, _class: Object, sql: Object) -> u32 {
    let Ok(sql) = env.text(sql) else { return 0 };
    catch_unwind(|| with_rewriter(|it| it.statements.function(&sql))?).ok().flatten().unwrap_or(0)
}
