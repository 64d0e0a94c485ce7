//! The symbols and source lines of the host's own executables and libraries.

use std::path::Path;

use object::{Object, ObjectSymbol};

use crate::lines::Lines;
use crate::{SourceLine, Symbol, SymbolKind, Symbols};

/// Libraries of kernels run to gigabytes, and have no lines.
const LARGEST_FILE: u64 = 1 << 29;

/// An ELF file for the host.
pub struct HostFile {
    bytes: Vec<u8>,
    symbols: Symbols,
    lines: Lines,
}

impl HostFile {
    /// `None` if it can't be read.
    pub fn read(path: &Path) -> Option<Self> {
        std::fs::metadata(path).ok().filter(|file| file.len() <= LARGEST_FILE)?;
        let bytes = std::fs::read(path).ok()?;
        let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*bytes).ok()?;
        let all = file.symbols().chain(file.dynamic_symbols());
        let functions = all.filter(|it| it.is_definition() && it.kind() == object::SymbolKind::Text && it.size() != 0);
        let functions = functions.filter_map(|it| {
            let name = it.name().ok()?.into();
            Some(Symbol { name, address: it.address(), size: it.size(), kind: SymbolKind::Function })
        });
        let symbols = Symbols::new(functions.collect());
        Some(Self { bytes, symbols, lines: Lines::default() })
    }

    /// Its functions.
    pub fn symbols(&self) -> &Symbols {
        &self.symbols
    }

    /// The line of an address and of the calls inlined around it, innermost first.
    pub fn source_lines(&self, address: u64) -> Vec<SourceLine> {
        self.lines.at(&self.bytes, address).unwrap_or_default()
    }
}
