//! Reads the routes of a JAX-RS resource from its annotations (§4.7.16), whatever serves it.

use super::{Class, Result, bytes::Reader, find_attribute};

const PACKAGES: [&str; 2] = ["Ljakarta/ws/rs/", "Ljavax/ws/rs/"];
const METHODS: [&str; 7] = ["DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT"];

/// Returns the constant of the last text in it. `depth` bounds what a class may nest.
fn skip_value(reader: &mut Reader, depth: u8) -> Result<Option<u16>> {
    let inner = depth.checked_sub(1).ok_or(super::Error::Malformed)?;
    match (reader.u8()?, reader.u16()?) {
        (b's', text) => return Ok(Some(text)),
        (b'e', _) => _ = reader.u16()?,
        (b'@', _) => _ = skip_elements(reader, inner)?,
        (b'[', count) => (0..count).try_for_each(|_| skip_value(reader, inner).map(drop))?,
        _ => {}
    }
    Ok(None)
}

fn skip_elements(reader: &mut Reader, depth: u8) -> Result<Option<u16>> {
    (0..reader.u16()?)
        .try_fold(None, |_, _| reader.u16().and_then(|_name| skip_value(reader, depth)))
}

impl Class<'_> {
    /// The `@Path` among the attributes that start there, and whether they name an HTTP method.
    fn path_at(&self, attribute_table: usize) -> Result<(Option<String>, bool)> {
        let attributes = &mut Reader::at(self.bytes, attribute_table);
        let (mut path, mut has_method) = (None, false);
        let Some(body) = find_attribute(attributes, &self.pool, b"RuntimeVisibleAnnotations")?
        else {
            return Ok((path, has_method));
        };
        let reader = &mut Reader::at(self.bytes, body.start);
        for _ in 0..reader.u16()? {
            let (name, text) = (self.pool.text(reader.u16()?)?, skip_elements(reader, 16)?);
            match PACKAGES.iter().find_map(|it| name.strip_prefix(it)?.strip_suffix(';')) {
                Some("Path") => path = text.map(|text| self.pool.text(text)).transpose()?,
                Some(name) => has_method |= METHODS.contains(&name),
                None => {}
            }
        }
        Ok((path, has_method))
    }

    /// Has the probes of each method of a resource tell its route. A class with no `@Path` of its
    /// own is a part of another's, whose path stands before these.
    pub fn find_routes(&mut self) -> Result<()> {
        if !PACKAGES.iter().any(|it| self.pool.find_text(&format!("{it}Path;")).is_some()) {
            return Ok(());
        }
        let (base, _) = self.path_at(self.attribute_table)?;
        for index in 0..self.methods.len() {
            let (own, has_method) = self.path_at(self.methods[index].attribute_table)?;
            let parts = [base.as_deref(), own.as_deref()].into_iter().flatten();
            self.methods[index].route = has_method.then(|| Vec::from_iter(parts).join("/"));
        }
        Ok(())
    }
}
