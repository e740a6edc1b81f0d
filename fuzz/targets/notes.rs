//! A session of well-formed batches, notes and control messages, in any order and with any values,
//! goes through its decoder, the call trees and the views.
#![no_main]

use fuzz::analysis;
use libfuzzer_sys::arbitrary::{Result, Unstructured};
use tracer_common::{
    protocol::{
        batch::{Header, TRACKS_PER_PROCESS},
        control::{Message, Named, ObjectChange, ObjectSite},
        note::{Note, Token},
        record::{Record, Type, Words, Writer},
    },
    ring::kind,
    vocabulary::Kind,
};
use tracer_decode::replay::Input;

const TEXTS: [&str; 8] = [
    "GET",
    "http://host:80",
    "/a/1?b=c",
    "127.0.0.1",
    "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
    "select 'a' from b",
    r#"{"version":3,"sources":["a.ts"],"names":["f"],"mappings":"AAAAA"}"#,
    "",
];

/// Mostly small, so that tokens and ids meet again.
fn number(data: &mut Unstructured) -> Result<u64> {
    Ok(match data.arbitrary::<u8>()? {
        small @ ..224 => u64::from(small % 4),
        224..240 => u64::MAX,
        _ => data.arbitrary()?,
    })
}

fn text(data: &mut Unstructured) -> Result<String> {
    match TEXTS.get(data.choose_index(TEXTS.len() + 1)?) {
        Some(&text) => Ok(text.into()),
        None => data.arbitrary(),
    }
}

fn field(kind: Type, data: &mut Unstructured, bytes: &mut Vec<u8>) -> Result<()> {
    if kind == Type::Text {
        let text = text(data)?;
        bytes.extend((text.len() as u16).to_le_bytes().into_iter().chain(text.bytes()));
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        return Ok(());
    }
    let word = number(data)?;
    // Both ports, where a socket has any.
    bytes.extend(word.wrapping_mul(if kind == Type::Ends { 0x1_0001 } else { 1 }).to_le_bytes());
    match kind {
        Type::Ends if word != 0 => (0..2).try_for_each(|_| field(Type::Text, data, bytes)),
        Type::Numbers => (0..word.min(4)).try_for_each(|_| field(Type::Number, data, bytes)),
        _ => Ok(()),
    }
}

fn record(data: &mut Unstructured, time: u64, writer: &mut Writer) -> Result<()> {
    let (function, token) = (u32::from(data.arbitrary::<u8>()? % 4), Token(number(data)?));
    let mut fields = Vec::new();
    let record = match data.choose_index(11 + Note::LAYOUTS.len())? {
        0 => Record::Enter { function },
        1 => Record::Return,
        2 => Record::Throw,
        3 => Record::LeftOpen,
        4 => {
            let (level, count, nanos) = (number(data)? as u8, number(data)?, number(data)?);
            Record::Counted { function, level, threw: token.0 as u32, count, nanos }
        }
        5 => Record::Bind(token),
        6 => Record::HandOff(token),
        7 => Record::TakeUp(token),
        8 => Record::Callback { function, cause: token, reply: Token(number(data)?) },
        9 => Record::Suspend(token),
        10 => Record::Resume { function, token },
        other => {
            let layout = &Note::LAYOUTS[other - 11];
            layout.fields.iter().try_for_each(|it| field(it.1, data, &mut fields))?;
            Record::Note { kind: other as u32 - 11, fields: Words(&fields) }
        }
    };
    writer.record(time, &record);
    Ok(())
}

fn message(data: &mut Unstructured, track: u32) -> Result<Message> {
    let (id, own) = (number(data)? as u32, data.arbitrary::<bool>()?.then_some(track));
    Ok(match data.choose_index(6)? {
        0 => {
            let (line, column, is_root, name_at) = data.arbitrary()?;
            let named = Named::new(id, *data.choose(Kind::ALL)?, text(data)?);
            let map = data.arbitrary::<bool>()?.then_some(0);
            let functions = vec![Named { line, column, is_root, map, name_at, ..named }];
            Message::Functions {
                track: own,
                class: data.arbitrary()?,
                file: Some(text(data)?),
                functions,
            }
        }
        1 => {
            let (script, url, content) = (text(data)?, text(data)?, Some(text(data)?));
            Message::SourceMap { track, id, script, url, content }
        }
        2 => {
            let site = ObjectSite::Named { class: text(data)?, file: text(data)?, line: None };
            let change = ObjectChange { site, created: number(data)?, alive: data.arbitrary()? };
            Message::Objects { track: own, time: data.arbitrary()?, changes: vec![change] }
        }
        3 => Message::Lost { count: number(data)? },
        4 => Message::HandedBack { track, id },
        _ => Message::Gone { track, has_exited: data.arbitrary()? },
    })
}

/// `sent` counts each track's records, so that a batch follows a gap only if one was chosen.
fn input(data: &mut Unstructured, time: &mut u64, sent: &mut [u32; 4]) -> Result<Input> {
    let which = data.choose_index(sent.len())?;
    let track = [1, TRACKS_PER_PROCESS, TRACKS_PER_PROCESS + 1, 0][which];
    Ok(match data.choose_index(10)? {
        0..6 => {
            let mut writer = Writer::default();
            for _ in 0..data.choose_index(16)? {
                *time = time.wrapping_add(number(data)?.wrapping_mul(1000));
                record(data, *time, &mut writer)?;
            }
            let (first_record, records) = (sent[which], writer.records);
            sent[which] += records;
            let header = Header {
                track,
                tid: track,
                first_record,
                records,
                complete_until: *time,
                position: 0,
            };
            Input::record(
                kind::BATCH,
                analysis::NOW,
                &[bytemuck::bytes_of(&header), &writer.bytes].concat(),
            )
        }
        6 | 7 => Input::Message(message(data, track)?),
        8 => Input::CaughtUp(*time),
        _ => {
            sent[which] += 1;
            Input::Gap
        }
    })
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut data, mut time, mut sent) = (Unstructured::new(bytes), analysis::NOW / 2, [0; 4]);
    let Ok(&agent) = data.choose(&analysis::AGENTS) else { return };
    let next = || (!data.is_empty()).then(|| input(&mut data, &mut time, &mut sent).ok())?;
    analysis::show_session(agent, std::iter::from_fn(next));
});
