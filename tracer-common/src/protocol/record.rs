//! Reads and writes the records of a batch. A target wrote them, so every length is checked.

use super::{
    batch::{LEVEL_BITS, NOTE_LENGTH_BITS, OPERAND_BITS, TIME_BITS, tag},
    note::{Ends, Note, Token},
};
use crate::vocabulary::{Kind, Protocol};

pub const TIME_MASK: u64 = (1 << TIME_BITS) - 1;

/// Each is described at its [`tag`].
#[derive(Clone, Debug, PartialEq)]
pub enum Record<'a> {
    Enter {
        function: u32,
    },
    Return,
    Throw,
    LeftOpen,
    Counted {
        function: u32,
        level: u8,
        threw: u32,
        count: u64,
        nanos: u64,
    },
    Bind(Token),
    HandOff(Token),
    TakeUp(Token),
    Callback {
        function: u32,
        cause: Token,
        reply: Token,
    },
    Suspend(Token),
    Resume {
        function: u32,
        token: Token,
    },
    /// Its fields are read by [`Words::note`], so that one that is bad costs no other record.
    Note {
        kind: u32,
        fields: Words<'a>,
    },
}

/// What is left of a batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Words<'a>(pub &'a [u8]);

impl<'a> Words<'a> {
    #[inline]
    fn word(&mut self) -> Option<u64> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*word))
    }

    fn token(&mut self) -> Option<Token> {
        self.word().map(Token)
    }

    /// The next record and the low bits of its time, which a count lacks. `None` if it is malformed.
    #[inline]
    pub fn record(&mut self) -> Option<(Record<'a>, Option<u64>)> {
        let head = self.word()?;
        let (operand, low) = ((head >> TIME_BITS) as u32 % (1 << OPERAND_BITS), head & TIME_MASK);
        let function = operand;
        let record = match (head >> (TIME_BITS + OPERAND_BITS)) as u8 {
            tag::ENTER => Record::Enter { function },
            tag::RETURN => Record::Return,
            tag::THROW => Record::Throw,
            tag::LEFT_OPEN => Record::LeftOpen,
            tag::COUNTED => {
                let (level, threw) = (low as u8, (low >> LEVEL_BITS) as u32);
                let (count, nanos) = (self.word()?, self.word()?);
                return Some((Record::Counted { function, level, threw, count, nanos }, None));
            }
            tag::BIND => Record::Bind(self.token()?),
            tag::HAND_OFF => Record::HandOff(self.token()?),
            tag::TAKE_UP => Record::TakeUp(self.token()?),
            tag::CALLBACK => {
                Record::Callback { function, cause: self.token()?, reply: self.token()? }
            }
            tag::SUSPEND => Record::Suspend(self.token()?),
            tag::RESUME => Record::Resume { function, token: self.token()? },
            tag::NOTE => {
                let length = 8 * (operand as usize % (1 << NOTE_LENGTH_BITS));
                let fields = Words(self.0.split_off(..length)?);
                Record::Note { kind: operand >> NOTE_LENGTH_BITS, fields }
            }
            _ => return None,
        };
        Some((record, Some(low)))
    }

    /// These words as the fields of a note.
    pub fn note(mut self, kind: u32) -> Option<Note<'a>> {
        Note::read(kind, &mut self).filter(|_| self.0.is_empty())
    }
}

/// The records of a batch that Rust writes.
#[derive(Default)]
pub struct Writer {
    pub bytes: Vec<u8>,
    pub records: u32,
}

impl Writer {
    fn put(&mut self, tag: u8, operand: u32, time: u64, rest: &[u64]) {
        let head = (u64::from(tag) << OPERAND_BITS | u64::from(operand)) << TIME_BITS;
        [head | time & TIME_MASK].iter().chain(rest).for_each(|word| word.write(&mut self.bytes));
        self.records += 1;
    }

