//! The lines of a listing. Instructions are indented; everything else follows `//`.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::ops::Range;

use wavetank_isa::{PrintContext, Target, WaveSize, decode_strictly};
use wavetank_object::{CodeObject, CodeSection, Symbol, SymbolKind};

/// Where the comment starts, as in `llvm-objdump`.
const COMMENT_COLUMN: usize = 60;
/// `llvm-objdump` takes this many zero bytes for padding.
const SHORTEST_PADDING: usize = 8;
const FLUSH_BYTES: usize = 1 << 16;

/// Lists the code at `addresses`. A target that has only one wave size ignores `wave_size`.
pub(super) fn write(
    object: &CodeObject,
    addresses: Range<u64>,
    wave_size: Option<WaveSize>,
    out: &mut impl Write,
) -> io::Result<()> {
    let target = object.target();
    let mut listing = Listing {
        target,
        wave_size: wave_size.filter(|size| target.wave_sizes().contains(size)).unwrap_or(target.default_wave_size()),
        symbols: object.symbols(),
        kernel_wave_sizes: object.kernels().iter().map(|it| (it.entry(), it.descriptor.wave_size(target))).collect(),
        text: String::with_capacity(2 * FLUSH_BYTES),
        context: PrintContext::default(),
        out,
    };
    for section in object.code_sections() {
        let end = addresses.end.min(section.address + section.bytes.len() as u64);
        listing.section(section, addresses.start.max(section.address)..end)?;
    }
    listing.flush()
}

struct Listing<'a, W> {
    target: Target,
    /// The size that instructions are printed for.
    wave_size: WaveSize,
    /// In address order.
    symbols: &'a [Symbol],
    /// By the kernel's entry.
    kernel_wave_sizes: BTreeMap<u64, WaveSize>,
    text: String,
    context: PrintContext<'a>,
    out: &'a mut W,
}

impl<'a, W: Write> Listing<'a, W> {
    fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(self.text.as_bytes())?;
        self.text.clear();
        Ok(())
    }

    fn symbols_from(&self, address: u64) -> &'a [Symbol] {
        &self.symbols[self.symbols.partition_point(|symbol| symbol.address < address)..]
    }

    /// Decoding starts afresh at each symbol.
    fn section(&mut self, section: CodeSection<'_>, addresses: Range<u64>) -> io::Result<()> {
        if !addresses.is_empty() {
            _ = writeln!(self.text, "// {}, section {}", self.target, section.name.escape_debug());
        }
        let mut start = addresses.start;
        let mut later = self.symbols_from(start);
        while start < addresses.end {
            let here;
            (here, later) = later.split_at(later.iter().take_while(|symbol| symbol.address == start).count());
            let end = later.first().map_or(addresses.end, |symbol| symbol.address.min(addresses.end));
            self.text.push('\n');
            for symbol in here {
                // A name stays on its line, whatever it holds.
                let name = if is_printable(symbol) { &symbol.name } else { &symbol.name.escape_debug().to_string() };
                _ = writeln!(self.text, "// {start:016X} <{name}>:");
            }
            if !here.is_empty() && here.iter().all(|symbol| symbol.kind == SymbolKind::Data) {
                _ = writeln!(self.text, "// {} bytes of data", end - start);
            } else {
                self.instructions(&section.bytes[(start - section.address) as usize..], start..end)?;
            }
            start = end;
        }
        Ok(())
    }

    /// The wave size of the kernel before `address`; a function that comes first gets the first kernel's.
    fn wave_size_at(&self, address: u64) -> WaveSize {
        let before = self.kernel_wave_sizes.range(..=address).next_back();
        before.or(self.kernel_wave_sizes.first_key_value()).map_or(self.wave_size, |(_, &size)| size)
    }

    /// `bytes` runs from the first address to the end of the section.
    fn instructions(&mut self, bytes: &[u8], addresses: Range<u64>) -> io::Result<()> {
        let own_wave_size = self.wave_size_at(addresses.start);
        let (mut offset, length) = (0, (addresses.end - addresses.start) as usize);
        self.context = PrintContext::default();
        while offset < length {
            let zeros = bytes[offset..length].iter().take_while(|&&byte| byte == 0).count() & !3;
            if zeros >= SHORTEST_PADDING {
                _ = writeln!(self.text, "// {zeros} zero bytes");
                offset += zeros;
            } else {
                offset += self.line(own_wave_size, &bytes[offset..], addresses.start + offset as u64);
            }
            if self.text.len() >= FLUSH_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    /// Adds one instruction, or what stands in for bytes that are none, and returns its size.
    fn line(&mut self, own_wave_size: WaveSize, bytes: &[u8], address: u64) -> usize {
        let comment_start = self.text.len() + COMMENT_COLUMN;
        self.text.push('\t');
        let mut unlabelled_target = None;
        let decoded = decode_strictly(self.target, self.wave_size, bytes);
        let size = match (&decoded, bytes.first_chunk()) {
            (Ok(instruction), _) => {
                let target = instruction.branch_target(address);
                let branch_label = target.and_then(|target| self.label_at(target));
                unlabelled_target = target.filter(|_| branch_label.is_none());
                instruction.print(PrintContext { branch_label, ..self.context }, &mut self.text);
                self.context.advance(instruction);
                usize::from(instruction.size)
            }
            (Err(_), Some(word)) => {
                _ = write!(self.text, ".long {:#010x}", u32::from_le_bytes(*word));
                word.len()
            }
            (Err(_), None) => {
                let list: Vec<String> = bytes.iter().map(|byte| format!("{byte:#04x}")).collect();
                _ = write!(self.text, ".byte {}", list.join(", "));
                bytes.len()
            }
        };
        const SPACES: &str = "                                                            ";
        self.text.push_str(&SPACES[..comment_start.saturating_sub(self.text.len()).max(1)]);
        self.text.push_str("// ");
        self.hex(address, 12);
        self.text.push(':');
        for word in bytes[..size].as_chunks().0 {
            self.text.push(' ');
            self.hex(u32::from_le_bytes(*word).into(), 8);
        }
        if let Some(target) = unlabelled_target {
            self.text.push_str(" -> ");
            self.hex(target, 12);
        }
        if own_wave_size != self.wave_size
            && let (Ok(shown), Ok(own)) = (&decoded, decode_strictly(self.target, own_wave_size, bytes))
            && own.to_string() != shown.to_string()
        {
            _ = write!(self.text, " wave{}: {own}", own_wave_size.lanes());
        }
        self.text.push('\n');
        size
    }

    /// `llvm-objdump` names a branch's target only by a label without a type, the first in alphabetical order.
    fn label_at(&self, address: u64) -> Option<&'a str> {
        let here = self.symbols_from(address).iter().take_while(|symbol| symbol.address == address);
        here.filter(|symbol| symbol.kind == SymbolKind::Label && is_printable(symbol)).map(|label| &*label.name).min()
    }

    fn hex(&mut self, value: u64, width: u32) {
        let digit = |index: u32| char::from(b"0123456789ABCDEF"[(value >> (4 * index) & 15) as usize] & 0x7f);
        for index in (0..width).rev() {
            self.text.push(digit(index));
        }
    }
}

fn is_printable(symbol: &Symbol) -> bool {
    !symbol.name.bytes().any(|byte| byte.is_ascii_control())
}
