//! Decides whose a callback or a request is, when no traced call is on the stack.
//!
//! A library may do one caller's work in a reaction or a listener that another set up. So who set
//! that up counts only with more: that it gave this very function, or that nobody else has run.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_common::protocol::control::{Handler, Handling, Receiver};
use tracer_core::model::event::{FunctionId, Token};

/// How many requests are remembered, for their listeners, redirects and retries.
const MAX_ATTEMPTS: usize = 50_000;

const MAX_SPANS: usize = 256 * 1024;

/// One run of a call, or of a served request's listeners, that makes promises or requests.
#[derive(Clone, Copy, PartialEq)]
pub struct Maker {
    pub token: Token,
    pub flow: Token,
    pub function: Option<FunctionId>,
    /// The newest promise when the run began.
    pub since: u64,
}

/// Who made each promise. Their ids are a clock: those made between two events belong to the
/// call that was then on top.
#[derive(Default)]
struct Makers {
    /// The last id of each span.
    spans: VecDeque<(u64, Option<Maker>)>,
    forgotten_until: u64,
}

impl Makers {
    fn advance(&mut self, newest: u64, top: Option<Maker>) {
        match self.spans.back_mut() {
            Some((last, _)) if newest <= *last => {}
            Some((last, maker)) if *maker == top => *last = newest,
            _ => self.spans.push_back((newest, top)),
        }
        if self.spans.len() > MAX_SPANS {
            self.forgotten_until = self.spans.pop_front().map_or(0, |(last, _)| last);
        }
    }

    fn of(&self, promise: u64) -> Option<Maker> {
        let span = self.spans.partition_point(|&(last, _)| last < promise);
        self.spans.get(span).filter(|_| promise > self.forgotten_until)?.1
    }
}

/// What the sources say of their functions.
pub type Roles = FxHashMap<FunctionId, Handling>;

fn gives(roles: &Roles, giver: Maker, receiver: Receiver, function: FunctionId) -> bool {
    let roles = giver.function.and_then(|id| roles.get(&id)).zip(roles.get(&function));
    let Some((giver, given)) = roles else { return false };
    let is_meant = |handler: &Handler| {
        given.forms.contains(handler)
            && (giver.script == given.script || matches!(handler, Handler::Named(_)))
    };
    giver.gives.iter().any(|(to, handler)| *to == receiver && is_meant(handler))
}

/// What a root call runs in.
#[derive(Clone, Copy, Default)]
pub struct Context {
    /// The promise whose reaction it is, or 0.
    pub reaction: u64,
    /// The request whose listeners are running.
    pub listening: Option<Token>,
    /// The request whose reply led to the reaction.
    pub reply: Option<Token>,
    /// The mark of the call that it is for, or 0.
    pub owner: u64,
    /// Whether it is for that call only if that gave it. A queue passes another's function to a timer.
    pub is_given: bool,
}

/// What the agent knows of an attempt's caller.
pub struct Lineage {
    pub repeats: Option<Token>,
    pub listening: Option<Token>,
    /// The running reaction and those that led to it, if they bear on it.
    pub promises: Option<Vec<u64>>,
    /// As in [`Context`].
    pub owner: u64,
}

struct Attempt {
    caller: Option<Maker>,
    /// The caller's one callback has been called.
    has_called_back: bool,
    /// It was answered with a redirect, which nothing has followed yet.
    redirects: bool,
}

/// What a call has sent.
#[derive(Default)]
struct Sender {
    /// The newest promise at its last request.
    last_sent: u64,
    /// Its attempts that redirect.
    redirected: Vec<Token>,
}

#[derive(Default)]
pub struct Causes {
    makers: Makers,
    attempts: BTreeMap<Token, Attempt>,
    senders: BTreeMap<Token, Sender>,
    /// The served request or the root call that the running code stems from.
    flow: Token,
    /// The flow that has had the thread to itself, and since which promise and which attempt.
    alone: (Token, u64, Token),
    /// The served requests that have not ended.
    pub open: FxHashSet<Token>,
    pub newest: u64,
    last_reaction: u64,
}

impl Causes {
    pub fn flow(&self) -> Token {
        self.flow
    }

    /// An outermost call or a served request's listener begins, or goes on.
    pub fn work_for(&mut self, flow: Token) {
        self.flow = flow;
        if self.alone.0 != flow {
            self.alone =
                (flow, self.newest, self.attempts.last_key_value().map_or(Token(0), |it| *it.0));
        }
    }

    /// Gives the promises made since the last such note to `top`.
    pub fn advance(&mut self, newest: u64, top: Option<Maker>) {
        self.newest = newest;
        self.makers.advance(newest, top);
    }

    pub fn maker_of(&self, mark: u64) -> Option<Maker> {
        self.makers.of(mark)
    }

