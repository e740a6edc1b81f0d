//! The requests that a JVM makes, as `Outgoing.java` tells of them.

use serde::Deserialize;
use tracer_core::{
    event::{Action, Event, Sent, Token},
    time::Nanos,
    url::MaskedUrl,
};

use crate::runtime::{
    Emitter,
    attempts::Step,
    batches::{Batch, Item},
};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Note {
    Sent {
        id: Token,
        cause: Token,
        method: String,
        origin: String,
        target: String,
    },
    Blocks {
        id: Token,
    },
    /// A virtual thread has left its carrier, or has one again.
    Unmounted,
    Mounted,
    #[serde(untagged)]
    Step(Step),
}

impl Note {
    fn action(self) -> Action {
        match self {
            Self::Sent { id: token, cause, method, origin, target } => {
                let (cause, target) = (Some(cause), MaskedUrl::new(&target));
                Action::Sent(Box::new(Sent { token, cause, method, target, origin }))
            }
            Self::Blocks { id } => Action::Blocks(id),
            Self::Unmounted => Action::SwitchedOut,
            Self::Mounted => Action::SwitchedIn(Nanos::ZERO),
            Self::Step(step) => step.action(Token),
        }
    }
}

/// A note that cannot be read counts as lost.
pub fn among_events(batch: Batch, sent: u64, out: &mut Emitter) -> Vec<Event> {
    if batch.notes.is_empty() {
        return batch.events;
    }
    let event = |item| match item {
        Item::Event(event) => Some(event),
        Item::Note(note) => {
            let read = serde_json::from_slice::<Note>(note.json).map_err(|_| out.loss(1, sent));
            Some(Event { time: note.time, action: read.ok()?.action() })
        }
    };
    batch.in_order().filter_map(event).collect()
}
