//! Joins what a page in Firefox says of a request with what the parent process says of its channel.
//!
//! The page knows the caller and when it had the reply. The parent knows each attempt, its socket
//! and its status. A page's note normally comes first; the steps of a channel that nobody has
//! claimed are kept for a while.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use rustc_hash::FxHashMap;
use tracer_common::protocol::{batch::NO_TRACK, note::Note};
use tracer_core::model::{
    Protocol, SkipCode,
    context::TraceParent,
    event::{Action, Connected, End, Event, Sent, Socket, ThreadId, Token, Trigger},
    time::{Nanos, Time},
    url::MaskedTarget,
};

use crate::{
    Emitter,
    batch::token,
    notes::{optional, socket},
};

/// Of unclaimed channels, of steps on each, and of the aliases of tokens.
const MAX_REMEMBERED: usize = 10_000;
const MAX_STEPS: usize = 64;
/// Firefox gives the time of a reply in whole microseconds, from two readings of its clocks.
const ROUNDING: Nanos = Nanos(2_000);

/// Firefox's id for a request, which is the same in all its processes.
type ChannelId = u64;

#[derive(Clone, Default, PartialEq)]
struct Address {
    method: String,
    origin: String,
    target: String,
}

/// What the parent process says of a channel.
enum Step {
    Sending {
        id: ChannelId,
        is_document: bool,
        traceparent: Option<TraceParent>,
        address: Address,
    },
    /// With when the reply's first byte was read.
    Answered {
        status: u16,
        socket: Option<Socket>,
        read: Time,
    },
    Cached {
        status: u16,
    },
    Stopped {
        id: ChannelId,
        has_failed: bool,
        socket: Option<Socket>,
    },
}

struct Request {
    /// Of the latest attempt.
    current: Token,
    cause: Option<Token>,
    address: Address,
    opened: Time,
    channel: Option<ChannelId>,
    /// A page that navigates hears no more of the request, and does not know its method. A preflight
    /// counts as one.
    is_document: bool,
    /// What set a document's request off, until that is sent.
    trigger: Vec<Event>,
    attempt: Option<Attempt>,
}

struct Attempt {
    id: ChannelId,
    began: Time,
    traceparent: Option<TraceParent>,
    is_answered: bool,
}

/// A map that forgets its oldest entries.
struct Recent<K, V>(FxHashMap<K, V>, VecDeque<K>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(FxHashMap::default(), VecDeque::new())
    }
}

impl<K: Copy + Eq + std::hash::Hash, V> Recent<K, V> {
    fn insert(&mut self, key: K, value: V) {
        if self.0.insert(key, value).is_none() {
            self.1.push_back(key);
        }
        if self.1.len() > MAX_REMEMBERED
            && let Some(oldest) = self.1.pop_front()
        {
            self.0.remove(&oldest);
        }
    }
}

#[derive(Default)]
pub struct Requests {
    /// By the token that the page knows.
    open: BTreeMap<Token, Request>,
    claimed: FxHashMap<ChannelId, Token>,
    unclaimed: Recent<ChannelId, Vec<(Time, Step)>>,
    /// The attempt that each channel of a document was.
    documents: Recent<ChannelId, Token>,
    /// The latest attempt, for a token that stands for a whole request.
    aliases: Recent<Token, Token>,
    last_token: u32,
    runs: Vec<Vec<Event>>,
}

fn sent(token: Token, cause: Option<Token>, address: &Address) -> Action {
    let Address { method, origin, target } = address.clone();
    Action::Sent(Box::new(Sent {
        token,
        cause,
        method,
        origin,
        target: MaskedTarget::new(Protocol::Http, "", &target),
        protocol: Protocol::Http,
    }))
}

fn connected(token: Token, attempt: &Attempt, socket: Option<Socket>) -> Event {
    let connected = Connected { token, socket, traceparent: attempt.traceparent, is_unsent: true };
    Event { time: attempt.began, action: Action::Connected(Box::new(connected)) }
}

impl Requests {
    pub fn has_events(&self) -> bool {
        !self.runs.is_empty()
    }

    /// Gives out the events that belong to no page's stack, in runs that are each in order.
    pub fn emit(&mut self, pid: u32, out: &mut Emitter) {
        self.runs.drain(..).for_each(|events| out.run(ThreadId(NO_TRACK), pid, events));
    }

