use std::{
    collections::BTreeSet,
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use tracer_core::{
    analyse::totals::Totals,
    export::{Exporter, json},
    input::{Error, Input},
    model::{
        SkipCode,
        event::{Record, Role},
        flow::Detail,
    },
    recording::Writer,
    view::{self, screen::Screen},
};

use crate::script::*;

fn read_paths(paths: &[PathBuf]) -> Result<(String, u64, Vec<String>), Error> {
    let mut input = Input::open(paths)?;
    let (mut text, mut totals) = (Vec::new(), Totals::default());
    while let Some(flow) = input.next_flow()? {
        totals.add(&flow, input.catalog());
        view::flow::draw(&mut Screen::plain(&mut text), &flow, input.catalog(), false).unwrap();
    }
    let skipped = input.catalog().skipped.iter().map(|skipped| skipped.reason.clone()).collect();
    Ok((String::from_utf8(text).unwrap(), totals.calls(), skipped))
}

/// The flows as text, the number of calls, and the reasons for what was skipped.
fn read(files: &[&[u8]]) -> Result<(String, u64, Vec<String>), Error> {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<PathBuf> =
        (0..files.len()).map(|index| folder.path().join(index.to_string())).collect();
    paths.iter().zip(files).for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    read_paths(&paths)
}

/// With a chunk for each progress of the client.
fn record<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes);
    for record in records {
        writer.write(record).unwrap();
        if matches!(record, Record::Progress { process: CLIENT, .. }) {
            writer.flush().unwrap();
        }
    }
    writer.finish().unwrap();
    bytes
}

fn three_chunks() -> Vec<u8> {
    let mut script = Script::new();
    for second in 0..3 {
        script
            .call(second * 1_000_000, second * 1_000_000 + 5, "tick")
            .progress(second * 1_000_000 + 900_000);
    }
    record(&script.records)
}

