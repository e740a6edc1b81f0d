//! Ties one thread's callbacks and requests to their callers, in an attached Node.
//!
//! The stubs cannot read sources or run JavaScript, so they only say what promises were made, and
//! what each root call runs in.

mod causes;

pub use causes::Roles;
use causes::{Causes, Context, Lineage, Maker};
use rustc_hash::FxHashMap;
use tracer_common::protocol::note::Note;
use tracer_core::model::{
    event::{Action, Callback, End, Event, FunctionId, Token},
    time::Time,
};

use crate::{batch::Batch, notes::optional};

/// The flows of root calls are numbered from here, above the agent's own tokens.
const FIRST_ROOT: u64 = 1 << 63;

/// A timed call, or with no function a request that is being served.
struct Running {
    token: Option<Token>,
    function: Option<FunctionId>,
    /// The newest promise when this run began.
    since: u64,
}

#[derive(Default)]
pub struct Thread {
    stack: Vec<Running>,
    causes: Causes,
    /// The flow of each.
    suspended: FxHashMap<Token, Token>,
    roots: u64,
    /// Promises may have been made in a batch that was lost.
    has_missed_promises: bool,
    /// These are about the next root call, and the next attempt.
    context: Context,
    lineage: Option<(Token, Lineage)>,
}

impl Thread {
    /// Anything that was suspended may have gone on in a batch that was lost.
    pub fn abandon_all(&mut self, time: Time, end: End) -> Vec<Event> {
        (self.stack, self.context, self.lineage) = Default::default();
        self.has_missed_promises = true;
        let nobody = self.new_flow();
        self.causes.work_for(nobody);
        let mut tokens: Vec<Token> = self.suspended.drain().map(|(token, _)| token).collect();
        tokens.sort_unstable();
        tokens
            .into_iter()
            .map(|token| Event { time, action: Action::Abandon { token, end } })
            .collect()
    }

    pub fn join(&mut self, batch: Batch, roles: &Roles) -> Vec<Event> {
        let (mut events, mut taken) = (batch.events, 0);
        for (place, _, note) in batch.notes {
            let before = &mut events[std::mem::replace(&mut taken, place)..place];
            before.iter_mut().for_each(|event| self.follow(&mut event.action, roles));
            self.note(note);
        }
        events[taken..].iter_mut().for_each(|event| self.follow(&mut event.action, roles));
        events
    }

    fn maker(&self) -> Option<Maker> {
        let &Running { token, function, since } = self.stack.last()?;
        Some(Maker { token: token?, flow: self.causes.flow(), function, since })
    }

    fn note(&mut self, note: Note) {
        match note {
            Note::Made { newest, is_known } => {
                let is_known = !std::mem::take(&mut self.has_missed_promises) && is_known;
                self.causes.advance(newest, self.maker().filter(|_| is_known))
            }
            Note::Running { reaction, listening, reply } => {
                self.context =
                    Context { reaction, listening: optional(listening), reply: optional(reply) }
            }
            Note::Lineage { token, repeats, listening, is_known, promises } => {
                let (repeats, listening) = (optional(repeats), optional(listening));
                let lineage =
                    Lineage { repeats, listening, promises: is_known.then_some(promises) };
                self.lineage = Some((Token(token.0), lineage));
            }
            _ => {}
        }
    }

    fn push(&mut self, token: Option<Token>, function: Option<FunctionId>) {
        let since = if function.is_some() { self.causes.newest } else { 0 };
        self.stack.push(Running { token, function, since });
    }

    fn new_flow(&mut self) -> Token {
        self.roots += 1;
        Token(FIRST_ROOT + self.roots)
    }

    #[inline]
    fn follow(&mut self, action: &mut Action, roles: &Roles) {
        match action {
            &mut Action::Enter(function) => {
                if self.stack.is_empty() {
                    let (own, context) = (self.new_flow(), std::mem::take(&mut self.context));
                    if let Some(cause) = self.causes.begin(own, function, &context, roles) {
                        let reply = context.reply.filter(|_| context.listening.is_none());
                        *action = Action::Callback(Box::new(Callback { function, cause, reply }));
                    }
                }
                self.push(None, Some(function));
            }
            &mut Action::Resume { function, token } => {
                let flow = self.suspended.remove(&token);
                if self.stack.is_empty() {
                    self.context = Context::default();
                    self.causes.work_for(flow.unwrap_or(token));
                }
                self.push(Some(token), Some(function));
            }
            &mut Action::Bind(request) => {
                self.causes.work_for(request);
                self.push(Some(request), None);
            }
            Action::Exit(_) => _ = self.stack.pop(),
            Action::Suspend(token) => {
                self.stack.pop();
                self.suspended.insert(*token, self.causes.flow());
            }
            Action::HandOff(token) => {
                self.stack.last_mut().into_iter().for_each(|call| call.token = Some(*token))
            }
            Action::Abandon { token, .. } => _ = self.suspended.remove(token),
            Action::Sent(sent) => {
                if let Some((_, lineage)) = self.lineage.take().filter(|it| it.0 == sent.token) {
                    sent.cause = self.causes.sent(sent.token, self.maker(), lineage);
                }
            }
            Action::Answered { token, status } => self.causes.answered(*token, *status),
            _ => {}
        }
    }
}