    /// Adds to the `run` of the note's thread. Returns what must follow [`Self::emit`] there.
    pub fn note(
        &mut self,
        note: Note,
        time: Time,
        run: &mut Vec<Event>,
        out: &mut Emitter,
    ) -> Option<Action> {
        let address = |method: &str, origin: &str, target: &str| Address {
            method: method.into(),
            origin: origin.into(),
            target: target.into(),
        };
        let (channel, step) = match note {
            Note::PageRequest {
                token,
                cause,
                channel,
                is_document,
                blocks,
                method,
                origin,
                target,
            } => {
                let request = Request {
                    current: Token(token.0),
                    cause: optional(cause).map(|cause| self.latest(cause)),
                    address: address(method, origin, target),
                    opened: time,
                    channel: (channel != 0).then_some(channel),
                    is_document,
                    trigger: Vec::new(),
                    attempt: None,
                };
                self.opened(request, blocks, run);
                return None;
            }
            Note::PageReply { token, status, has_failed } => {
                return self.completed(Token(token.0), time, status, has_failed, out);
            }
            Note::PageLoading { token, channel } => {
                self.aliases.insert(Token(token.0), *self.documents.0.get(&channel)?);
                return None;
            }
            Note::ChannelSending {
                channel,
                id,
                is_document,
                traceparent,
                method,
                origin,
                target,
            } => {
                let (traceparent, address) =
                    (TraceParent::parse(traceparent), address(method, origin, target));
                (channel, Step::Sending { id, is_document, traceparent, address })
            }
            Note::ChannelAnswered { channel, status, unix_micros, socket: ends } => {
                // The end of a window must err late.
                let since = Nanos(unix_micros).times(1000) + ROUNDING + Nanos(out.now.monotonic);
                let read = out.time((since - Nanos(out.now.unix)).0);
                (channel, Step::Answered { status, socket: socket(ends), read })
            }
            Note::ChannelPreflight { channel, of } => {
                let cause = self.open.get(self.claimed.get(&of)?)?.current;
                self.open_unclaimed(channel, time, Some(cause));
                return None;
            }
            Note::ChannelCached { channel, status } => (channel, Step::Cached { status }),
            Note::ChannelStopped {
                channel,
                id,
                has_failed,
                is_redirected: false,
                socket: ends,
            } => (channel, Step::Stopped { id, has_failed, socket: socket(ends) }),
            _ => return None,
        };
        self.step(channel, time, step);
        None
    }

    fn latest(&self, token: Token) -> Token {
        self.aliases.0.get(&token).copied().unwrap_or(token)
    }

    fn new_token(&mut self) -> Token {
        self.last_token = self.last_token.wrapping_add(1);
        token(NO_TRACK, self.last_token)
    }

    /// Puts a callback beneath the last of a series of redirects.
    pub fn resolve(&self, mut event: Event) -> Event {
        let latest = |token: &mut Token| *token = self.latest(*token);
        match &mut event.action {
            Action::Callback(it) => it.reply.iter_mut().chain([&mut it.cause]).for_each(latest),
            Action::Spent(it) => it.reply.iter_mut().chain(&mut it.cause).for_each(latest),
            Action::Triggered(trigger) => latest(&mut trigger.token),
            Action::Expected { token, .. } => latest(token),
            _ => {}
        }
        event
    }

    fn opened(&mut self, mut request: Request, blocks: bool, run: &mut Vec<Event>) {
        let Request { current: own, opened: time, channel, .. } = request;
        if request.is_document {
            let element = run.pop_if(|last| matches!(last.action, Action::Element(_)));
            let trigger = run.pop_if(|last| matches!(last.action, Action::Triggered(_)));
            request.trigger = trigger.into_iter().chain(element).collect();
        } else {
            run.push(Event { time, action: sent(own, request.cause, &request.address) });
            run.extend(blocks.then_some(Event { time, action: Action::Blocks(own) }));
        }
        // The parent process may have reported a document before a new content process could.
        if channel.is_some_and(|channel| self.documents.0.contains_key(&channel)) {
            return;
        }
        self.open.insert(own, request);
        self.claimed.extend(channel.map(|channel| (channel, own)));
    }

    fn step(&mut self, channel: ChannelId, time: Time, step: Step) {
        if let Some(&own) = self.claimed.get(&channel) {
            self.catch_up(own, channel);
            return self.apply(own, time, step);
        }
        match step {
            // The user typed an address, or the browser restored a tab.
            Step::Sending { is_document: true, .. } => {
                let own = self.open_unclaimed(channel, time, None);
                self.apply(own, time, step);
            }
            _ => match self.unclaimed.0.get_mut(&channel) {
                Some(steps) if steps.len() < MAX_STEPS => steps.push((time, step)),
                None if matches!(step, Step::Sending { .. }) => {
                    self.unclaimed.insert(channel, vec![(time, step)]);
                }
                _ => {}
            },
        }
    }

    /// For a request that no page has made. With no cause, it is a navigation.
    fn open_unclaimed(&mut self, channel: ChannelId, time: Time, cause: Option<Token>) -> Token {
        let own = self.new_token();
        let trigger = Action::Triggered(Trigger { name: "navigation".into(), token: own }.into());
        let request = Request {
            current: own,
            cause,
            address: Address::default(),
            opened: time,
            channel: Some(channel),
            is_document: true,
            trigger: Vec::from_iter(cause.is_none().then_some(Event { time, action: trigger })),
            attempt: None,
        };
        self.open.insert(own, request);
        self.claimed.insert(channel, own);
        own
    }

    fn catch_up(&mut self, own: Token, channel: ChannelId) {
        for (time, step) in self.unclaimed.0.remove(&channel).unwrap_or_default() {
            self.apply(own, time, step);
        }
    }

