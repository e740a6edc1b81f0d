//! One way to read a statement: where its literals and comments are under one set of rules.

use std::ops::Range;

use super::dialect::*;

/// Where readings disagree on a character, the later of these wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Piece {
    Code,
    Comment,
    Literal,
}

#[derive(Default)]
pub struct Reading {
    pub hidden: Vec<(Range<usize>, Piece)>,
    /// From here on, code cannot be told from the rest.
    pub doubt: Option<usize>,
    /// It ends within quotes, so no database with these rules would take the statement.
    pub is_unclosed: bool,
    /// A name or a comment holds an apostrophe, which may be what made the others pair up.
    pub swallows_quote: bool,
    /// The rules that made a difference.
    pub consulted: Rules,
}

struct Reader<'a> {
    sql: &'a str,
    is_cut: bool,
    rules: Rules,
    at: usize,
    first_quote: Option<usize>,
    /// The last word, if nothing but space and comments has followed it.
    word: Range<usize>,
    /// The last piece was a literal with escapes, which one that follows goes on with.
    has_escapes: bool,
    /// It has met what the rules do not cover, and may have read the rest wrongly.
    is_lost: bool,
    reading: Reading,
}

pub fn read(sql: &str, is_cut: bool, rules: Rules) -> Reading {
    let (word, reading) = (0..0, Reading::default());
    let mut reader = Reader {
        sql,
        is_cut,
        rules,
        at: 0,
        first_quote: None,
        word,
        has_escapes: false,
        is_lost: false,
        reading,
    };
    while let Some(first) = reader.rest().chars().next() {
        let start = reader.at;
        if first.is_whitespace() {
            reader.at += first.len_utf8();
        } else if let Some(length) = reader.comment() {
            reader.take(Piece::Comment, length);
        } else {
            let had_escapes = std::mem::take(&mut reader.has_escapes);
            let (piece, length) = reader.piece(first, had_escapes);
            reader.take(piece, length);
            reader.word =
                if piece == Piece::Code && is_word(first) { start..reader.at } else { 0..0 };
        }
    }
    reader.reading
}

pub fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn length_while(text: &str, holds: impl Fn(char) -> bool) -> usize {
    text.find(|character| !holds(character)).unwrap_or(text.len())
}

