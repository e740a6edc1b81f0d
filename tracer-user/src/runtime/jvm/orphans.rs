//! Keeps calls together whose caller's entry was lost, or each would be a flow of its own.
//!
//! Only a root is ever traced with no caller. So other calls on an empty stack lie beneath a lost
//! one, and beneath the same until an exit with no entry. They get a partial call in its place.

use rustc_hash::FxHashMap;
use tracer_core::event::{Action, End, Event, FunctionId, Token};

pub const STAND_IN: &str = "(lost caller)";
/// The calls of further tracks stay apart.
const MAX_TRACKS: usize = 10_000;

#[derive(Default)]
struct Stack {
    /// Without the stand-in.
    depth: usize,
    has_stand_in: bool,
}

#[derive(Default)]
pub struct Orphans {
    /// Of the tracks that have had a gap.
    stacks: FxHashMap<u32, Stack>,
}

impl Orphans {
    pub fn gap(&mut self, track: u32) {
        if self.stacks.len() < MAX_TRACKS || self.stacks.contains_key(&track) {
            self.stacks.insert(track, Stack::default());
        }
    }

    pub fn adopt(
        &mut self,
        track: u32,
        events: Vec<Event>,
        is_root: impl Fn(FunctionId) -> bool,
        mut stand_in: impl FnMut() -> FunctionId,
    ) -> Vec<Event> {
        let Some(stack) = self.stacks.get_mut(&track) else { return events };
        let mut all = Vec::with_capacity(events.len() + 2);
        for event in events {
            let (step, needs_caller) = match event.action {
                Action::Enter(function) => (1, stack.depth == 0 && !is_root(function)),
                Action::Bind(_) | Action::TakeUp(_) | Action::StepAway => (1, false),
                Action::Exit(_) => (-1, false),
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
    use tracer_core::time::Time;

    use super::*;

    /// `R` enters a root, `(` another function, and `)` is an exit. The stand-in is `[` to `]`.
    fn adopt(orphans: &mut Orphans, calls: &str) -> String {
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
        let all = orphans.adopt(7, events, |it| it.0 == 'R' as u32, FunctionId::default);
        all.into_iter().map(spell).collect()
    }

    #[test]
    fn only_calls_that_certainly_had_one_caller_share_a_stand_in() {
        let mut orphans = Orphans::default();
        assert_eq!(adopt(&mut orphans, "R())"), "R())");
        orphans.gap(7);
        assert_eq!(adopt(&mut orphans, "(())()"), "[(())()");
        assert_eq!(adopt(&mut orphans, "())()R())"), "()])[()]R())");
        assert_eq!(adopt(&mut orphans, "("), "[(");
        orphans.gap(7);
        assert_eq!(adopt(&mut orphans, ")()"), ")[()");
    }
}
