//! Gives a function to each SQL statement, once masked, and to whatever else is no method.

use std::{collections::HashMap, sync::Arc};

use tracer_common::{
    protocol::control::{Message, Named},
    vocabulary::Kind,
};

use crate::{functions::function_id, lease::Outbox};

/// Further statements share one name.
const MAX_STATEMENTS: usize = 10_000;

pub struct Statements {
    ids: HashMap<String, u32>,
    others: HashMap<String, u32>,
    outbox: Arc<Outbox>,
}

impl Statements {
    pub fn new(outbox: Arc<Outbox>) -> Self {
        Self { ids: HashMap::new(), others: HashMap::new(), outbox }
    }

    pub fn function(&mut self, mut text: String) -> Option<u32> {
        if self.ids.len() >= MAX_STATEMENTS && !self.ids.contains_key(&text) {
            text = "(other statements)".into();
        }
        if let Some(&id) = self.ids.get(&text) {
            return Some(id);
        }
        // By number, so that many sessions do not use the ids up.
        let id = function_id(format!("statement {}", self.ids.len()))?;
        self.ids.insert(text.clone(), id);
        self.name(Named::new(id, Kind::Sql, text), None);
        Some(id)
    }

    /// A check that a connection is alive takes time, but is no statement.
    pub fn check(&self) -> Option<u32> {
        let id = function_id("a connection's check".into())?;
        let named = Named::new(id, Kind::Java, "java.sql.Connection.isValid");
        self.name(Named { signature: Some("(I)Z".into()), ..named }, None);
        Some(id)
    }

    /// A wait, a framework's step, or the line of a throw. `None` if there are too many.
    pub fn other(&mut self, named: Named, file: Option<String>) -> Option<u32> {
        let key = format!("{named:?} {file:?}");
        if !self.others.contains_key(&key) && self.others.len() < MAX_STATEMENTS {
            let id = function_id(format!("other {}", self.others.len()))?;
            self.others.insert(key.clone(), id);
            self.name(Named { id, ..named }, file);
        }
        self.others.get(&key).copied()
    }

    fn name(&self, named: Named, file: Option<String>) {
        self.outbox.send(&Message::Functions {
            track: None,
            class: None,
            file,
            functions: vec![named],
        });
    }
}
