//! Parses the values of flags.

use std::time::Duration;

use clap::value_parser;

pub fn pid() -> impl clap::builder::TypedValueParser<Value = u32> {
    value_parser!(u32).range(1..=i64::from(i32::MAX))
}

/// The kernel throttles a timer that is much faster.
pub fn hertz() -> impl clap::builder::TypedValueParser<Value = u32> {
    value_parser!(u32).range(1..=10_000)
}

pub fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(&text.replace('µ', "u"))
        .map_err(|error| format!("{error}; write it as in 500us, 200ms or 10s"))
}

pub fn interval(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|it| !it.is_zero()).ok_or_else(|| "it must be above zero".into())
}

fn bytes(text: &str) -> Result<u64, String> {
    let digits = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
    let shift = match text[digits..].to_uppercase().trim_end_matches('B').trim_end_matches('I') {
        "" => Some(0),
        "K" => Some(10),
        "M" => Some(20),
        "G" => Some(30),
        _ => None,
    };
    let (number, shift) =
        text[..digits].parse::<u32>().ok().zip(shift).ok_or("write it as in 512K or 16M")?;
    Ok(u64::from(number) << shift)
}

pub fn ring_size(text: &str) -> Result<u32, String> {
    const SMALLEST: u64 = 64 << 10;
    match bytes(text)? {
        bytes @ 4096..=0x4000_0000 => Ok(bytes.max(SMALLEST).next_power_of_two() as u32),
        _ => Err("it must be from 4K to 1G".into()),
    }
}

pub fn recording_size(text: &str) -> Result<u64, String> {
    Some(bytes(text)?).filter(|&it| it >= 64 << 10).ok_or_else(|| "it must be at least 64K".into())
}

pub fn page_url(text: &str) -> Result<String, String> {
    let rest = ["http://", "https://", "file://"].iter().find_map(|it| text.strip_prefix(it));
    let expected = "write it with its scheme, as in http://localhost:8080/";
    rest.filter(|rest| !rest.is_empty()).map(|_| text.to_owned()).ok_or_else(|| expected.into())
}

pub fn origin(text: &str) -> Result<String, String> {
    let uri: Option<tungstenite::http::Uri> = text.parse().ok();
    let is_origin = |uri: &tungstenite::http::Uri| {
        let (host, authority) =
            (uri.host().unwrap_or_default(), uri.authority().map_or("", |it| it.as_str()));
        matches!(uri.scheme_str(), Some("http" | "https"))
            && !host.is_empty()
            && (authority == host || uri.port().is_some())
            && uri.path_and_query().is_none_or(|rest| rest == "/")
    };
    let expected = "an origin is a scheme, a host and perhaps a port, as in http://localhost:8080";
    let origin = uri.filter(is_origin).ok_or(expected)?.to_string().to_ascii_lowercase();
    // As runtimes write an origin.
    let origin = origin.trim_end_matches('/');
    let default_port = if origin.starts_with("https") { ":443" } else { ":80" };
    Ok(origin.strip_suffix(default_port).unwrap_or(origin).to_owned())
}

pub fn status(text: &str) -> Result<std::ops::RangeInclusive<u16>, String> {
    let end = |digit| text.replace(['x', 'X'], digit).parse::<u16>().ok();
    let is_code = text.len() == 3 && !text.trim_end_matches(['x', 'X']).contains(['x', 'X']);
    match end("0").zip(end("9")) {
        Some((first @ 100.., last)) if is_code => Ok(first..=last),
        _ => Err("give a status such as 404, or a class such as 5xx".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_round_up_to_what_a_ring_can_be() {
        assert_eq!(
            ["16M", "3m", "100KiB", "4096"].map(ring_size),
            [16 << 20, 4 << 20, 128 << 10, 64 << 10].map(Ok)
        );
        assert!(["", "M", "1", "2G", "1.5M", "-1"].map(ring_size).iter().all(Result::is_err));
    }

    #[test]
    fn an_origin_has_a_scheme_and_no_path() {
        assert!(
            ["http://localhost:8080", "https://a.example/", "http://[::1]:80"]
                .map(origin)
                .iter()
                .all(Result::is_ok)
        );
        assert!(
            ["localhost:8080", "http://a/b", "ftp://a", "http://a:port", "*"]
                .map(origin)
                .iter()
                .all(Result::is_err)
        );
    }
}
