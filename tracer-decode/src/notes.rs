//! Turns the notes that every agent may write into events.

use serde_json::Value;
use tracer_common::protocol::note::{self, Ends, Note};
use tracer_core::model::{
    context::{Context, TraceParent},
    event::{
        Action, Connected, End, Event, FunctionId, Holder, Queued, Raised, Sent, Served, Socket,
        Spent, Token, Trigger, Valued,
    },
    function::{Function, Kind, Wait},
    time::{Nanos, Time},
    url::{self, MaskedTarget},
};

use crate::Emitter;

pub(crate) fn optional(token: note::Token) -> Option<Token> {
    (token.0 != 0).then_some(Token(token.0))
}

/// It is the agent's own id still.
fn numbered(id: u64) -> Option<FunctionId> {
    (id != 0).then_some(FunctionId(id as u32))
}

pub(crate) fn socket(ends: Option<Ends>) -> Option<Socket> {
    let Ends { client, server } = ends.filter(|it| it.client.1 != 0 && it.server.1 != 0)?;
    Socket::parse(client, server)
}

/// Whether it tells of an attempt, whose steps may each happen on another thread.
pub(crate) fn is_step(note: &Note) -> bool {
    use Note::*;
    matches!(
        note,
        Sent { .. } | Connected { .. } | Stream { .. } | Answered { .. } | Completed { .. }
    )
}

fn context(token: Token, is_secure: bool, traceparent: &str, state: &str) -> Option<Action> {
    let context = Context::new(is_secure, traceparent, state);
    (context != Context::default()).then(|| Action::Context(Box::new((token, context))))
}

/// Appends a note's events. Returns false, and does nothing, for a note of one runtime's own.
pub fn decode(note: &Note, time: Time, events: &mut Vec<Event>, out: &mut Emitter) -> bool {
    let mut time = time;
    let (action, more) = match *note {
        Note::Sent { token, cause, protocol, blocks, ago, method, origin, target } => {
            time = time - Nanos(ago);
            let (token, cause) = (Token(token.0), optional(cause));
            let target = MaskedTarget::new(protocol, origin, target);
            let (method, origin) = (method.into(), origin.into());
            let sent = Sent { token, cause, method, target, origin, protocol };
            (Action::Sent(sent.into()), blocks.then_some(Action::Blocks(token)))
        }
        Note::Connected { token, is_unsent, socket: ends, traceparent: header, tracestate } => {
            let (token, traceparent) = (Token(token.0), TraceParent::parse(header));
            let connected = Connected { token, socket: socket(ends), traceparent, is_unsent };
            (Action::Connected(connected.into()), context(token, false, header, tracestate))
        }
        Note::Answered { token, status } => {
            (Action::Answered { token: Token(token.0), status }, None)
        }
        Note::Completed { token, has_failed, ago } => {
            time = time - Nanos(ago);
            let end = if has_failed { End::Throw } else { End::Return };
            (Action::Completed { token: Token(token.0), end }, None)
        }
        Note::Served {
            token,
            protocol,
            is_multiplexed,
            is_secure,
            socket: ends,
            method,
            target,
            traceparent,
            tracestate,
        } => {
            let served = Served {
                token: Token(token.0),
                method: method.into(),
                target: MaskedTarget::new(protocol, "", target),
                socket: socket(ends),
                traceparent: TraceParent::parse(traceparent),
                multiplexed: is_multiplexed,
                protocol,
            };
            let context = context(served.token, is_secure, traceparent, tracestate);
            (Action::Served(served.into()), context)
        }
        Note::Finished { token, status } => {
            (Action::Finished { token: Token(token.0), status }, None)
        }
        Note::Stream { token, number } => {
            (Action::Stream { token: Token(token.0), number: number as u32 }, None)
        }
        Note::Blocks { token } => (Action::Blocks(Token(token.0)), None),
        Note::Triggered { token, name } => {
            (Action::Triggered(Trigger { name: name.into(), token: Token(token.0) }.into()), None)
        }
        Note::Span { kind, ago, duration, name } => {
            (out.span(kind, name, Nanos(ago), Nanos(duration)), None)
        }
        Note::Handled { token, name, element } => {
            let trigger = Trigger { name: name.into(), token: Token(token.0) };
            let element = (!element.is_empty()).then(|| Action::Element(Box::new(element.into())));
            (Action::Triggered(trigger.into()), element)
        }
        Note::Spent { kind, cause, reply, ago, duration, busy, name } => {
            // A page's wait has the name itself, and a task's says which queue it was in.
            let function = match kind == Kind::Wait && name != Wait::Queue.name() {
                true => out.known(Function::wait(Wait::Queue, name)),
                false => out.named(kind, name),
            };
            let spent = Spent {
                function,
                cause: optional(cause),
                reply: optional(reply),
                ago: Nanos(ago),
                duration: Nanos(duration),
                busy: Nanos(busy),
            };
            (Action::Spent(spent.into()), None)
        }
        Note::Expected { token, within } => {
            let millis = (within / 1_000_000).try_into().unwrap_or(u16::MAX);
            (Action::Expected { token: Token(token.0), millis }, None)
        }
        Note::Routed { token, route } => {
            (Action::Routed((Token(token.0), route.into()).into()), None)
        }
        Note::Queued { token, duration, name } => {
            let function = out.known(Function::wait(Wait::Queue, name));
            let queued = Queued { token: Token(token.0), function, duration: Nanos(duration) };
            (Action::Queued(queued.into()), None)
        }
        Note::Raised { token, site, name, message } => {
            let message = (!message.is_empty()).then(|| url::within(message).into_owned());
            let (request, site) = (optional(token), numbered(site));
            (Action::Raised(Raised { request, name: name.into(), site, message }.into()), None)
        }
        Note::Held { method, thread } => {
            let holder = Holder { thread: thread.into(), function: numbered(method) };
            (Action::Held(holder.into()), None)
        }
        Note::Valued { token, is_text, value } => {
            let json =
                if is_text { Value::from(url::within(value)).to_string() } else { value.into() };
            (Action::Valued(Valued { call: optional(token), json }.into()), None)
        }
        Note::Mounted { is_mounted: true } => (Action::SwitchedIn(Nanos::ZERO), None),
        Note::Mounted { is_mounted: false } => (Action::SwitchedOut, None),
        Note::Abandoned { token } => {
            (Action::Abandon { token: Token(token.0), end: End::Open }, None)
        }
        _ => return false,
    };
    events.extend([action].into_iter().chain(more).map(|action| Event { time, action }));
    true
}