    /// A mark counts only while its request lasts, or what that made for all would be its own for ever.
    fn owner(&self, mark: u64) -> Option<Maker> {
        self.makers.of(mark).filter(|maker| self.open.contains(&maker.flow))
    }

    /// The flow of the request whose listeners run, if this function is one of them.
    fn listener_of(&mut self, id: Token, function: FunctionId, roles: &Roles) -> Option<Token> {
        let &Attempt { caller, has_called_back, .. } = self.attempts.get(&id)?;
        let is_callback = !has_called_back
            && caller.is_some_and(|caller| gives(roles, caller, Receiver::Request, function));
        self.attempts.get_mut(&id)?.has_called_back |= is_callback;
        let is_listener = roles.get(&function).is_some_and(|role| role.is_listener);
        let flow = caller.map_or(id, |caller| caller.flow);
        (is_callback || is_listener || (id > self.alone.2 && flow == self.alone.0)).then_some(flow)
    }

    /// The call `own` begins with none beneath it. Returns the call or request that it is a callback of.
    pub fn begin(
        &mut self,
        own: Token,
        function: FunctionId,
        &Context { reaction, listening, owner, is_given, .. }: &Context,
        roles: &Roles,
    ) -> Option<Token> {
        let found = if let Some(request) = listening {
            self.listener_of(request, function, roles).map(|flow| (request, flow))
        } else {
            // A promise has one handler. More are those of a library's own promises.
            let is_first = std::mem::replace(&mut self.last_reaction, reaction) != reaction;
            let gave_it =
                |&maker: &Maker| is_first && gives(roles, maker, Receiver::Promise, function);
            self.makers.of(reaction).filter(gave_it).map(|maker| (maker.token, maker.flow))
        };
        let may_own =
            |&maker: &Maker| !is_given || gives(roles, maker, Receiver::BuiltIn, function);
        let found =
            found.or_else(|| self.owner(owner).filter(may_own).map(|it| (it.token, it.flow)));
        match found {
            Some((_, flow)) => self.work_for(flow),
            // Such as an interceptor, which takes nothing from the chain that calls it.
            None if reaction != 0 => self.flow = own,
            None => self.work_for(own),
        }
        found.map(|(cause, _)| cause)
    }

    /// Returns the caller of a request, if that is not the call on the stack.
    pub fn sent(&mut self, id: Token, on_stack: Option<Maker>, lineage: Lineage) -> Option<Token> {
        let Lineage { repeats, listening, promises, owner } = lineage;
        let caller = on_stack.or_else(|| match (repeats, listening) {
            (Some(earlier), _) => self.attempts.get(&earlier)?.caller,
            (None, None) => self.caller_in(&promises?).or_else(|| self.owner(owner)),
            (None, Some(earlier)) => promises.and_then(|_| self.follow_redirect(earlier)),
        });
        if let Some(caller) = caller {
            self.senders.entry(caller.token).or_default().last_sent = self.newest;
        }
        self.attempts.insert(id, Attempt { caller, has_called_back: false, redirects: false });
        if self.attempts.len() > MAX_ATTEMPTS {
            self.attempts.pop_first();
        }
        if self.senders.len() > MAX_ATTEMPTS {
            self.senders.pop_first();
        }
        caller.filter(|_| on_stack.is_none()).map(|caller| caller.token)
    }

    pub fn answered(&mut self, id: Token, status: u16) {
        if let Some(attempt) =
            self.attempts.get_mut(&id).filter(|_| matches!(status, 301..=303 | 307 | 308))
        {
            attempt.redirects = true;
            if let Some(sender) = attempt.caller.and_then(|it| self.senders.get_mut(&it.token)) {
                // Those that a long-lived call follows by itself would pile up.
                sender.redirected.drain(..sender.redirected.len().saturating_sub(1000));
                sender.redirected.push(id);
            }
        }
    }

    fn follow_redirect(&mut self, earlier: Token) -> Option<Maker> {
        let attempt = self.attempts.get_mut(&earlier)?;
        attempt.caller.filter(|_| std::mem::take(&mut attempt.redirects))
    }

    /// A 0 in the lineage stands where the chain last waited for the event loop. A chain that has
    /// waited, and whose call has had a request already, may have gone on to the next in a queue.
    fn caller_in(&mut self, lineage: &[u64]) -> Option<Maker> {
        let made = |(at, &promise): (usize, &u64)| Some((at, self.makers.of(promise)?));
        let (at, maker) = lineage.iter().enumerate().find_map(made)?;
        let has_waited = lineage[..at].contains(&0);
        let mut is_spent = false;
        if let Some(sender) = self.senders.get_mut(&maker.token).filter(|_| has_waited) {
            is_spent = sender.last_sent >= maker.since;
            if let Some(earlier) = sender.redirected.pop() {
                return self.follow_redirect(earlier);
            }
        }
        (!is_spent && lineage[at] > self.alone.1).then_some(maker)
    }
}