fn export() -> String {
    let Outcome { flows, mut catalog } = user_check().finish();
    let mut bytes = Vec::new();
    let mut writer = json::Writer::new(&mut bytes);
    flows.iter().for_each(|flow| writer.add(flow, &catalog).unwrap());
    writer.finish(&mut catalog).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn a_recording_replays_as_it_was_made() {
    let script = user_check();
    assert_eq!(read(&[&record(&script.records)]).unwrap(), (script.finish().text(), 248, vec![]));
}

#[test]
fn a_recording_cut_at_any_byte_gives_its_whole_chunks_with_a_warning() {
    let bytes = three_chunks();
    let mut counts = Vec::new();
    for length in 0..bytes.len() {
        counts.push(read(&[&bytes[..length]]).map_or(0, |(_, calls, skipped)| {
            assert!(skipped[0].contains("cut short"));
            calls
        }));
    }
    counts.dedup();
    assert_eq!(counts, [0, 1, 2, 3]);
}

#[test]
fn a_flipped_bit_costs_only_its_own_chunk() {
    let whole = three_chunks();
    for place in 12..whole.len() {
        let mut bytes = whole.clone();
        bytes[place] ^= 1 << (place % 8);
        let (text, calls, skipped) = read(&[&bytes]).unwrap();
        assert!(
            calls >= 2 && skipped[0].contains("damaged") && !text.contains("unknown"),
            "{place}"
        );
    }
}

#[test]
fn a_file_that_cannot_be_read_names_the_cause() {
    let mut newer = three_chunks();
    newer[8] = 3;
    let export = export();
    let circle = export.replace("\"id\":1,\"parent\":null", "\"id\":1,\"parent\":2");
    for (bytes, cause) in [
        (&newer[..], "recording format version 3"),
        (b"\x89PNG\r\n\x1a\n and so on", "not an ajaxtrace recording"),
        (b"{\"traceEvents\": []}", "missing field `schema`"),
        (b"{\"schema\": 2}", "JSON schema version 2"),
        (&export.as_bytes()[..300], "malformed or cut short: EOF while parsing"),
        (br#"{"schema": 1, "started": "1/2/2026", "calls": []}"#, "no RFC 3339 time"),
        (circle.as_bytes(), "go round in a circle"),
    ] {
        let message = read(&[bytes]).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_export_reads_the_same_however_it_was_saved() {
    let original = export();
    let mut value: serde_json::Value = serde_json::from_str(&original).unwrap();
    value["calls"].as_array_mut().unwrap().reverse();
    let windows =
        format!("\u{feff}{}", serde_json::to_string_pretty(&value).unwrap().replace('\n', "\r\n"));
    for bytes in [
        gzipped(original.as_bytes()),
        original.into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into_bytes(),
    ] {
        assert_eq!(read(&[&bytes]).unwrap().0, user_check().finish().text());
    }
}

#[test]
fn a_clients_and_a_servers_recording_link_when_read_together() {
    let script = user_check();
    let of = |wanted| {
        record(script.records.iter().filter(|record| match record {
            Record::Process(process) => process.id == wanted,
            Record::Run(run) => run.process == wanted,
            Record::Progress { process, .. } => *process == wanted,
            _ => true,
        }))
    };
    assert_eq!(read(&[&of(CLIENT), &of(SERVER)]).unwrap().0, script.finish().text());
    let joined = [of(SERVER), of(CLIENT)].concat();
    assert_eq!(read(&[&joined]).unwrap(), (script.finish().text(), 248, vec![]));
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(bytes).unwrap();
    gzip.finish().unwrap()
}

#[test]
fn what_was_joined_is_read_whole_or_else_named() {
    let (whole, json) = (three_chunks(), export().into_bytes());
    for length in 0..whole.len() {
        let Ok((_, before, _)) = read(&[&whole[..length]]) else { continue };
        let (_, calls, skipped) = read(&[&[&whole[..length], &whole].concat()]).unwrap();
        let is_named = skipped.iter().any(|reason| reason.contains("joined"));
        assert_eq!(calls, before + if is_named { 0 } else { 3 }, "{length}");
    }
    for joined in [[gzipped(&whole), gzipped(&whole)].concat(), [&whole[..], &json].concat()] {
        let (_, calls, skipped) = read(&[&joined]).unwrap();
        assert!(calls == 3 && skipped[0].contains("joined"));
    }
    for joined in [json.repeat(2), gzipped(&json).repeat(2)] {
        assert_eq!(read(&[&joined]).unwrap().1, 2 * 248);
    }
    let cut = gzipped(&whole);
    assert_eq!(read(&[&cut[..cut.len() - 4]]).unwrap().1, 3);
}

#[test]
fn an_export_may_have_started_in_any_time_zone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.json");
    let started = |time: &str| {
        fs::write(&path, format!(r#"{{"schema": 1, "calls": [], "started": "{time}"}}"#)).unwrap();
        Input::open(std::slice::from_ref(&path)).ok().map(|input| input.catalog().started())
    };
    for time in [
        "2026-03-01T00:30:00.25Z",
        "2026-03-01T02:30:00.2500000+02:00",
        "2026-02-28 19:00:00.25-05:30",
        "2026-03-01t01:30:00.25+0100",
    ] {
        assert_eq!(started(time).as_deref(), Some("2026-03-01T00:30:00.250000000Z"), "{time}");
    }
    assert_eq!(started("2026-03-01T00:30:00+25:00"), None);
}

/// These files come from a real trace. They must never be made again, only added to.
#[test]
fn the_files_of_every_format_version_open_whole() {
    for name in ["version-1.ajt", "schema-1.json"] {
        let (text, calls, skipped) = read_paths(&[Path::new("tests/formats").join(name)]).unwrap();
        assert_eq!((calls, skipped), (529, vec![]), "{name}");
        assert!(
            text.contains("GET /validate?id=") && text.contains("UserStore.normalize ×240"),
            "{text}"
        );
    }
}

/// Each `.totals` is what the build that made the recording said: a name, calls, and both times.
#[test]
fn every_recording_version_gives_the_totals_that_it_gave_when_it_was_made() {
    for name in ["version-1", "version-1-browser", "version-2"] {
        let path = Path::new("tests/formats").join(name);
        let (mut input, mut totals) =
            (Input::open(&[path.with_extension("ajt")]).unwrap(), Totals::default());
        while let Some(flow) = input.next_flow().unwrap() {
            totals.add(&flow, input.catalog());
        }
        let catalog = input.catalog();
        let line = |key| {
            let total = totals.get(key).filter(|total| total.calls > 0)?;
            Some(format!(
                "{}\t{}\t{}\t{}\n",
                catalog[key].name, total.calls, total.inclusive.0, total.exclusive.0
            ))
        };
        let mut lines: Vec<String> = catalog.keys().filter_map(line).collect();
        lines.sort();
        assert_eq!(
            lines.concat(),
            fs::read_to_string(path.with_extension("totals")).unwrap(),
            "{name}"
        );
    }
}

#[test]
fn version_1_gains_roles_and_which_syscalls_were_on_disk() {
    for (name, code) in
        [("version-1-browser.ajt", SkipCode::Unknown), ("version-2.ajt", SkipCode::NoMatch)]
    {
        let (mut input, mut files) =
            (Input::open(&[Path::new("tests/formats").join(name)]).unwrap(), BTreeSet::new());
        while let Some(flow) = input.next_flow().unwrap() {
            for detail in flow.calls.iter().filter_map(|call| call.detail.as_deref()) {
                if let Detail::Syscall { detail: Some(path), is_on_disk: true, .. } = detail {
                    files.insert(path.clone());
                }
            }
        }
        assert!(
            files.contains("users.txt") && files.iter().all(|path| !path.contains("->")),
            "{files:?}"
        );
        let roles: Vec<Role> = input.catalog().processes.values().map(|it| it.role).collect();
        assert_eq!(
            (roles, input.catalog().skipped[0].code),
            (vec![Role::Java, Role::Browser], code)
        );
    }
}
