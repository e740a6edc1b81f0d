use data_encoding::{BASE64, BASE64URL_NOPAD};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;

const JWT: &str = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl";

#[test]
fn secrets_are_masked_and_the_rest_is_kept() {
    for (target, kept) in [
        ("/v?access_token=a;b&id=1&API-Key=k", "/v?access_token=***&id=1&API-Key=***"),
        ("/v?pass%77ord=x&x-auth=y&token", "/v?pass%77ord=***&x-auth=***&token"),
        ("/cart;jsessionid=A1/item?n=1", "/cart;jsessionid=***/item?n=1"),
        ("/go?to=/next?secret=s&a=b", "/go?to=/next?secret=***&a=b"),
        ("/go?next=%2Freset%3Ftoken%3DX&a=b", "/go?next=***&a=b"),
        ("/go?url=https://bob:pw@host/&a=b", "/go?url=***&a=b"),
        ("/go/https://bob:pw@host/?a=b", "/go/***?a=b"),
        (r#"/q?v={"password":"a&b=c"}&d=e"#, "/q?v=***"),
        ("/q?v=%5B%22x%22,%22pin%22%5D&d=e", "/q?v=***&d=e"),
        (&format!("/open/{JWT}/now?t={JWT}"), "/open/***/now?t=***"),
        ("/reset/7/0123456789abcdef0123/done", "/reset/7/***/done"),
        ("/services/T01/B02/x7Kq9ZpL2mVt4RbW8nYc3HdF", "/services/T01/B02/***"),
        ("/back?state=0123456789abcdef", "/back?state=***"),
        ("http://me:pw@host/a@b", "http://***@host/a@b"),
        ("http://me:p/w@host/", "http://***@host/"),
        ("https://host/page?a=b#anything", "https://host/page?a=b#***"),
        ("data:text/javascript;base64,c2VjcmV0", "data:text/javascript,***"),
        ("DATA:secret", "data:***"),
        ("/empty?", "/empty"),
    ] {
        assert_eq!(for_storage(target), kept);
        assert_eq!(for_storage(kept), kept);
    }
}

#[test]
fn what_is_no_secret_stays_whole() {
    for target in [
        "/v?id=duke&author=me&keyword=red+shoes&design=1&countryCode=DE&ticket_id=7&state=open",
        "/v?shipping=fast&passengers=2&sort=lastName,DESC&from=2026-01-31T10%3A00%3A00Z",
        "/owners/3f2504e0-4f89-11d3-9a0c-0305e82c3301/pets/507f1f77bcf86cd799439011",
        "/auth/login?next=%2Fowners%3Fpage%3D2&back=http://localhost:8080/@me",
        "/graphql?operationName=getOwnersByLastNameAndCity&variables=%7B%22id%22%3A7%7D",
        "/assets/OwnerDetailsPage-BxK3a9Zq.js?v=3f2a9c1b",
        "/api/v1/PurchaseOrders/PO-2026-000123/LineItems?filter[name]=Zo%C3%AB&to=a@b.example",
        "http://[::1]:5173/@fs/srv/shop/node_modules/.pnpm/next-auth@4.24.7/core.js",
        "webpack://@shop/web/./src/Session.vue?vue&type=script",
        "/api/auth/signInWithPassword",
        "/statements/3f2504e0-4f89-11d3-9a0c-0305e82c3301",
        "*",
    ] {
        assert_eq!(for_storage(target), target);
    }
}

#[test]
fn a_long_target_is_cut_with_a_mark() {
    assert_eq!(for_storage(&"é".repeat(MAX_TARGET + 1)), "é".repeat(MAX_TARGET) + "…");
    assert_eq!(for_storage(&"😀".repeat(MAX_TARGET)), "😀".repeat(MAX_TARGET / 2) + "…");
}

#[test]
fn urls_are_found_within_sentences() {
    for (text, kept) in [
        (
            "cannot fetch http://me:pw@a/b?key=k: refused",
            "cannot fetch http://***@a/b?key=***: refused",
        ),
        ("(ws://a/#k) and data:text/html,a b", "(ws://a/#***) and data:text/html,***"),
        ("fetch /api?key=k of data:load", "fetch /api?key=*** of data:load"),
        ("no data: a::b, /srv/a#b, metadata:x? a", "no data: a::b, /srv/a#b, metadata:x? a"),
    ] {
        assert_eq!(within(text), kept);
    }
}

const NAMES: &[&str] = &[
    "PHPSESSID",
    "passcode",
    "userPass",
    "code",
    "ticket",
    "SAMLResponse",
    "access_token",
    "apikey",
    "X-Amz-Signature",
    "client_assertion",
    "sig",
    "userPIN",
    "smsCode",
    "user[password]",
    "pw",
    "Authorization",
    "_csrf",
    "code_verifier",
];

#[derive(Clone, Debug)]
enum Layer {
    /// Escapes what must be, and of the rest the bytes whose bit is set.
    Percent(u64),
    Json,
    Base64,
    Base64Url,
    /// As the parameter of a URL, which the next layer encodes.
    Nested,
}

fn percent(text: &str, extra: u64) -> String {
    let escape = |(at, byte): (usize, u8)| match extra >> (at % 64) & 1 {
        0 if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        0 => format!("%{byte:02X}"),
        _ => format!("%{byte:02x}"),
    };
    text.bytes().enumerate().map(escape).collect()
}

impl Layer {
    fn over(&self, text: &str) -> String {
        match self {
            Self::Percent(extra) => percent(text, *extra),
            Self::Json => serde_json::json!({ "to": text }).to_string().replace('=', "\\u003d"),
            Self::Base64 => BASE64.encode(text.as_bytes()),
            Self::Base64Url => BASE64URL_NOPAD.encode(text.as_bytes()),
            Self::Nested => format!("/in?a=1&next={}", percent(text, 0)),
        }
    }
}

fn layer() -> impl Strategy<Value = Layer> {
    prop_oneof![
        Just(Layer::Percent(0)),
        any::<u64>().prop_map(Layer::Percent),
        select(vec![Layer::Json, Layer::Base64, Layer::Base64Url, Layer::Nested]),
    ]
}

/// The ways in which a secret is told by what surrounds it.
fn carriers(name: &str, secret: &str) -> [String; 7] {
    [
        format!("{name}={secret}"),
        format!("/reset?lang=en&{name}={secret}&b=2"),
        format!("https://bob:{secret}@host/"),
        format!(r#"{{"user": "bob", "{name}" : "{secret}"}}"#),
        format!(r#"[{{"value":"{secret}","name":"{name}"}}]"#),
        format!("https://host/#{name}={secret}"),
        format!("{JWT}{secret}"),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Nothing of a secret comes out, in whatever encoding, if another in its place gives the same.
    #[test]
    fn what_is_kept_never_depends_on_a_secret(
        name in select(NAMES),
        secrets in ["[a-z][a-z0-9]{8}", "[a-z][a-z0-9]{8}"],
        layers in prop::collection::vec(layer(), 0..4),
        cut: prop::sample::Index,
    ) {
        let [ones, others] = secrets.map(|it| carriers(name, &it));
        for pair in ones.into_iter().zip(others) {
            let pair = <[String; 2]>::from(pair).map(|it| layers.iter().fold(it, |text, layer| layer.over(&text)));
            // A query holds these only if they are escaped.
            let pair = pair.map(|it| it.replace('&', "%26").replace('#', "%23").replace('?', "%3F"));
            let shortest = pair[0].len().min(pair[1].len());
            for (before, after) in [("/v?id=duke&x=", "&y=1"), ("/v?", ""), ("/v/", "/w?y=1"), ("http://h/#", "")] {
                let padding = "p".repeat(MAX_TARGET.saturating_sub(before.len() + 1 + cut.index(shortest)));
                let padded = before.replacen("/v", &format!("/{padding}/v"), 1);
                for before in [before, &padded] {
                    let [one, other] = pair.each_ref().map(|it| for_storage(&format!("{before}{it}{after}")));
                    // Whether the segments after a mask stay may depend on it.
                    let [one, other] = [&one, &other].map(|it| it.trim_end_matches(CUT).replace(&padding, "…").replace("***/w", MASK));
                    prop_assert_eq!(one, other, "{}", pair[0]);
                }
            }
        }
    }

    #[test]
    fn any_text_can_be_masked(parts in prop::collection::vec(select(vec![
        "/", "//", "://", "?", "&", ";", "#", "=", ":", "@", "%", "%2", "5", "\\", "é", "key", "eyJ", "[", "]", "\"", " ", "data:", "QUJD",
    ]), 0..12)) {
        let text = parts.concat();
        prop_assert!(for_storage(&text).len() <= 4 * text.len() + MASK.len());
        prop_assert!(within(&text).len() <= 4 * text.len());
    }
}
