//! Takes the literals and comments out of SQL, before it leaves the JVM.
//!
//! Dialects disagree on where a literal ends. Where that matters, all the rest is left out.

/// In characters.
const MAX_KEPT: usize = 2048;

/// MySQL, MariaDB and SQLite take `"text"` for a string, and the first two `#` for a comment.
pub fn has_loose_quotes(class: &str) -> bool {
    ["com/mysql/", "org/mariadb/", "org/sqlite/"].iter().any(|driver| class.starts_with(driver))
}

enum Piece {
    Kept,
    Literal,
    Space,
    /// A literal whose end cannot be told.
    Doubtful,
}

pub fn masked(sql: &str, loose_quotes: bool) -> String {
    let (mut out, mut rest) = (String::new(), sql);
    while !rest.is_empty() {
        let (piece, length) = next_piece(rest, loose_quotes);
        let text;
        (text, rest) = rest.split_at(length);
        match piece {
            Piece::Kept => out += text,
            Piece::Literal => out.push('?'),
            Piece::Space if out.is_empty() || out.ends_with(' ') => {}
            Piece::Space => out.push(' '),
            Piece::Doubtful => {
                out += "? …";
                break;
            }
        }
    }
    match out.char_indices().nth(MAX_KEPT) {
        Some((end, _)) => format!("{}…", &out[..end]),
        None => out.trim_end().to_owned(),
    }
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn length_while(text: &str, holds: impl Fn(char) -> bool) -> usize {
    text.find(|character| !holds(character)).unwrap_or(text.len())
}

fn next_piece(sql: &str, loose_quotes: bool) -> (Piece, usize) {
    let until = |piece, opening: usize, closing: &str| match sql[opening..].find(closing) {
        Some(end) => (piece, opening + end + closing.len()),
        None => (Piece::Doubtful, 0),
    };
    let line = (Piece::Space, length_while(sql, |character| character != '\n'));
    match sql.as_bytes() {
        [b'\'', ..] => quoted(sql, '\''),
        [b'"', ..] if loose_quotes => quoted(sql, '"'),
        [b'"', ..] => until(Piece::Kept, 1, "\""),
        [b'`', ..] => until(Piece::Kept, 1, "`"),
        // To MySQL, `--1` is no comment.
        [b'-', b'-', b'!'..=b'~', ..] if loose_quotes => (Piece::Kept, 1),
        [b'-', b'-', ..] => line,
        [b'#', ..] if loose_quotes => line,
        // Some dialects let comments nest.
        [b'/', b'*', ..] => match until(Piece::Space, 2, "*/") {
            (_, end) if sql.get(2..end).is_none_or(|text| text.contains("/*")) => {
                (Piece::Doubtful, 0)
            }
            comment => comment,
        },
        // Oracle's q'[…]'.
        [b'q' | b'Q', b'\'', ..] | [b'n' | b'N', b'q' | b'Q', b'\'', ..] => (Piece::Doubtful, 0),
        [b'$', ..] => {
            let tag = 1 + length_while(&sql[1..], is_word);
            match sql[tag..].starts_with('$') {
                true => until(Piece::Literal, tag + 1, &sql[..=tag]),
                false => (Piece::Kept, tag),
            }
        }
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            (Piece::Literal, length_while(sql, |character| is_word(character) || character == '.'))
        }
        _ => match sql.chars().next() {
            Some(first) if first.is_whitespace() => (Piece::Space, first.len_utf8()),
            Some(first) if is_word(first) => {
                (Piece::Kept, length_while(sql, |character| is_word(character) || character == '$'))
            }
            first => (Piece::Kept, first.map_or(0, char::len_utf8)),
        },
    }
}

/// A doubled quote is part of the text. One after a backslash is, in some dialects.
fn quoted(sql: &str, quote: char) -> (Piece, usize) {
    let mut end = 0;
    while sql[end..].starts_with(quote) {
        match sql[end + 1..].find(quote) {
            Some(length) if !sql[..end + 1 + length].ends_with('\\') => end += length + 2,
            _ => return (Piece::Doubtful, 0),
        }
    }
    (Piece::Literal, end)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::masked;

    #[test]
    fn literals_and_comments_go_and_names_stay() {
        for (sql, expected) in [
            (
                "select a1, \"B 2\" from t\n\twhere n = 'it''s' and x>-1.5e3",
                "select a1, \"B 2\" from t where n = ? and x>-?",
            ),
            (
                "insert into t$1 values (0xFF, x'AB', $1, ?, .5)",
                "insert into t$1 values (?, x?, $1, ?, ?)",
            ),
            ("select $$a'b$$, $k$ $$ $k$ /* user=duke */ -- 'more\nfrom t", "select ?, ? from t"),
            (r"select 'a\', 'secret'", "select ? …"),
            ("select q'[it's]' from dual", "select ? …"),
            ("select /* a /* b */ secret */ 1", "select ? …"),
            ("select 'cut off", "select ? …"),
        ] {
            assert_eq!(masked(sql, false), expected);
        }
        assert_eq!(
            masked("select `a` where b = \"secret\" # note", true),
            "select `a` where b = ?"
        );
        assert_eq!(masked(&"é ".repeat(2000), false).chars().count(), 2049);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_text_of_a_literal_is_kept(texts in prop::collection::vec("[Z'\"\\\\$#/*é\n -]{0,8}", 1..4), escapes: bool, loose: bool) {
            let quote = |text: &String| match escapes {
                true => format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'")),
                false => format!("'{}'", text.replace('\'', "''")),
            };
            let sql = format!("select {}", texts.iter().map(quote).collect::<Vec<_>>().join(", "));
            prop_assert!(!masked(&sql, loose).contains('Z'), "{sql}");
        }
    }
}