    fn apply(&mut self, own: Token, time: Time, step: Step) {
        if let Step::Sending { id, traceparent, address, .. } = step {
            let attempt = Attempt { id, began: time, traceparent, is_answered: false };
            return self.begin_attempt(own, attempt, &address);
        }
        let Some(request) = self.open.get_mut(&own) else { return };
        let (token, Some(attempt)) = (request.current, &mut request.attempt) else { return };
        let mut emit = |event| self.runs.push(vec![event]);
        match step {
            Step::Answered { status, socket, read } if !attempt.is_answered => {
                attempt.is_answered = true;
                // If the system's clock has been set since, the note's own time will do.
                let read = Some(read).filter(|it| (attempt.began..time).contains(it));
                emit(connected(token, attempt, socket));
                emit(Event {
                    time: read.unwrap_or(time),
                    action: Action::Answered { token, status },
                });
            }
            Step::Cached { status } if !attempt.is_answered => {
                attempt.is_answered = true;
                emit(Event { time, action: Action::Cached { token, status } });
            }
            Step::Stopped { id, has_failed, socket } if id == attempt.id => {
                if !attempt.is_answered {
                    emit(connected(token, attempt, socket));
                }
                if request.is_document {
                    let end = if has_failed { End::Throw } else { End::Return };
                    emit(Event { time, action: Action::Completed { token, end } });
                    self.forget(own);
                }
            }
            _ => {}
        }
    }

    fn begin_attempt(&mut self, own: Token, attempt: Attempt, address: &Address) {
        let next = self.new_token();
        let Some(request) = self.open.get_mut(&own) else { return };
        let time = attempt.began;
        match &request.attempt {
            None if request.is_document => {
                let sent =
                    Event { time: request.opened, action: sent(own, request.cause, address) };
                self.runs.push(request.trigger.drain(..).chain([sent]).collect());
            }
            None => {}
            // Firefox replaces a channel for reasons of its own too, before it has sent anything.
            Some(last) if !last.is_answered && *address == request.address => {}
            Some(_) => {
                let last = std::mem::replace(&mut request.current, next);
                let completed = Action::Completed { token: last, end: End::Return };
                let actions = [sent(next, request.cause.or(Some(last)), address), completed];
                self.runs.push(actions.map(|action| Event { time, action }).into());
                self.aliases.insert(own, next);
            }
        }
        if request.is_document {
            self.documents.insert(attempt.id, request.current);
        }
        if attempt.traceparent.is_some() {
            self.runs.push(vec![connected(request.current, &attempt, None)]);
        }
        (request.attempt, request.address) = (Some(attempt), address.clone());
    }

    /// The only channel that could have been a request's, where the page could not name one.
    fn sole_channel(&self, request: &Request, ended: Time, out: &mut Emitter) -> Option<ChannelId> {
        let fits = |steps: &[(Time, Step)]| {
            matches!(steps.first(), Some((time, Step::Sending { address, .. }))
                if (request.opened..=ended).contains(time) && *address == request.address)
        };
        let mut candidates = self.unclaimed.0.iter().filter(|(_, steps)| fits(steps));
        let (&channel, _) = candidates.next()?;
        if candidates.next().is_some() {
            let reason = "identical ones at the same time cannot be told apart";
            out.skip(
                SkipCode::Ambiguous,
                "the links of some requests from workers, or with keepalive",
                reason,
            );
            return None;
        }
        Some(channel)
    }

    fn completed(
        &mut self,
        own: Token,
        time: Time,
        status: u16,
        has_failed: bool,
        out: &mut Emitter,
    ) -> Option<Action> {
        let request = self.open.get(&own)?;
        if let Some(channel) = request.channel.or_else(|| self.sole_channel(request, time, out)) {
            self.catch_up(own, channel);
        }
        let Request { current: token, attempt, .. } = self.forget(own)?;
        if status != 0 && attempt.is_none_or(|attempt| !attempt.is_answered) {
            self.runs.push(vec![Event { time, action: Action::Answered { token, status } }]);
        }
        Some(Action::Completed { token, end: if has_failed { End::Throw } else { End::Return } })
    }

    fn forget(&mut self, own: Token) -> Option<Request> {
        let request = self.open.remove(&own)?;
        request.channel.and_then(|channel| self.claimed.remove(&channel));
        Some(request)
    }

    /// Gives up on these requests. Unless records were lost, the parent will end documents'.
    pub fn abandon(&mut self, time: Time, tokens: Range<Token>, end: End) {
        let chosen = self.open.range(tokens).filter(|(_, request)| {
            end == End::Lost || !request.is_document || request.attempt.is_none()
        });
        for own in chosen.map(|(&own, _)| own).collect::<Vec<_>>() {
            let abandoned = self.forget(own).map(|it| Action::Abandon { token: it.current, end });
            self.runs.extend(abandoned.map(|action| vec![Event { time, action }]));
        }
    }
}
