//! The fields of an export that are checked as they are read.

use std::{
    collections::TryReserveError,
    fmt,
    hint::black_box,
    time::{Duration, UNIX_EPOCH},
};

use serde::{Deserialize, Deserializer, de};

use super::{CallRow, SCHEMA};
use crate::model::time::Nanos;

/// Checked as it goes by, since the rows of another schema would only give a puzzling error.
pub fn known_schema<'de, D: Deserializer<'de>>(field: D) -> Result<(), D::Error> {
    match u32::deserialize(field)? {
        SCHEMA => Ok(()),
        found => Err(de::Error::custom(format_args!(
            "it has JSON schema version {found}, and this ajaxtrace reads version {SCHEMA}; \
             use a newer one"
        ))),
    }
}

pub fn unix_ns<'de, D: Deserializer<'de>>(field: D) -> Result<u64, D::Error> {
    let text = Option::<String>::deserialize(field)?.unwrap_or_default();
    let invalid = || de::Error::custom(format_args!("`started` is {text:?}, and no RFC 3339 time"));
    if text.is_empty() { Ok(0) } else { parse_time(&text).ok_or_else(invalid) }
}

/// With any offset, as PowerShell and Python write a time back. humantime knows only UTC.
fn parse_time(text: &str) -> Option<u64> {
    const DATE: usize = "2000-01-01".len();
    let text = text.trim().to_uppercase();
    let sign = text.rfind(['+', '-']).filter(|&at| at > DATE);
    let (local, offset) = text.split_at(sign.unwrap_or(text.len()));
    let local = humantime::parse_rfc3339_weak(local.trim_end()).ok()?;
    let ahead = |digits: &str| {
        let digits = Some(digits.replace(':', "")).filter(|it| it.len() == 4)?;
        let (hours, minutes) = digits.parse::<u64>().ok().map(|it| (it / 100, it % 100))?;
        (hours < 24 && minutes < 60).then(|| Duration::from_secs(3600 * hours + 60 * minutes))
    };
    let time = match offset.split_at_checked(1) {
        None => local,
        Some(("+", digits)) => local.checked_sub(ahead(digits)?)?,
        Some((_, digits)) => local.checked_add(ahead(digits)?)?,
    };
    Some(Nanos::from(time.duration_since(UNIX_EPOCH).unwrap_or_default()).0)
}

/// For one more row, and now and then for the texts of the next ones, which cannot fail gently.
fn make_room<T>(rows: &mut Vec<T>) -> Result<(), TryReserveError> {
    const ROWS: usize = 4096;
    const SPARE: usize = 32 << 20;
    rows.try_reserve(1)?;
    if rows.len() % ROWS == ROWS - 1 {
        black_box(&mut Vec::<u8>::new()).try_reserve(SPARE)?;
    }
    Ok(())
}

/// Under a cap on memory this list is what outgrows it, and that should be no abort.
pub fn as_many_as_fit<'de, D: Deserializer<'de>>(
    field: D,
) -> Result<Vec<CallRow<'static>>, D::Error> {
    struct Rows;

    impl<'de> de::Visitor<'de> for Rows {
        type Value = Vec<CallRow<'static>>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a list of calls")
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let mut rows = Vec::new();
            while let Some(row) = list.next_element()? {
                make_room(&mut rows).map_err(|_| {
                    de::Error::custom(
                        "it has more calls than fit in memory; read the recording, which streams",
                    )
                })?;
                rows.push(row);
            }
            Ok(rows)
        }
    }
    field.deserialize_seq(Rows)
}
