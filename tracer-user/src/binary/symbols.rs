//! A file's functions by address, and their names as people write them.

use std::{borrow::Cow, ffi::CStr};

use object::{
    elf::{SHT_DYNSYM, SHT_SYMTAB, STB_LOCAL, STT_FUNC, STT_GNU_IFUNC},
    read::elf::Sym,
};

use super::elf::{Elf, LITTLE};

/// Templates can make a name of any length.
const MAX_NAME: usize = 1000;
/// V8 describes its own layout, and gives its version, in variables with these names.
const CONSTANTS: [&[u8]; 2] = [b"v8dbg_", b"_ZN2v88internal7Version6major_E"];

#[derive(Clone, Copy)]
pub struct Symbol {
    pub address: u64,
    /// 0 if it is not known.
    pub size: u64,
    name: u32,
    /// It chooses, as the library loads, the function that runs under its name.
    pub is_indirect: bool,
}

#[derive(Default)]
pub struct Symbols {
    /// By address. Of several names for one function, the one that people know is the last.
    functions: Vec<Symbol>,
    /// With their addresses.
    pub constants: Vec<(String, u64)>,
    names: Vec<u8>,
}

fn text(names: &[u8], at: u32) -> &[u8] {
    let name = names.get(at as usize..).and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
    // A version may follow.
    name.and_then(|name| name.to_bytes().split(|&byte| byte == b'@').next()).unwrap_or_default()
}

impl Symbols {
    pub(super) fn full(elf: &Elf) -> Option<Self> {
        Self::read(elf, SHT_SYMTAB)
    }

    pub(super) fn exported(elf: &Elf) -> Option<Self> {
        Self::read(elf, SHT_DYNSYM)
    }

    fn read(elf: &Elf, kind: u32) -> Option<Self> {
        let (defined, names) = elf.symbol_table(kind)?;
        let (mut ranked, mut constants) = (Vec::new(), Vec::new());
        for symbol in defined {
            let (address, name) = (symbol.st_value(LITTLE), symbol.st_name(LITTLE));
            let start = names.get(name as usize..).unwrap_or_default();
            if matches!(symbol.st_type(), STT_FUNC | STT_GNU_IFUNC) {
                let is_indirect = symbol.st_type() == STT_GNU_IFUNC;
                let underscores = start.iter().take(3).take_while(|&&byte| byte == b'_').count();
                let rank = (
                    3 - underscores,
                    symbol.st_bind() != STB_LOCAL,
                    symbol.st_bind() == object::elf::STB_GLOBAL,
                );
                ranked.push((
                    rank,
                    Symbol { address, size: symbol.st_size(LITTLE), name, is_indirect },
                ));
            } else if CONSTANTS.iter().any(|prefix| start.starts_with(prefix)) {
                constants.push((String::from_utf8_lossy(text(names, name)).into_owned(), address));
            }
        }
        ranked.sort_unstable_by_key(|&(rank, symbol)| (symbol.address, rank, symbol.name));
        let functions: Vec<Symbol> = ranked.into_iter().map(|(_, symbol)| symbol).collect();
        (!functions.is_empty()).then(|| Self { functions, constants, names: names.to_vec() })
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Symbol> {
        self.functions.iter()
    }

    /// One without a size reaches to the next.
    pub fn containing(&self, address: u64) -> Option<&Symbol> {
        let before = self.functions.partition_point(|symbol| symbol.address <= address);
        let symbol = self.functions.get(before.checked_sub(1)?)?;
        (symbol.size == 0 || address - symbol.address < symbol.size).then_some(symbol)
    }

    /// As the linker knows it.
    pub fn name(&self, symbol: &Symbol) -> Cow<'_, str> {
        String::from_utf8_lossy(text(&self.names, symbol.name))
    }
}

/// Without parameters, and without Rust's hash.
pub fn demangle(name: &str) -> Cow<'_, str> {
    // A compiler adds these to the names of a function's pieces and copies.
    let suffixes =
        [".cold", ".part.", ".isra.", ".constprop.", ".llvm.", ".lto_priv.", ".localalias"];
    let whole = &name[..suffixes.iter().filter_map(|it| name.find(it)).min().unwrap_or(name.len())];
    let is_rust = name.starts_with("_R") || name.contains("17h");
    let rust =
        || Some(format!("{:#}", rustc_demangle::try_demangle(whole).ok().filter(|_| is_rust)?));
    let cpp = || {
        whole.starts_with("_Z").then_some(())?;
        let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        cpp_demangle::Symbol::new(whole).ok()?.demangle_with_options(&options).ok()
    };
    let plain: Cow<str> = rust().or_else(cpp).map_or(whole.into(), Cow::Owned);
    match plain.char_indices().nth(MAX_NAME) {
        Some((cut, _)) => format!("{}…", &plain[..cut]).into(),
        None => plain,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_parameters_hashes_and_suffixes() {
        let names = [
            ("_ZN4shop4Cart5totalEi.cold", "shop::Cart::total"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_RNvCs1234_4shop5total", "shop::total"),
            ("mktime.part.0", "mktime"),
            ("_Z", "_Z"),
        ];
        names.into_iter().for_each(|(mangled, plain)| assert_eq!(demangle(mangled), plain));
    }
}
