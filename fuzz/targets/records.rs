//! What lies within the chunks of a recording of either version. No fuzzer would get past their
//! checksums, so the input is spliced into a sound chunk, which is then sealed again.
#![no_main]

use std::sync::LazyLock;

use fuzz::analysis;
use tracer_core::recording::{MAGIC, Reader};

const VERSION_1: &[u8] = include_bytes!("../../tracer-core/tests/formats/version-1.ajt");
/// The file's header and the chunk's.
const HEADERS: usize = 24;

/// The same records in each version.
static SOUND: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    let length = u32::from_le_bytes(*VERSION_1[16..].first_chunk().unwrap()) as usize;
    let first = zstd::decode_all(&VERSION_1[HEADERS..][..length]).unwrap();
    let mut reader = Reader::new(&VERSION_1[..HEADERS + length]).unwrap();
    let records = std::iter::from_fn(|| reader.next_record().unwrap());
    [first, records.flat_map(|record| postcard::to_stdvec(&record).unwrap()).collect()]
});

libfuzzer_sys::fuzz_target!(|input: (bool, Vec<(u16, u8, Vec<u8>)>)| {
    let mut records = SOUND[usize::from(input.0)].clone();
    for (place, replaced, bytes) in input.1 {
        let start = usize::from(place) % (records.len() + 1);
        records.splice(start..records.len().min(start + usize::from(replaced % 16)), bytes);
    }
    let payload = zstd::bulk::compress(&records, 1).unwrap();
    let [version, length, checksum] =
        [1 + u32::from(input.0), payload.len() as u32, crc32fast::hash(&payload)]
            .map(u32::to_le_bytes);
    let file = [&MAGIC[..], &version, b"AJTc", &length, &checksum, &payload].concat();
    let mut reader = Reader::new(&file[..]).unwrap();
    analysis::show_records(std::iter::from_fn(|| reader.next_record().ok()?));
});
