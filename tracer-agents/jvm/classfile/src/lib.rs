//! Reads a class file, and adds probes to its methods without changing anything else.
//!
//! Section numbers refer to the Java Virtual Machine Specification.

pub mod agent;
mod bytes;
mod code;
mod coroutines;
mod creations;
mod frames;
mod instructions;
mod parameters;
mod pool;
mod recursion;
mod routes;
mod snippets;
mod takes;
#[cfg(test)]
mod tests;
mod wiring;

use std::{fmt, ops::Range};

use bytes::Reader;
pub use coroutines::{Form, Role};
pub use creations::Sites;
pub use parameters::{Parameter, ParameterNames};
pub use pool::Constants;
use pool::Pool;
pub use snippets::Probe;
pub use wiring::Wiring;

const MAGIC: u32 = 0xCAFE_BABE;

pub const ACC_STATIC: u16 = 0x0008;
const ACC_BRIDGE: u16 = 0x0040;
const ACC_SYNTHETIC: u16 = 0x1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    Malformed,
    /// It has a constant, an instruction or a frame that Java 26 does not, or something else on
    /// which its code may depend.
    TooNew,
    MethodTooLarge,
    TooLargeToCompile,
    TooManyConstants,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Malformed => write!(f, "its class file is malformed"),
            Self::TooNew => write!(f, "its class file has a feature that is newer than ajaxtrace"),
            Self::MethodTooLarge => write!(f, "with probes it would be too large for the JVM"),
            Self::TooLargeToCompile => {
                write!(f, "with probes it would be too large for the JIT compilers")
            }
            Self::TooManyConstants => write!(f, "its class has no room for more constants"),
        }
    }
}

type Result<T> = std::result::Result<T, Error>;

/// Numbers a method, by its class's dotted name, its own name and its descriptor.
pub type FunctionId = fn(&str, &str, &str) -> Option<u32>;

/// A method that has code.
pub struct Method {
    pub name: String,
    pub descriptor: String,
    access: u16,
    /// The body of its `Code` attribute.
    code: Range<usize>,
    /// Where the count of its attributes stands.
    attribute_table: usize,
    /// With these, its probes also tell a request's route, and its arguments.
    route: Option<String>,
    pub has_values: bool,
}

impl Method {
    pub fn is_static(&self) -> bool {
        self.access & ACC_STATIC != 0
    }

    /// With its tables.
    pub fn code_bytes(&self) -> usize {
        self.code.len()
    }

    pub fn is_in_source(&self) -> bool {
        is_in_source(&self.name, self.access)
    }
}

/// Whether a person wrote a method. Compilers and other agents add bridges and accessors.
pub fn is_in_source(name: &str, access: u16) -> bool {
    let generated = access & (ACC_BRIDGE | ACC_SYNTHETIC) != 0;
    !generated || name.contains("lambda$") || name.starts_with("$anonfun$")
}

/// What a class has, for a check of what hooks need.
pub struct Declarations {
    pub supertypes: Vec<String>,
    pub methods: Vec<Method>,
    /// The name and the descriptor of every field and method.
    pub members: Vec<(String, String)>,
    /// Every class that it names, its nested ones among them.
    pub mentioned: Vec<String>,
}

pub struct Class<'a> {
    bytes: &'a [u8],
    pool: Pool<'a>,
    version: u16,
    this_class: u16,
    /// The superclass and the interfaces.
    pub supertypes: Vec<String>,
    pub methods: Vec<Method>,
    pub source_file: Option<String>,
    /// For the constructors that this class's constructors call.
    pub function_id: FunctionId,
    /// Where the count of methods stands.
    method_table: usize,
    /// The same for the class's attributes.
    attribute_table: usize,
    /// The constants that name and describe each field and method.
    members: Vec<(u16, u16)>,
    /// New bytes, by where the old ones lie.
    replacements: Vec<(Range<usize>, Vec<u8>)>,
}