    pub fn record(&mut self, time: u64, record: &Record) {
        match *record {
            Record::Enter { function } => self.put(tag::ENTER, function, time, &[]),
            Record::Return => self.put(tag::RETURN, 0, time, &[]),
            Record::Throw => self.put(tag::THROW, 0, time, &[]),
            Record::LeftOpen => self.put(tag::LEFT_OPEN, 0, time, &[]),
            Record::Counted { function, level, threw, count, nanos } => {
                let low = u64::from(threw) << LEVEL_BITS | u64::from(level);
                self.put(tag::COUNTED, function, low, &[count, nanos]);
            }
            Record::Bind(token) => self.put(tag::BIND, 0, time, &[token.0]),
            Record::HandOff(token) => self.put(tag::HAND_OFF, 0, time, &[token.0]),
            Record::TakeUp(token) => self.put(tag::TAKE_UP, 0, time, &[token.0]),
            Record::Callback { function, cause, reply } => {
                self.put(tag::CALLBACK, function, time, &[cause.0, reply.0])
            }
            Record::Suspend(token) => self.put(tag::SUSPEND, 0, time, &[token.0]),
            Record::Resume { function, token } => self.put(tag::RESUME, function, time, &[token.0]),
            Record::Note { kind, fields } => {
                let length = (fields.0.len() / 8) as u32;
                self.put(tag::NOTE, kind << NOTE_LENGTH_BITS | length, time, &[]);
                self.bytes.extend(fields.0);
            }
        }
    }

    /// Its texts must be within their limits.
    pub fn note(&mut self, time: u64, note: &Note) {
        let mut fields = Vec::new();
        let kind = note.write(&mut fields);
        self.record(time, &Record::Note { kind, fields: Words(&fields) });
    }
}

/// How the other languages take a field.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Number,
    Flag,
    Token,
    Text,
    Ends,
    Numbers,
}

pub(super) trait Field<'a>: Sized {
    const TYPE: Type;
    fn read(words: &mut Words<'a>) -> Option<Self>;
    fn write(&self, bytes: &mut Vec<u8>);
}

/// Fields of one word, each with how to get it from the word and back.
macro_rules! in_one_word {
    ($($type:ty: $as:ident, $from:expr, $into:expr;)*) => {$(
        impl Field<'_> for $type {
            const TYPE: Type = Type::$as;

            fn read(words: &mut Words) -> Option<Self> {
                words.word().and_then($from)
            }

            fn write(&self, bytes: &mut Vec<u8>) {
                let into: fn(Self) -> u64 = $into;
                bytes.extend(into(*self).to_le_bytes());
            }
        }
    )*};
}

in_one_word! {
    u64: Number, Some, |number| number;
    u16: Number, |word| Some(word as u16), u64::from;
    bool: Flag, |word| Some(word != 0), u64::from;
    Token: Token, |word| Some(Token(word)), |token| token.0;
    Kind: Number, |word| Kind::ALL.get(word as usize).copied(), |kind| kind as u64;
    Protocol: Number, |word| Protocol::ALL.get(word as usize).copied(), |it| it as u64;
}

impl<'a> Field<'a> for &'a str {
    const TYPE: Type = Type::Text;

    fn read(words: &mut Words<'a>) -> Option<Self> {
        let end = 2 + usize::from(u16::from_le_bytes(*words.0.first_chunk()?));
        str::from_utf8(&words.0.split_off(..end.next_multiple_of(8))?[2..end]).ok()
    }

    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend((self.len() as u16).to_le_bytes().into_iter().chain(self.bytes()));
        bytes.resize(bytes.len().next_multiple_of(8), 0);
    }
}

impl<'a> Field<'a> for Option<Ends<'a>> {
    const TYPE: Type = Type::Ends;

    fn read(words: &mut Words<'a>) -> Option<Self> {
        let ports @ 1.. = words.word()? else { return Some(None) };
        let client = (Field::read(words)?, (ports >> 16) as u16);
        Some(Some(Ends { client, server: (Field::read(words)?, ports as u16) }))
    }

    fn write(&self, bytes: &mut Vec<u8>) {
        self.map_or(0, |it| u64::from(it.client.1) << 16 | u64::from(it.server.1)).write(bytes);
        self.iter().flat_map(|it| [it.client.0, it.server.0]).for_each(|text| text.write(bytes));
    }
}

impl Field<'_> for Vec<u64> {
    const TYPE: Type = Type::Numbers;

    fn read(words: &mut Words) -> Option<Self> {
        (0..words.word()?).map(|_| words.word()).collect()
    }

    fn write(&self, bytes: &mut Vec<u8>) {
        [self.len() as u64].iter().chain(self).for_each(|word| word.write(bytes));
    }
}
