//! Ties one thread's callbacks and requests to their callers, in an attached Node.
//!
//! The stubs cannot read sources or run JavaScript, so they only say what promises were made, and
//! what each root call runs in.

mod causes;

use std::mem::take;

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

/// A timed call, or with no function a request that is being served or a task that was handed off.
#[derive(Default)]
struct Running {
    token: Option<Token>,
    function: Option<FunctionId>,
    /// The newest promise when this run began.
    since: u64,
    /// Of a binding or a task, the flow that it has interrupted.
    outer: Option<Token>,
    /// A binding to the request that had the thread anyway, whose calls stay nested.
    is_left_out: bool,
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
        self.causes.open.clear();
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
        let (mut events, mut notes) = (batch.events, batch.notes.into_iter().peekable());
        let mut place = 0;
        events.retain_mut(|event| {
            while let Some((.., note)) = notes.next_if(|it| it.0 == place) {
                self.note(note);
            }
            place += 1;
            self.follow(&mut event.action, roles)
        });
        notes.for_each(|(.., note)| self.note(note));
        events
    }

    fn maker(&self) -> Option<Maker> {
        let &Running { token, function, since, .. } = self.stack.last()?;
        Some(Maker { token: token?, flow: self.causes.flow(), function, since })
    }

    fn note(&mut self, note: Note) {
        match note {
            Note::Made { newest, is_known } => {
                let is_known = !take(&mut self.has_missed_promises) && is_known;
                self.causes.advance(newest, self.maker().filter(|_| is_known))
            }
            Note::Running { reaction, listening, reply } => {
                let (listening, reply) = (optional(listening), optional(reply));
                self.context = Context { reaction, listening, reply, ..self.context }
            }
            Note::Owned { mark, is_given } => {
                self.context = Context { owner: mark, is_given, ..self.context }
            }
            Note::Lineage { token, repeats, listening, is_known, promises } => {
                let (repeats, listening) = (optional(repeats), optional(listening));
                let (promises, owner) =
                    (is_known.then_some(promises), take(&mut self.context.owner));
                let lineage = Lineage { repeats, listening, promises, owner };
                self.lineage = Some((Token(token.0), lineage));
            }
            _ => {}
        }
    }

    fn push(&mut self, token: Option<Token>, function: FunctionId) {
        let (function, since) = (Some(function), self.causes.newest);
        self.stack.push(Running { token, function, since, ..Running::default() });
    }

    /// The thread works for another flow, until the exit.
    fn turn_to(&mut self, flow: Token, token: Option<Token>, is_left_out: bool) {
        let outer = self.stack.last().map(|_| self.causes.flow());
        self.causes.work_for(flow);
        self.stack.push(Running { token, outer, is_left_out, ..Running::default() });
    }

    fn new_flow(&mut self) -> Token {
        self.roots += 1;
        Token(FIRST_ROOT + self.roots)
    }

    /// Returns whether the event is kept.
    #[inline]
    fn follow(&mut self, action: &mut Action, roles: &Roles) -> bool {
        match action {
            &mut Action::Enter(function) => {
                if self.stack.is_empty() {
                    let (own, context) = (self.new_flow(), take(&mut self.context));
                    if let Some(cause) = self.causes.begin(own, function, &context, roles) {
                        let reply = context.reply.filter(|_| context.listening.is_none());
                        *action = Action::Callback(Box::new(Callback { function, cause, reply }));
                    }
                }
                self.push(None, function);
            }
            &mut Action::Resume { function, token } => {
                let flow = self.suspended.remove(&token);
                if self.stack.is_empty() {
                    self.context = Context::default();
                    self.causes.work_for(flow.unwrap_or(token));
                }
                self.push(Some(token), function);
            }
            &mut Action::Bind(request) => {
                let is_left_out = !self.stack.is_empty() && self.causes.flow() == request;
                self.turn_to(request, Some(request), is_left_out);
                return !is_left_out;
            }
            Action::TakeUp(_) => {
                let owner = self.causes.maker_of(take(&mut self.context.owner));
                *action = owner.map_or(Action::StepAway, |owner| Action::TakeUp(owner.token));
                let flow = owner.map_or_else(|| self.new_flow(), |owner| owner.flow);
                self.turn_to(flow, owner.map(|owner| owner.token), false);
            }
            Action::Exit(_) => {
                let Running { outer, is_left_out, .. } = self.stack.pop().unwrap_or_default();
                outer.into_iter().for_each(|flow| self.causes.work_for(flow));
                return !is_left_out;
            }
            Action::Served(served) => _ = self.causes.open.insert(served.token),
            Action::Finished { token, .. } => _ = self.causes.open.remove(token),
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
        true
    }
}