impl<'a> Class<'a> {
    /// §4.1
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = Reader::new(bytes);
        if reader.u32()? != MAGIC {
            return Err(Error::Malformed);
        }
        let (_minor, version) = (reader.u16()?, reader.u16()?);
        let pool = Pool::parse(&mut reader)?;
        let (_access, this_class, superclass) = (reader.u16()?, reader.u16()?, reader.u16()?);
        let mut supertypes = Vec::new();
        if superclass != 0 {
            supertypes.push(pool.class_name(superclass)?);
        }
        for _ in 0..reader.u16()? {
            supertypes.push(pool.class_name(reader.u16()?)?);
        }
        let mut members = Vec::new();
        for _field in 0..reader.u16()? {
            let _access = reader.u16()?;
            members.push((reader.u16()?, reader.u16()?));
            find_attribute(&mut reader, &pool, b"")?;
        }
        let (method_table, mut methods) = (reader.position(), Vec::new());
        for _ in 0..reader.u16()? {
            let (access, name, descriptor) = (reader.u16()?, reader.u16()?, reader.u16()?);
            members.push((name, descriptor));
            let attribute_table = reader.position();
            if let Some(code) = find_attribute(&mut reader, &pool, b"Code")? {
                let (name, descriptor) = (pool.text(name)?, pool.text(descriptor)?);
                let (route, has_values) = Default::default();
                methods.push(Method {
                    name,
                    descriptor,
                    access,
                    code,
                    attribute_table,
                    route,
                    has_values,
                });
            }
        }
        let attribute_table = reader.position();
        let source_file = find_attribute(&mut reader, &pool, b"SourceFile")?
            .map(|body| pool.text(Reader::new(&bytes[body]).u16()?))
            .transpose()?;
        let replacements = Vec::new();
        Ok(Self {
            bytes,
            pool,
            version,
            this_class,
            supertypes,
            methods,
            source_file,
            function_id: |_, _, _| None,
            method_table,
            attribute_table,
            members,
            replacements,
        })
    }

    pub fn name(&self) -> Result<String> {
        self.pool.class_name(self.this_class)
    }

    pub fn declarations(self) -> Result<Declarations> {
        let Self { pool, supertypes, methods, members, .. } = self;
        let members = members.into_iter().map(|it| Ok((pool.text(it.0)?, pool.text(it.1)?)));
        let mentioned =
            (1..pool.count() as u16).filter_map(|it| pool.class_name(it).ok()).collect();
        Ok(Declarations {
            supertypes,
            methods,
            members: members.collect::<Result<_>>()?,
            mentioned,
        })
    }

    pub fn constant_count(&self) -> usize {
        self.pool.count()
    }

    /// Adds calls to the class `helper` to a method. Returns its first line, if that is known.
    pub fn add_probe(
        &mut self,
        method: usize,
        probe: Probe,
        helper: &str,
        sites: Option<Sites>,
    ) -> Result<Option<u32>> {
        let method = &self.methods[method];
        let Self { this_class, version, function_id, .. } = *self;
        let owner = code::Owner { this_class, version, helper, function_id };
        let body = &self.bytes[method.code.clone()];
        let (rewritten, line) = code::rewrite(body, method, probe, &owner, sites, &mut self.pool)?;
        let with_length = [&(rewritten.len() as u32).to_be_bytes()[..], &rewritten].concat();
        self.replacements.push((method.code.start - 4..method.code.end, with_length));
        Ok(line)
    }

    /// The new class file, or `None` if no method was changed.
    pub fn finish(mut self) -> Option<Vec<u8>> {
        if self.replacements.is_empty() {
            return None;
        }
        self.replacements.sort_by_key(|(range, _)| range.start);
        let mut out = self.bytes[..8].to_vec();
        self.pool.write(&mut out);
        let mut copied = self.pool.end();
        for (range, new) in &self.replacements {
            out.extend(&self.bytes[copied..range.start]);
            out.extend(new);
            copied = range.end;
        }
        out.extend(&self.bytes[copied..]);
        Some(out)
    }

    /// The class file with `rename` applied to every name and text in it.
    pub fn renamed(&self, rename: impl Fn(&str) -> String) -> Vec<u8> {
        let mut out = self.bytes[..8].to_vec();
        self.pool.write_renamed(rename, &mut out);
        out.extend(&self.bytes[self.pool.end()..]);
        out
    }
}

/// Passes over a list of attributes, and returns where the body of the named one lies.
fn find_attribute(reader: &mut Reader, pool: &Pool, name: &[u8]) -> Result<Option<Range<usize>>> {
    let mut found = None;
    for _ in 0..reader.u16()? {
        let is_wanted = pool.utf8(reader.u16()?)? == name;
        let length = reader.u32()? as usize;
        let start = reader.position();
        reader.take(length)?;
        if is_wanted {
            found = Some(start..start + length);
        }
    }
    Ok(found)
}

/// Decodes the JVM's modified UTF-8 (§4.4.7).
pub fn decode_text(bytes: &[u8]) -> String {
    cesu8::from_java_cesu8(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes)).into_owned()
}
