//! Reads a JVM's `-XX` flags from its memory, through the tables that HotSpot keeps for debuggers.
//!
//! The command line would miss those from option files and the environment.

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::{
    kernel::elf::Elf,
    process::{Mapped, Memory},
};

/// More than any of the tables has.
const MAX_ENTRIES: u64 = 10_000;

/// The flags' type is `Flag` up to JDK 10.
fn is_flag_type(name: &str) -> bool {
    name == "JVMFlag" || name == "Flag"
}

/// The tables of `vmStructs.cpp`, which describe their own layout in exported variables.
pub struct Tables {
    memory: Memory,
    variables: HashMap<String, u64>,
}

/// All of the tables.
pub struct Described {
    /// By `Type.field`: its offset, or its address if it is static, and its type.
    pub fields: HashMap<String, (u64, String)>,
    pub sizes: HashMap<String, u64>,
}

impl Tables {
    /// Returns `None` for a JVM that is not HotSpot.
    pub fn find(library: &Mapped, memory: Memory) -> Result<Option<Self>> {
        let elf = Elf::open(&library.path)?;
        let symbols = elf.symbols(|name| name.starts_with(b"gHotSpotVM"))?;
        let locate = |symbol: crate::kernel::elf::Symbol| {
            (
                symbol.name["gHotSpotVM".len()..].to_owned(),
                elf.runtime_address(symbol.address, library.address),
            )
        };
        let variables: HashMap<String, u64> = symbols.into_iter().map(locate).collect();
        Ok(variables.contains_key("Structs").then_some(Self { memory, variables }))
    }

    fn variable(&self, name: &str) -> Result<u64> {
        Ok(self
            .memory
            .word(*self.variables.get(name).with_context(|| format!("no gHotSpotVM{name}"))?)?)
    }

    fn field(&self, entry: u64, offset_variable: &str) -> Result<u64> {
        Ok(self.memory.word(entry.wrapping_add(self.variable(offset_variable)?))?)
    }

    /// The entries of the `Struct` or `Type` table that are about some types.
    fn entries(&self, table: &str, is_wanted: fn(&str) -> bool) -> Result<Vec<u64>> {
        let first = self.variable(&format!("{table}s"))?;
        let stride = self.variable(&format!("{table}EntryArrayStride"))?;
        let name_offset = self.variable(&format!("{table}EntryTypeNameOffset"))?;
        let mut entries = Vec::new();
        for entry in (0..MAX_ENTRIES).map(|index| first.wrapping_add(index.wrapping_mul(stride))) {
            match self.memory.word(entry.wrapping_add(name_offset))? {
                0 => break,
                name => entries.extend(is_wanted(&self.memory.text(name)?).then_some(entry)),
            }
        }
        Ok(entries)
    }

    pub fn describe(&self) -> Result<Described> {
        let text = |entry, variable| match self.field(entry, variable)? {
            0 => anyhow::Ok(String::new()),
            address => Ok(self.memory.text(address)?),
        };
        let (mut fields, mut sizes) = (HashMap::new(), HashMap::new());
        for entry in self.entries("Struct", |_| true)? {
            let owner = text(entry, "StructEntryTypeNameOffset")?;
            let name = format!("{owner}.{}", text(entry, "StructEntryFieldNameOffset")?);
            let place = match self.field(entry, "StructEntryIsStaticOffset")? as u32 {
                0 => self.field(entry, "StructEntryOffsetOffset")?,
                _ => self.field(entry, "StructEntryAddressOffset")?,
            };
            fields.insert(name, (place, text(entry, "StructEntryTypeStringOffset")?));
        }
        for entry in self.entries("Type", |_| true)? {
            sizes.insert(
                text(entry, "TypeEntryTypeNameOffset")?,
                self.field(entry, "TypeEntrySizeOffset")?,
            );
        }
        Ok(Described { fields, sizes })
    }

    /// Such as `17.0.13+11`.
    pub fn version(&self) -> Result<String> {
        for entry in self.entries("Struct", |name| name == "Abstract_VM_Version")? {
            if self.memory.text(self.field(entry, "StructEntryFieldNameOffset")?)?
                == "_s_vm_release"
            {
                return Ok(self
                    .memory
                    .text(self.memory.word(self.field(entry, "StructEntryAddressOffset")?)?)?);
            }
        }
        anyhow::bail!("it does not tell its version")
    }

    /// The values of those of the `wanted` boolean flags that this JVM has.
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
        let mut fields = HashMap::new();
        for entry in self.entries("Struct", is_flag_type)? {
            fields
                .insert(self.memory.text(self.field(entry, "StructEntryFieldNameOffset")?)?, entry);
        }
        let entry =
            |name: &str| fields.get(name).copied().with_context(|| format!("no JVMFlag::{name}"));
        let offset = |name| self.field(entry(name)?, "StructEntryOffsetOffset");
        let value = |name| {
            Ok::<_, anyhow::Error>(
                self.memory.word(self.field(entry(name)?, "StructEntryAddressOffset")?)?,
            )
        };
        let size = self.field(
            *self.entries("Type", is_flag_type)?.first().context("no JVMFlag")?,
            "TypeEntrySizeOffset",
        )?;
        let (first, name_offset, value_offset) =
            (value("flags")?, offset("_name")?, offset("_addr")?);

        let mut flags = HashMap::new();
        // The last entry is empty.
        for index in 0..value("numFlags")?.saturating_sub(1).min(MAX_ENTRIES) {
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
