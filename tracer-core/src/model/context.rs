//! W3C Trace Context: <https://www.w3.org/TR/trace-context/>.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The specification lets no fewer characters of a `tracestate` be kept.
const MAX_STATE: usize = 512;
const MAX_MEMBERS: usize = 32;
const SAMPLED: u8 = 1;

/// The ids of a W3C `traceparent` header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TraceParent {
    pub trace: u128,
    pub span: u64,
}

impl TraceParent {
    pub fn parse(header: &str) -> Option<Self> {
        parse_traceparent(header).map(|(ids, _)| ids)
    }

    /// New ids. The span's repeats the first half of the trace's, which marks them as ours.
    pub fn mint(random: u128) -> Self {
        let trace = random | 1 << 64;
        Self { trace, span: (trace >> 64) as u64 }
    }

    pub fn is_minted(self) -> bool {
        self.trace >> 64 == self.span.into()
    }
}

/// As the header of a sampled trace.
impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "00-{:032x}-{:016x}-{SAMPLED:02x}", self.trace, self.span)
    }
}

/// What OpenTelemetry needs of a request besides its ids. A trace has only one that differs
/// from the default, which is plain HTTP in a sampled trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Context {
    /// Whether its server read it through TLS.
    pub is_secure: bool,
    /// The last field of its `traceparent`.
    pub flags: u8,
    /// Its `tracestate`, or nothing.
    pub state: String,
}

impl Default for Context {
    fn default() -> Self {
        Self { is_secure: false, flags: SAMPLED, state: String::new() }
    }
}

impl Context {
    /// A `tracestate` counts only beside a valid `traceparent`.
    pub fn new(is_secure: bool, traceparent: &str, tracestate: &str) -> Self {
        let flags = parse_traceparent(traceparent).map(|(_, flags)| flags);
        let state = flags.map(|_| valid_members(tracestate)).unwrap_or_default();
        Self { is_secure, flags: flags.unwrap_or(SAMPLED), state }
    }
}

/// Its ids and its flags.
fn parse_traceparent(header: &str) -> Option<(TraceParent, u8)> {
    let mut fields = header.trim().split('-');
    let mut field = |digits: usize| {
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let text = fields.next().filter(|it| it.len() == digits && it.bytes().all(is_digit))?;
        u128::from_str_radix(text, 16).ok()
    };
    let (version, trace, span, flags) = (field(2)?, field(32)?, field(16)?, field(2)?);
    // A later version may have more fields, and flags that mean something else.
    let (is_known, has_more) = (version == 0, fields.next().is_some());
    let flags = flags as u8 & if is_known { u8::MAX } else { SAMPLED };
    let is_valid = version != 0xff && trace != 0 && span != 0 && !(is_known && has_more);
    is_valid.then_some((TraceParent { trace, span: span as u64 }, flags))
}

/// The first members that fit whole. Agents send a little more than fits, so one that they cut goes.
fn valid_members(header: &str) -> String {
    let is_valid = |member: &&str| {
        member.split_once('=').is_some_and(|(key, value)| {
            let in_key =
                |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'*' | b'/' | b'@');
            let in_value = |byte| matches!(byte, b' '..=b'~') && byte != b'=';
            key.starts_with(|first: char| first.is_ascii_alphanumeric())
                && key.bytes().all(in_key)
                && !value.is_empty()
                && value.bytes().all(in_value)
        })
    };
    let mut room = MAX_STATE + 1;
    let fits = |member: &&str| room.checked_sub(member.len() + 1).map(|left| room = left).is_some();
    let members = header.split(',').take_while(fits).map(str::trim).filter(is_valid);
    members.take(MAX_MEMBERS).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
    const SPAN: &str = "00f067aa0ba902b7";

    #[test]
    fn only_a_valid_traceparent_is_taken() {
        let flags = |header: String| parse_traceparent(&header).map(|(_, flags)| flags);
        assert_eq!(flags(format!("00-{TRACE}-{SPAN}-00")), Some(0));
        assert_eq!(flags(format!(" 00-{TRACE}-{SPAN}-03\t")), Some(3));
        assert_eq!(flags(format!("cc-{TRACE}-{SPAN}-09-more")), Some(1));
        for invalid in [
            format!("ff-{TRACE}-{SPAN}-01"),
            format!("00-{TRACE}-{:016}-01", 0),
            format!("00-{:032}-{SPAN}-01", 0),
            format!("00-{TRACE}-{SPAN}"),
            format!("00-{TRACE}-{SPAN}-01-more"),
            format!("00-{TRACE}-+{}-01", &SPAN[1..]),
            format!("00-{}-{SPAN}-01", TRACE.to_uppercase()),
            format!("00-{TRACE}-{SPAN}-01, 00-{TRACE}-{SPAN}-01"),
        ] {
            assert_eq!(flags(invalid.clone()), None, "{invalid}");
        }
    }

    #[test]
    fn a_tracestate_keeps_whole_and_valid_members() {
        let header = format!("00-{TRACE}-{SPAN}-01");
        let state = |text: &str| Context::new(false, &header, text).state;
        assert_eq!(state("ot=th:8 , Bad=1,,a@b=x y,c"), "ot=th:8,a@b=x y");
        assert_eq!(state(&format!("a=1,b={}", "x".repeat(MAX_STATE))), "a=1");
        assert_eq!(Context::new(false, "junk", "a=1"), Context::default());
    }
}
