//! The agent's own classes, and what its integrations declare.

use std::sync::LazyLock;

use super::{Class, Result, bytes::Reader, find_attribute};

const ANNOTATION: &[u8] = b"Ljava/ajaxtrace/Integration;";

/// How the names of classes start, in libraries that have no integration to declare that.
const OTHER_LIBRARIES: &[&str] = &[
    "ch.qos.",
    "com.fasterxml.",
    "com.google.inject.",
    "com.sun.",
    "com.vaadin.",
    "com.zaxxer.",
    "io.dropwizard.",
    "io.javalin.",
    "io.micrometer.",
    "io.micronaut.",
    "io.opentelemetry.",
    "io.prometheus.",
    "io.quarkus.",
    "jakarta.",
    "java.",
    "javax.",
    "jdk.",
    "org.apache.cxf.",
    "org.apache.struts",
    "org.apache.wicket.",
    "org.glassfish.",
    "org.hibernate.",
    "org.jboss.",
    "org.slf4j.",
    "org.springframework.boot.",
    "org.springframework.http.",
    "org.springframework.web.",
    "scala.",
    "sun.",
];

/// In a fixed order, on which the numbers of their hooks' sites depend.
pub static INTEGRATIONS: LazyLock<Vec<Integration>> = LazyLock::new(|| {
    let read = |bytes| Integration::of(bytes).expect("javac writes readable classes");
    class_files().filter_map(read).collect()
});

/// The elements of `Integration.java`, which says what they mean.
#[derive(Default)]
pub struct Integration {
    /// The internal name of the annotated class.
    pub class: String,
    pub packages: Vec<String>,
    pub server: Option<String>,
    pub is_fallback: bool,
    pub signs: Vec<String>,
}

impl Integration {
    /// `None` unless that is the class's first annotation (§4.7.17).
    pub fn of(bytes: &[u8]) -> Result<Option<Self>> {
        let class = Class::parse(bytes)?;
        let (pool, attributes) = (&class.pool, &mut Reader::at(bytes, class.attribute_table));
        let body = find_attribute(attributes, pool, b"RuntimeInvisibleAnnotations")?;
        let Some(mut reader) = body.map(|it| Reader::at(bytes, it.start + 2)) else {
            return Ok(None);
        };
        if pool.utf8(reader.u16()?)? != ANNOTATION {
            return Ok(None);
        }
        let mut found = Self { class: class.name()?, ..Self::default() };
        for _ in 0..reader.u16()? {
            let (name, _tag, operand) = (pool.utf8(reader.u16()?)?, reader.u8()?, reader.u16()?);
            let texts = (0..operand).map(|_| reader.u8().and_then(|_tag| pool.text(reader.u16()?)));
            match name {
                b"packages" => found.packages = texts.collect::<Result<_>>()?,
                b"signs" => found.signs = texts.collect::<Result<_>>()?,
                b"server" => found.server = Some(pool.text(operand)?),
                b"isFallback" => found.is_fallback = pool.is_true(operand),
                _ => return Err(super::Error::TooNew),
            }
        }
        Ok(Some(found))
    }
}

/// How the dotted names start of the classes that are not the application's.
pub fn library_packages() -> impl Iterator<Item = &'static str> {
    let declared = INTEGRATIONS.iter().flat_map(|it| &it.packages).map(String::as_str);
    declared.chain(OTHER_LIBRARIES.iter().copied())
}

/// `cargo xtask build-java` writes each class file after its length.
pub fn class_files() -> impl Iterator<Item = &'static [u8]> {
    static ALL: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.classes"));
    let mut reader = Reader::new(ALL);
    std::iter::from_fn(move || reader.u32().and_then(|length| reader.take(length as usize)).ok())
}
