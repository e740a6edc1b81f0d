//! pprof's gzipped protobuf: the calls and the exclusive time of each call path.
//!
//! The messages are the part of <https://github.com/google/pprof/blob/main/proto/profile.proto>
//! that is written.

use std::io::{self, Write};

use flate2::{Compression, write::GzEncoder};
use prost::Message;

use crate::{
    analyse::call_paths::CallPaths,
    model::{catalog::Catalog, function::Kind, text::printable},
    view::text,
};

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_nanos: u64,
    #[prost(uint64, tag = "10")]
    duration_nanos: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    value: Vec<u64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    filename: u64,
    #[prost(uint32, tag = "5")]
    start_line: u32,
}

impl Profile {
    /// pprof prints these to a terminal as they are.
    fn string(&mut self, text: &str) -> u64 {
        self.string_table.push(printable(text).into_owned());
        self.string_table.len() as u64 - 1
    }

    /// Everything but the samples.
    fn tables(catalog: &Catalog) -> Self {
        let (time_nanos, duration_nanos) = (catalog.started_unix_ns, catalog.ended.0);
        let mut profile = Self { time_nanos, duration_nanos, ..Self::default() };
        profile.string("");
        // The last is the default.
        let (count, time) =
            if catalog.samples.is_shown { ("samples", "cpu") } else { ("calls", "time") };
        for (name, unit) in [(count, "count"), (time, "nanoseconds")] {
            let kind = ValueType { name: profile.string(name), unit: profile.string(unit) };
            profile.sample_type.push(kind);
        }
        for (id, function) in (1..).zip(catalog.functions()) {
            // pprof sums by name, and scripts have many functions of one name.
            let name = match function.kind {
                Kind::Js | Kind::Script => profile.string(&text::placed_name(function)),
                _ => profile.string(&function.name),
            };
            let filename = function.file.as_deref().map_or(0, |file| profile.string(file));
            let line = function.line.unwrap_or(0);
            profile.function.push(Function { id, name, filename, start_line: line });
            profile.location.push(Location { id, line: vec![Line { function_id: id, line }] });
        }
        profile
    }
}

pub fn write(out: &mut impl Write, paths: &CallPaths, catalog: &Catalog) -> io::Result<()> {
    let mut gzip = GzEncoder::new(out, Compression::default());
    gzip.write_all(&Profile::tables(catalog).encode_to_vec())?;
    // Messages that follow each other read as one, so the samples need not all be held.
    for (index, path) in paths.counted() {
        let location_id = paths.functions(index).map(|key| key.index() as u64 + 1).collect();
        let sample = vec![Sample { location_id, value: vec![path.calls, path.exclusive.0] }];
        gzip.write_all(&Profile { sample, ..Profile::default() }.encode_to_vec())?;
    }
    gzip.finish().map(drop)
}
