//! Rust's reader and writer against `golden.txt`, which the agents' own tests reproduce too.

use tracer_common::{
    protocol::{
        batch::{MAX_WORDS, NOTE_LENGTH_BITS, OPERAND_BITS, TIME_BITS, tag},
        note::{self, Ends, Note, Token},
        record::{Record, TIME_MASK, Type, Words, Writer},
    },
    vocabulary::{Kind, Protocol},
};

const TIME: u64 = 0x7712_3456_789a;
const TRACK: u64 = 3;

struct Line {
    name: &'static str,
    fields: Vec<(&'static str, &'static str)>,
    words: Vec<u64>,
}

fn lines() -> impl Iterator<Item = Line> {
    let lines = include_str!("golden.txt").lines();
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
        let (record, words) = line.split_once(" -> ").unwrap();
        let mut parts = record.split(' ');
        Line {
            name: parts.next().unwrap(),
            fields: parts.map(|field| field.split_once('=').unwrap()).collect(),
            words: words.split(' ').map(|word| u64::from_str_radix(word, 16).unwrap()).collect(),
        }
    })
}

fn token(value: &str) -> Token {
    let number: u64 = value.strip_prefix('#').unwrap().parse().unwrap();
    Token(if number == 0 { 0 } else { TRACK << 32 | number })
}

fn ends(value: &str) -> Option<Ends<'_>> {
    let (client, server) = value.split_once('>')?;
    let [client, server] = [client, server].map(|end| {
        let (address, port) = end.rsplit_once(':').unwrap();
        (address, port.parse().unwrap())
    });
    Some(Ends { client, server })
}

fn limit(name: &str) -> usize {
    note::CONSTANTS.iter().find(|it| it.0 == name).expect("a text or a list has a limit").1 as usize
}

impl Line {
    /// The record of a line that is no note's.
    fn record(&self) -> Record<'static> {
        let field = |name| self.fields.iter().find(|it| it.0 == name).unwrap().1;
        let number = |name| field(name).parse::<u64>().unwrap();
        let (function, token) = (|| number("function") as u32, |name| token(field(name)));
        match self.name {
            "Enter" => Record::Enter { function: function() },
            "Return" => Record::Return,
            "Throw" => Record::Throw,
            "LeftOpen" => Record::LeftOpen,
            "Counted" => Record::Counted {
                function: function(),
                level: number("level") as u8,
                threw: number("threw") as u32,
                count: number("count"),
                nanos: number("nanos"),
            },
            "Bind" => Record::Bind(token("token")),
            "HandOff" => Record::HandOff(token("token")),
            "TakeUp" => Record::TakeUp(token("token")),
            "Callback" => Record::Callback {
                function: function(),
                cause: token("cause"),
                reply: token("reply"),
            },
            "Suspend" => Record::Suspend(token("token")),
            "Resume" => Record::Resume { function: function(), token: token("token") },
            name => panic!("{name} is no record"),
        }
    }

    /// The note of a line as `Debug` prints it, so that a new kind of note needs no code here.
    fn note(&self) -> String {
        let layout = Note::LAYOUTS.iter().find(|it| it.name == self.name).unwrap();
        assert_eq!(self.fields.len(), layout.fields.len(), "{}", self.name);
        let fields =
            self.fields.iter().zip(layout.fields).map(|(&(name, value), &(_, of, most))| {
                let index = || value.parse::<usize>().unwrap();
                let value = match (of, name) {
                    (Type::Number, "protocol") => format!("{:?}", Protocol::ALL[index()]),
                    (Type::Number, "kind") => format!("{:?}", Kind::ALL[index()]),
                    (Type::Number | Type::Flag, _) => value.to_owned(),
                    (Type::Token, _) => format!("{:?}", token(value)),
                    (Type::Ends, _) => format!("{:?}", ends(value)),
                    (Type::Numbers, _) => value.replace(',', ", "),
                    (Type::Text, _) => {
                        let units = value.trim_matches('"').encode_utf16().take(limit(most));
                        format!("{:?}", String::from_utf16(&units.collect::<Vec<_>>()).unwrap())
                    }
                };
                format!("{name}: {value}")
            });
        format!("{} {{ {} }}", self.name, fields.collect::<Vec<_>>().join(", "))
    }
}

#[test]
fn every_line_is_read_as_its_record_and_written_as_its_words() {
    for line in lines() {
        let bytes: Vec<u8> = line.words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let (mut rest, mut writer) = (Words(&bytes), Writer::default());
        let (record, time) = rest.record().expect(line.name);
        assert_eq!(time, (line.name != "Counted").then_some(TIME & TIME_MASK), "{}", line.name);
        assert!(rest.0.is_empty(), "{}", line.name);
        if let Record::Note { kind, fields } = record {
            let note = fields.note(kind).expect(line.name);
            assert_eq!(format!("{note:?}"), line.note());
            writer.note(TIME, &note);
        } else {
            assert_eq!(record, line.record());
            writer.record(TIME, &record);
        }
        assert_eq!((&writer.bytes, writer.records), (&bytes, 1), "{}", line.name);
    }
}

#[test]
fn every_tag_and_every_note_has_a_line() {
    for &(name, tag) in tag::CONSTANTS {
        let has_it = |line: Line| line.words[0] >> (TIME_BITS + OPERAND_BITS) == tag;
        assert!(lines().any(has_it), "golden.txt has no line for the tag {name}");
    }
    for note::Layout { name, .. } in Note::LAYOUTS {
        assert!(lines().any(|line| line.name == *name), "golden.txt has no line for {name}");
    }
}

#[test]
fn the_longest_note_of_each_kind_fits_a_batch() {
    // A UTF-16 unit takes at most three bytes.
    let text = |units: usize| {
        assert!(3 * units <= u16::MAX.into());
        (2 + 3 * units).div_ceil(8)
    };
    assert!(Note::LAYOUTS.len() <= 1 << (OPERAND_BITS - NOTE_LENGTH_BITS));
    for layout in Note::LAYOUTS {
        let fields = layout.fields.iter().map(|&(_, of, most)| match of {
            Type::Number | Type::Flag | Type::Token => 1,
            Type::Text => text(limit(most)),
            Type::Ends => 1 + 2 * text(note::MAX_ADDRESS),
            Type::Numbers => 1 + limit(most),
        });
        let words: usize = fields.sum();
        assert!(words < MAX_WORDS.min(1 << NOTE_LENGTH_BITS), "{}: {words} words", layout.name);
    }
}
