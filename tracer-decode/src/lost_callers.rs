//! Keeps calls together whose caller's entry was lost, or each would be a flow of its own.
//!
//! Only a root, or a call with a trigger, has no caller. So other calls on an empty stack lie beneath a lost
//! one, and beneath the same until an exit with no entry. They get a partial call in its place.

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_core::model::{
    event::{Action, End, Event, FunctionId, Token},
    function::{Function, Kind},
};

use crate::Emitter;

const STAND_IN: &str = "(lost caller)";
/// The calls of further tracks stay apart.
const MAX_TRACKS: usize = 10_000;

#[derive(Default)]
struct Stack {
    /// Without the stand-in.
    depth: usize,
    has_stand_in: bool,
    /// The call that comes next is a flow of its own.
    is_triggered: bool,
}

#[derive(Default)]
pub struct LostCallers {
    /// Of the tracks that have had a gap.
    stacks: FxHashMap<u32, Stack>,
    stand_in: Option<FunctionId>,
}

impl LostCallers {
    pub fn adopt(
        &mut self,
        track: u32,
        follows_gap: bool,
        events: Vec<Event>,
        roots: &FxHashSet<FunctionId>,
        out: &mut Emitter,
    ) -> Vec<Event> {
        if follows_gap && (self.stacks.len() < MAX_TRACKS || self.stacks.contains_key(&track)) {
            self.stacks.insert(track, Stack::default());
        }
        let mut stand_in = || {
            *self.stand_in.get_or_insert_with(|| out.define(Function::named(Kind::Java, STAND_IN)))
        };
        let Some(stack) = self.stacks.get_mut(&track) else { return events };
        let mut all = Vec::with_capacity(events.len() + 2);
        for event in events {
            let (step, needs_caller) = match event.action {
                Action::Triggered(_) => {
                    stack.is_triggered = true;
                    (0, false)
                }
                Action::Enter(function) => {
                    let is_root =
                        std::mem::take(&mut stack.is_triggered) || roots.contains(&function);
                    (1, stack.depth == 0 && !is_root)
                }
                Action::Bind(_)
                | Action::TakeUp(_)
                | Action::StepAway
                | Action::Resume { .. }
                | Action::Callback(_) => (1, false),
                Action::Exit(_) | Action::Suspend(_) => (-1, false),
                // A muted call, a hand-off or a request: of the lost caller, or of the container.
                _ => (0, stack.has_stand_in),
            };
            if stack.depth == 0 && needs_caller != stack.has_stand_in {
                stack.has_stand_in = needs_caller;
                let action = match needs_caller {
                    true => Action::Resume { function: stand_in(), token: Token(0) },
                    false => Action::Exit(End::Lost),
                };
                all.push(Event { time: event.time, action });
            }
            stack.depth = stack.depth.saturating_add_signed(step);
            all.push(event);
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use tracer_core::model::time::Time;

    use super::*;

    /// `R` enters a root, `(` another function, and `)` is an exit. `!` is a gap. The stand-in is `[` to `]`.
    fn adopt(callers: &mut LostCallers, calls: &str) -> String {
        let (follows_gap, calls) = (calls.starts_with('!'), calls.trim_start_matches('!'));
        let action = |letter| match letter {
            ')' => Action::Exit(End::Return),
            _ => Action::Enter(FunctionId(letter as u32)),
        };
        let events = calls.chars().map(|it| Event { time: Time(0), action: action(it) }).collect();
        let spell = |event: Event| match event.action {
            Action::Enter(function) => char::from(function.0 as u8),
            Action::Resume { .. } => '[',
            Action::Exit(End::Lost) => ']',
            _ => ')',
        };
        let roots = FxHashSet::from_iter([FunctionId('R' as u32)]);
        let all =
            callers.adopt(7, follows_gap, events, &roots, &mut Emitter::new(Default::default(), 0));
        all.into_iter().map(spell).collect()
    }

    #[test]
    fn only_calls_that_certainly_had_one_caller_share_a_stand_in() {
        let mut callers = LostCallers::default();
        assert_eq!(adopt(&mut callers, "R())"), "R())");
        assert_eq!(adopt(&mut callers, "!(())()"), "[(())()");
        assert_eq!(adopt(&mut callers, "())()R())"), "()])[()]R())");
        assert_eq!(adopt(&mut callers, "("), "[(");
        assert_eq!(adopt(&mut callers, "!)()"), ")[()");
    }
}
