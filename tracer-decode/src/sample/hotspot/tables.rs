//! The tables in which HotSpot describes its own structures for debuggers, and its `-XX` flags.

use std::{cell::OnceCell, collections::HashMap};

use anyhow::{Context, Result};

use crate::memory::Memory;

/// More than any of the tables has.
const MAX_ENTRIES: u64 = 10_000;

/// The tables of `vmStructs.cpp`, which describe their own layout in exported variables.
pub struct Tables {
    pub(super) memory: Box<dyn Memory>,
    variables: HashMap<String, u64>,
    /// Read at the first question, since a JVM that is starting may not have filled them in.
    described: OnceCell<Described>,
}

#[derive(Default)]
pub struct Described {
    /// By `Type.field`: its offset, or its address if it is static, and its type.
    pub fields: HashMap<String, (u64, String)>,
    pub sizes: HashMap<String, u64>,
}

impl Tables {
    /// The names of the exported variables start with this.
    pub const PREFIX: &str = "gHotSpotVM";

    /// Takes their addresses by the rest of their names. Returns `None` if the JVM is not HotSpot.
    pub fn new(variables: HashMap<String, u64>, memory: Box<dyn Memory>) -> Option<Self> {
        let described = OnceCell::new();
        variables.contains_key("Structs").then_some(Self { memory, variables, described })
    }

    /// Some columns of the `Struct` or the `Type` table. The first is 0 only after the last row.
    fn rows<const N: usize>(&self, table: &str, columns: [&str; N]) -> Result<Vec<[u64; N]>> {
        let variable = |name: &str| {
            let name = format!("{table}{name}");
            let address = self.variables.get(&name);
            let address = address.with_context(|| format!("no {}{name}", Self::PREFIX))?;
            anyhow::Ok(self.memory.word(*address)?)
        };
        let (first, stride) = (variable("s")?, variable("EntryArrayStride")?);
        let offsets = columns.iter().map(|column| variable(&format!("Entry{column}Offset")));
        let (offsets, mut rows) = (offsets.collect::<Result<Vec<_>>>()?, Vec::new());
        for entry in (0..MAX_ENTRIES).map(|index| first.wrapping_add(index.wrapping_mul(stride))) {
            let mut row = [0; N];
            for (cell, offset) in row.iter_mut().zip(&offsets) {
                *cell = self.memory.word(entry.wrapping_add(*offset))?;
            }
            if row[0] == 0 {
                break;
            }
            rows.push(row);
        }
        Ok(rows)
    }

    pub(super) fn described(&self) -> Result<&Described> {
        if let Some(described) = self.described.get() {
            return Ok(described);
        }
        let text =
            |address| if address == 0 { Ok(String::new()) } else { self.memory.text(address) };
        let columns = ["TypeName", "FieldName", "TypeString", "IsStatic", "Offset", "Address"];
        let mut all = Described::default();
        for [owner, name, kind, is_static, offset, address] in self.rows("Struct", columns)? {
            let place = if is_static as u32 == 0 { offset } else { address };
            all.fields.insert(format!("{}.{}", text(owner)?, text(name)?), (place, text(kind)?));
        }
        for [name, size] in self.rows("Type", ["TypeName", "Size"])? {
            all.sizes.insert(text(name)?, size);
        }
        Ok(self.described.get_or_init(|| all))
    }

    /// Such as `17.0.13+11`.
    pub fn version(&self) -> Result<String> {
        let release = self.described()?.fields.get("Abstract_VM_Version._s_vm_release");
        let (address, _) = release.context("it does not tell its version")?;
        Ok(self.memory.text(self.memory.word(*address)?)?)
    }

    /// The values of those of the `wanted` boolean flags that this JVM has. Its command line would
    /// miss those from option files and the environment.
    pub fn flags(&self, wanted: &[&str]) -> Result<HashMap<String, bool>> {
        self.values(wanted, |[value]| value != 0)
    }

    /// The same for flags that are numbers of bytes.
    pub fn sizes(&self, wanted: &[&str]) -> Result<HashMap<String, u64>> {
        self.values(wanted, u64::from_le_bytes)
    }

    fn values<T, const BYTES: usize>(
        &self,
        wanted: &[&str],
        decode: fn([u8; BYTES]) -> T,
    ) -> Result<HashMap<String, T>> {
        let Described { fields, sizes } = self.described()?;
        // The flags' type is `Flag` up to JDK 10.
        let found = ["JVMFlag", "Flag"].into_iter().find_map(|name| sizes.get_key_value(name));
        let (owner, &size) = found.context("no JVMFlag")?;
        let place = |name: &str| {
            let field = fields.get(&format!("{owner}.{name}"));
            field.map(|it| it.0).with_context(|| format!("no JVMFlag::{name}"))
        };
        let (first, count) =
            (self.memory.word(place("flags")?)?, self.memory.word(place("numFlags")?)?);
        let (name_offset, value_offset) = (place("_name")?, place("_addr")?);

        let mut flags = HashMap::new();
        // The last entry is empty.
        for index in 0..count.saturating_sub(1).min(MAX_ENTRIES) {
            let flag = first.wrapping_add(index.wrapping_mul(size));
            let name = self.memory.text(self.memory.word(flag.wrapping_add(name_offset))?)?;
            if wanted.contains(&name.as_str()) {
                let value =
                    self.memory.bytes(self.memory.word(flag.wrapping_add(value_offset))?)?;
                flags.insert(name, decode(value));
            }
        }
        Ok(flags)
    }
}
