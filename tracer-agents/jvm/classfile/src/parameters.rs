//! Puts back `MethodParameters` (§4.7.24), which HotSpot before 19 leaves out of the class file
//! that it writes for a retransformation (JDK-8240908).

use std::collections::HashMap;

use super::{
    Class, Result,
    bytes::{Reader, Writer},
    find_attribute,
};

pub struct Parameter {
    pub name: Option<String>,
    pub access: u16,
}

/// By each method's name and descriptor.
#[derive(Default)]
pub struct ParameterNames(pub HashMap<(String, String), Vec<Parameter>>);

impl ParameterNames {
    pub const ATTRIBUTE: &str = "MethodParameters";

    /// The class file with the names, or `None` if it lacks none.
    pub fn add_to(&self, bytes: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut class = Class::parse(bytes)?;
        let pool = &mut class.pool;
        let reader = &mut Reader::at(bytes, class.method_table);
        for _ in 0..reader.u16()? {
            let (_access, name, descriptor) = (reader.u16()?, reader.u16()?, reader.u16()?);
            let count_at = reader.position();
            let count = Reader::at(bytes, count_at).u16()?;
            let has_them = find_attribute(reader, pool, Self::ATTRIBUTE.as_bytes())?.is_some();
            let parameters = self.0.get(&(pool.text(name)?, pool.text(descriptor)?));
            let Some(parameters) = parameters.filter(|_| !has_them) else { continue };

            // The texts are still in the pool, unless another agent has written it anew.
            let mut index =
                |text: &str| pool.find_text(text).map_or_else(|| pool.add_text(text), Ok);
            let mut new = Vec::new();
            new.put_u16(count.saturating_add(1));
            new.put_u16(index(Self::ATTRIBUTE)?);
            new.put_u32(1 + 4 * parameters.len() as u32);
            new.push(parameters.len() as u8);
            for Parameter { name, access } in parameters {
                new.put_u16(name.as_deref().map_or(Ok(0), &mut index)?);
                new.put_u16(*access);
            }
            class.replacements.push((count_at..count_at + 2, new));
        }
        Ok(class.finish())
    }
}