fn is_among(word: &str, words: &[&str]) -> bool {
    words.iter().any(|other| other.eq_ignore_ascii_case(word))
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a str {
        &self.sql[self.at..]
    }

    fn has(&mut self, rule: Rules) -> bool {
        self.reading.consulted |= rule;
        self.rules & rule != 0
    }

    fn take(&mut self, piece: Piece, length: usize) {
        let range = self.at..self.at + length;
        self.at = range.end;
        self.reading.swallows_quote |=
            piece != Piece::Literal && self.sql[range.clone()].contains('\'');
        if piece != Piece::Code {
            self.reading.hidden.push((range, piece));
        }
    }

    fn doubt(&mut self, from: usize) {
        self.reading.doubt = Some(self.reading.doubt.map_or(from, |earlier| earlier.min(from)));
    }

    fn lose(&mut self, from: usize) {
        self.is_lost = true;
        self.doubt(from);
    }

    /// An apostrophe that was not escaped turns all that follows inside out, and may be any of them.
    fn doubt_every_quote(&mut self) {
        self.doubt(self.first_quote.unwrap_or(self.at));
    }

    /// The length of what is left, for a quote that never closes.
    fn unclosed(&mut self) -> usize {
        self.reading.is_unclosed = !self.is_lost;
        if self.is_cut {
            self.doubt(self.at)
        } else {
            self.doubt_every_quote()
        }
        self.rest().len()
    }

    fn until(&mut self, opening: usize, closing: &str) -> usize {
        let end = self.rest()[opening..].find(closing);
        end.map_or_else(|| self.unclosed(), |end| opening + end + closing.len())
    }

    fn comment(&mut self) -> Option<usize> {
        let rest = self.rest();
        let is_line = match rest.as_bytes() {
            [b'/', b'*', ..] => return Some(self.block_comment()),
            [b'-', b'-', next, ..] if *next > b' ' => !self.has(DASHES_NEED_SPACE),
            [b'-', b'-', ..] => true,
            [b'/', b'/', ..] => self.has(SLASH_COMMENTS),
            [b'#', ..] => self.has(HASH_COMMENTS),
            _ => false,
        };
        let line = is_line.then(|| &rest[..length_while(rest, |it| it != '\n')])?;
        // Some end a line at these too, and Spark goes on after a backslash.
        let other_ends = ['\r', '\x0b', '\x0c', '\u{85}', '\u{2028}', '\u{2029}'];
        if line.trim_end().contains(other_ends) || line.trim_end().ends_with('\\') {
            self.lose(self.at);
        }
        Some(line.len())
    }

    fn block_comment(&mut self) -> usize {
        let rest = self.rest();
        let length = rest[2..].find("*/").map(|end| end + 4);
        let text = &rest[2..length.unwrap_or(rest.len())];
        // MySQL reads these as code, in which a `*/` may be quoted. Others let comments nest.
        let is_code = text.starts_with(['!', '+']) || text.starts_with("M!");
        let may_quote = text.contains(['\'', '"', '`', '#']) || text.contains("--");
        if length.is_none() || text.contains("/*") || (is_code && may_quote) {
            self.lose(self.at);
        }
        length.unwrap_or(rest.len())
    }

    fn piece(&mut self, first: char, had_escapes: bool) -> (Piece, usize) {
        let rest = self.rest();
        match rest.as_bytes() {
            [b'\'', ..] => (Piece::Literal, self.literal(b'\'', had_escapes)),
            [b'"', ..] if self.has(DOUBLE_QUOTED_TEXT) || self.follows(&["password"]) => {
                match self.certain_name() {
                    Some(length) => (Piece::Code, length),
                    None => (Piece::Literal, self.literal(b'"', false)),
                }
            }
            [b'"', ..] => (Piece::Code, self.name(b'"')),
            [b'`', ..] if self.has(BACKTICKS) => (Piece::Code, self.name(b'`')),
            [b'[', ..] if self.has(BRACKETS) => (Piece::Code, self.bracketed_name()),
            [b'$', ..] => self.dollar(),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
                (Piece::Literal, length_while(rest, |it| is_word(it) || it == '.'))
            }
            _ if is_word(first) => {
                let word = &rest[..length_while(rest, |it| is_word(it) || it == '$')];
                // Oracle's passwords need no quotes.
                if word.eq_ignore_ascii_case("by") && self.follows(&["identified"]) {
                    self.doubt(self.at + word.len());
                } else if let Some(dollars) = word.find("$$") {
                    self.lose(self.at + dollars);
                }
                (Piece::Code, word.len())
            }
            _ => {
                // No code has these. A typographic quote is meant to begin a literal.
                if first == '\\' || !first.is_ascii() {
                    self.doubt(self.at);
                }
                (Piece::Code, first.len_utf8())
            }
        }
    }

    fn follows(&self, words: &[&str]) -> bool {
        is_among(&self.sql[self.word.clone()], words)
    }

    /// The length of a `"name"` that stands where no literal can.
    fn certain_name(&self) -> Option<usize> {
        let (before, rest) = (&self.sql[..self.at], self.rest());
        let length = 1 + length_while(&rest[1..], is_word);
        let after =
            rest[length..].strip_prefix('"').filter(|it| length > 1 && !it.starts_with('"'))?;
        let is_after_number = self.reading.hidden.last().is_some_and(|it| it.0.end == self.at);
        let is_qualified = after.starts_with(".\"") || (before.ends_with('.') && !is_after_number);
        (is_qualified || self.follows(&["into", "join", "update"])).then_some(length + 1)
    }

    /// A doubled quote reads as two literals side by side, which hide the same.
    fn literal(&mut self, quote: u8, had_escapes: bool) -> usize {
        let rest = self.rest();
        self.first_quote.get_or_insert(self.at);
        let prefix = if self.word.end == self.at { &self.sql[self.word.clone()] } else { "" };
        let length = if quote == b'\'' && is_among(prefix, &["q", "nq"]) && self.has(Q_PREFIX) {
            let opening = rest[1..].chars().next().unwrap_or('\'');
            let pairs = [('[', ']'), ('(', ')'), ('{', '}'), ('<', '>')];
            let closing = pairs.iter().find(|pair| pair.0 == opening).map_or(opening, |it| it.1);
            self.until((1 + opening.len_utf8()).min(rest.len()), &format!("{closing}'"))
        } else {
            let is_triple = rest.as_bytes().starts_with(&[quote; 3]) && self.has(TRIPLE_QUOTES);
            self.has_escapes = had_escapes || (is_among(prefix, &["e"]) && self.has(E_PREFIX));
            let is_raw = is_among(prefix, &["r"]) && self.has(R_PREFIX);
            let escapes =
                |reader: &mut Self| reader.has_escapes || (!is_raw && reader.has(BACKSLASH));
            self.quoted(&[quote; 3][..if is_triple { 3 } else { 1 }], escapes)
        };
        // As in `'O'Brien'`. Only a short prefix or a character set may touch a literal.
        let is_touched = prefix.len() > 2 && !prefix.starts_with('_');
        if is_touched || rest[length..].starts_with(is_word) {
            self.doubt_every_quote();
        }
        length
    }

    fn name(&mut self, quote: u8) -> usize {
        self.quoted(&[quote], |reader| reader.has(BACKSLASH_IN_NAMES))
    }

    fn quoted(&mut self, quotes: &[u8], escapes: impl Fn(&mut Self) -> bool) -> usize {
        let (bytes, mut end) = (self.rest().as_bytes(), quotes.len());
        while let Some(&byte) = bytes.get(end) {
            if bytes[end..].starts_with(quotes) {
                return end + quotes.len();
            }
            end += if byte == b'\\' && escapes(self) { 2 } else { 1 };
        }
        self.unclosed()
    }

    /// `]]` stands for a bracket.
    fn bracketed_name(&mut self) -> usize {
        let mut length = self.until(1, "]");
        while self.rest()[length..].starts_with(']') {
            length = self.until(length + 1, "]");
        }
        length
    }

    fn dollar(&mut self) -> (Piece, usize) {
        let rest = self.rest();
        if rest[1..].starts_with(|it: char| it.is_ascii_digit()) {
            let digits = length_while(&rest[1..], |it| it.is_ascii_digit());
            return (Piece::Code, 1 + if self.has(DOLLAR_PARAMETERS) { digits } else { 0 });
        }
        let tag = 1 + length_while(&rest[1..], |it| is_word(it) || !it.is_ascii());
        if rest[tag..].starts_with('$') && self.has(if tag == 1 { DOLLARS } else { DOLLAR_TAGS }) {
            self.first_quote.get_or_insert(self.at);
            return (Piece::Literal, self.until(tag + 1, &rest[..=tag]));
        }
        (Piece::Code, 1)
    }
}
