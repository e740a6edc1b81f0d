//! Takes over what the agent's JavaScript has to record.

use tracer_common::protocol::{
    batch::{NOTE_LENGTH_BITS, OPERAND_BITS, TIME_BITS, tag},
    stubs::Mailbox,
};

use super::Recorder;
use crate::calls::Calls;

impl Recorder {
    /// The agent has left records there, without their times.
    pub(super) fn read_mailbox(&mut self, calls: &mut Calls) {
        let Mailbox { length, words, .. } = self.mailbox();
        let mut words = words.get(..*length as usize).unwrap_or_default();
        while let [head, rest @ ..] = words {
            let operand = (head >> TIME_BITS) as u32 & ((1 << OPERAND_BITS) - 1);
            let length = (operand & ((1 << NOTE_LENGTH_BITS) - 1)) as usize;
            let Some((fields, later)) = rest.split_at_checked(length) else { return };
            match ((head >> (TIME_BITS + OPERAND_BITS)) as u8, fields) {
                (tag::BIND, &[token]) => self.bind(tag::BIND, token as u32, calls),
                // ajaxtrace puts the owner's token in the place of this one.
                (tag::TAKE_UP, _) => self.bind(tag::TAKE_UP, calls.new_token(), calls),
                (tag::RETURN, _) => {
                    self.bindings.pop().into_iter().for_each(|_| _ = calls.leave(tag::RETURN, None))
                }
                (tag::HAND_OFF, _) => calls.name_innermost(),
                _ => {
                    calls.unmute();
                    let now = calls.clock.exactly_now();
                    calls.note(operand >> NOTE_LENGTH_BITS, now, fields);
                }
            }
            words = later;
        }
    }

    fn bind(&mut self, tag: u8, token: u32, calls: &mut Calls) {
        self.bindings.push(self.frames.0.len());
        calls.enter_timed(tag, 0, token);
    }
}
