//! The constant pool (§4.4). Old entries keep their indices, and new ones go at the end.

use std::collections::HashMap;

use super::{
    Error, Result,
    bytes::{Reader, Writer},
    decode_text,
};

const UTF8: u8 = 1;
const INTEGER: u8 = 3;
const LONG: u8 = 5;
const DOUBLE: u8 = 6;
const CLASS: u8 = 7;
const STRING: u8 = 8;
const METHOD: u8 = 10;
const INTERFACE_METHOD: u8 = 11;
const NAME_AND_TYPE: u8 = 12;

/// Where the entries begin in a class file.
const START: usize = 10;

pub struct Pool<'a> {
    /// The class file up to the pool's end.
    bytes: &'a [u8],
    /// Each entry with its tag. Index 0, and the index after a long or double, are empty.
    entries: Vec<&'a [u8]>,
    added: Vec<u8>,
    added_indices: HashMap<Vec<u8>, u16>,
}

/// What the pool of a loaded class holds.
pub struct Constants {
    pub count: usize,
    pub texts: Vec<String>,
}

impl Constants {
    pub fn parse(count: u16, entries: &[u8]) -> Result<Self> {
        let bytes = [&count.to_be_bytes(), entries].concat();
        let pool = Pool::parse(&mut Reader::new(&bytes))?;
        let texts = (1..count).filter_map(|index| pool.text(index).ok()).collect();
        Ok(Self { count: count.into(), texts })
    }
}

impl<'a> Pool<'a> {
    pub fn parse(reader: &mut Reader<'a>) -> Result<Self> {
        let count = usize::from(reader.u16()?);
        let mut entries = vec![&[][..]];
        while entries.len() < count {
            let start = reader.position();
            let tag = reader.u8()?;
            let length = match tag {
                UTF8 => usize::from(reader.u16()?),
                CLASS | 8 | 16 | 19 | 20 => 2,
                15 => 3,
                INTEGER | 4 | 9..=12 | 17 | 18 => 4,
                LONG | DOUBLE => 8,
                _ => return Err(Error::TooNew),
            };
            reader.take(length)?;
            entries.push(&reader.consumed()[start..]);
            if matches!(tag, LONG | DOUBLE) {
                entries.push(&[]);
            }
        }
        let bytes = reader.consumed();
        Ok(Self { bytes, entries, added: Vec::new(), added_indices: HashMap::new() })
    }

    pub fn end(&self) -> usize {
        self.bytes.len()
    }

    fn entry(&self, index: u16) -> &'a [u8] {
        self.entries.get(usize::from(index)).copied().unwrap_or_default()
    }

    pub fn utf8(&self, index: u16) -> Result<&'a [u8]> {
        match self.entry(index) {
            [UTF8, _, _, text @ ..] => Ok(text),
            _ => Err(Error::Malformed),
        }
    }

    pub fn text(&self, index: u16) -> Result<String> {
        self.utf8(index).map(decode_text)
    }

    pub fn is_true(&self, index: u16) -> bool {
        self.entry(index) == [INTEGER, 0, 0, 0, 1]
    }

    pub fn find_text(&self, wanted: &str) -> Option<u16> {
        let wanted = cesu8::to_java_cesu8(wanted);
        let is_wanted =
            |entry: &&[u8]| matches!(entry, [UTF8, _, _, text @ ..] if *text == *wanted);
        self.entries.iter().position(is_wanted).map(|index| index as u16)
    }

    pub fn class_name(&self, index: u16) -> Result<String> {
        match *self.entry(index) {
            [CLASS, high, low] => self.text(u16::from_be_bytes([high, low])),
            _ => Err(Error::Malformed),
        }
    }

    pub fn is_constructor(&self, method: u16) -> bool {
        self.member(method).is_some_and(|[_, name, _]| name == b"<init>")
    }

    /// The class and the descriptor.
    pub fn method(&self, index: u16) -> Result<(String, String)> {
        let [class, _, descriptor] = self.member(index).ok_or(Error::Malformed)?.map(decode_text);
        Ok((class, descriptor))
    }

    /// The class, the name and the descriptor of a method, if they are plain UTF-8.
    pub fn callee(&self, index: u16) -> Option<[&'a str; 3]> {
        let [class, name, descriptor] = self.member(index)?.map(|it| str::from_utf8(it).ok());
        Some([class?, name?, descriptor?])
    }

    fn member(&self, index: u16) -> Option<[&'a [u8]; 3]> {
        let entry = |high, low| self.entry(u16::from_be_bytes([high, low]));
        let text = |high, low| self.utf8(u16::from_be_bytes([high, low])).ok();
        let [METHOD | INTERFACE_METHOD, a, b, c, d] = *self.entry(index) else { return None };
        let (&[CLASS, a, b], &[NAME_AND_TYPE, c, d, e, f]) = (entry(a, b), entry(c, d)) else {
            return None;
        };
        Some([text(a, b)?, text(c, d)?, text(e, f)?])
    }

    pub fn count(&self) -> usize {
        self.entries.len() + self.added_indices.len()
    }

    fn add(&mut self, tag: u8, parts: &[&[u8]]) -> Result<u16> {
        let entry = [&[tag][..], &parts.concat()].concat();
        if let Some(&index) = self.added_indices.get(&entry) {
            return Ok(index);
        }
        if self.count() >= usize::from(u16::MAX) {
            return Err(Error::TooManyConstants);
        }
        let index = self.count() as u16;
        self.added.extend(&entry);
        self.added_indices.insert(entry, index);
        Ok(index)
    }

    pub fn add_text(&mut self, text: &str) -> Result<u16> {
        let bytes = cesu8::to_java_cesu8(text);
        let length = u16::try_from(bytes.len()).map_err(|_| Error::Malformed)?;
        self.add(UTF8, &[&length.to_be_bytes(), &bytes])
    }

    pub fn add_integer(&mut self, value: u32) -> Result<u16> {
        self.add(INTEGER, &[&value.to_be_bytes()])
    }

    pub fn add_string(&mut self, text: &str) -> Result<u16> {
        let text = self.add_text(text)?;
        self.add(STRING, &[&text.to_be_bytes()])
    }

    pub fn add_class(&mut self, name: &str) -> Result<u16> {
        let name = self.add_text(name)?;
        self.add(CLASS, &[&name.to_be_bytes()])
    }

    pub fn add_method(&mut self, class: &str, name: &str, descriptor: &str) -> Result<u16> {
        let (name, descriptor) = (self.add_text(name)?, self.add_text(descriptor)?);
        let both = self.add(NAME_AND_TYPE, &[&name.to_be_bytes(), &descriptor.to_be_bytes()])?;
        let class = self.add_class(class)?;
        self.add(METHOD, &[&class.to_be_bytes(), &both.to_be_bytes()])
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.put_u16(self.count() as u16);
        out.extend(&self.bytes[START..]);
        out.extend(&self.added);
    }

    /// Writes the old entries with their texts changed. For the agent's own classes.
    pub fn write_renamed(&self, rename: impl Fn(&str) -> String, out: &mut Vec<u8>) {
        out.put_u16(self.entries.len() as u16);
        for &entry in &self.entries {
            let [UTF8, _, _, text @ ..] = entry else {
                out.extend(entry);
                continue;
            };
            let replaced = rename(&decode_text(text));
            let text = cesu8::to_java_cesu8(&replaced);
            out.push(UTF8);
            out.put_u16(text.len() as u16);
            out.extend(&*text);
        }
    }
}
