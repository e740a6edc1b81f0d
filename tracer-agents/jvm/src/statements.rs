//! Gives each SQL statement, once masked, a function that stands for it.

use std::{collections::HashMap, panic::catch_unwind, sync::Arc};

use tracer_common::{
    protocol::control::{Message, Named},
    sql,
    vocabulary::Kind,
};

use crate::{
    classes::with_rewriter,
    jni::{Env, Object},
    lease::Outbox,
    rewriter::function_id,
};

/// Further statements share one name.
const MAX_STATEMENTS: usize = 10_000;

pub struct Statements {
    ids: HashMap<String, u32>,
    outbox: Arc<Outbox>,
}

impl Statements {
    pub fn new(outbox: Arc<Outbox>) -> Self {
        Self { ids: HashMap::new(), outbox }
    }

    fn function(&mut self, mut text: String) -> Option<u32> {
        if self.ids.len() >= MAX_STATEMENTS && !self.ids.contains_key(&text) {
            text = "(other statements)".into();
        }
        if let Some(&id) = self.ids.get(&text) {
            return Some(id);
        }
        // By number, so that many sessions do not use the ids up.
        let id = function_id(format!("statement {}", self.ids.len()))?;
        self.ids.insert(text.clone(), id);
        self.name(Named::new(id, Kind::Sql, text));
        Some(id)
    }

    /// A check that a connection is alive takes time, but is no statement.
    fn check(&self) -> Option<u32> {
        let id = function_id("a connection's check".into())?;
        let named = Named::new(id, Kind::Java, "java.sql.Connection.isValid");
        self.name(Named { signature: Some("(I)Z".into()), ..named });
        Some(id)
    }

    fn name(&self, named: Named) {
        self.outbox.send(&Message::Functions {
            track: None,
            class: None,
            file: None,
            functions: vec![named],
        });
    }
}

/// The native method `Statements.function`, with its name and descriptor.
pub const NATIVE: (&std::ffi::CStr, &std::ffi::CStr, *mut std::ffi::c_void) =
    (c"function", c"(Ljava/lang/String;[Ljava/lang/String;)I", function as _);

extern "system" fn function(env: Env, _class: Object, driver: Object, texts: Object) -> u32 {
    let (Ok(driver), Ok(texts)) = (env.text(driver), env.texts(texts)) else { return 0 };
    let id = catch_unwind(|| {
        // Before the lock, which every thread that loads a class needs.
        let masked: Vec<String> = texts.iter().map(|text| sql::masked(text, &driver)).collect();
        let text = match &masked[..] {
            [] => return with_rewriter(|it| it.statements.check())?,
            [one] => one.clone(),
            several => sql::bounded(format!("BATCH {}", several.join("; "))),
        };
        with_rewriter(|it| it.statements.function(text))?
    });
    id.ok().flatten().unwrap_or(0)
}
