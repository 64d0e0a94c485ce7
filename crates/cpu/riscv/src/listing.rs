//! A file's code, laid out as by `llvm-objdump -d`.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectKind, ObjectSection, SectionKind};

use crate::isa::{Op, decode, text};
use crate::program::{DAMAGED, Program, Symbol, little_endian};

/// This many zero bytes pass for padding.
const SHORTEST_PADDING: usize = 8;

struct Listing<'a, W> {
    /// Those that can name a branch's target.
    names: Vec<&'a Symbol>,
    /// The section's marks of code and data.
    marks: Vec<&'a Symbol>,
    /// What `auipc` has put in each register, which gives a call's target.
    known: [Option<u64>; 32],
    out: &'a mut W,
}

impl Program {
    /// Writes all of its code, or one function's.
    pub fn list(&self, function: Option<&str>, out: &mut impl Write) -> Result<()> {
        let file = self.elf()?;
        let sections = Vec::from_iter(file.sections().filter(|it| it.kind() == SectionKind::Text && it.size() != 0));
        let mut own = vec![Vec::new(); file.elf_section_table().len()];
        for symbol in &self.symbols {
            own.get_mut(symbol.section.unwrap_or(0)).context(DAMAGED)?.push(symbol);
        }
        let is_chosen = |symbol: &&Symbol| function == Some(&symbol.name);
        let exists = function.is_none() || sections.iter().any(|it| own[it.index().0].iter().any(is_chosen));
        ensure!(exists, "{} has no function `{}`", self.path.display(), function.unwrap_or_default());
        writeln!(out, "\n{}:\tfile format elf64-littleriscv", self.path.display())?;
        let names = self.symbols.iter().filter(|it| !it.is_mark() && it.section.is_some()).collect();
        let mut listing = Listing { names, marks: Vec::new(), known: [None; _], out };
        for section in sections {
            let (own, bytes) = (&own[section.index().0], section.data().context(DAMAGED)?);
            let (name, start) = (String::from_utf8_lossy(section.name_bytes()?).into_owned(), section.address());
            let end = start.checked_add(bytes.len() as u64).context(DAMAGED)?;
            let first = Symbol { address: start, name, section: None, size: 0, is_data: false };
            let (marks, mut heads): (_, Vec<_>) = own.iter().partition(|it| it.is_mark());
            heads.retain(|it: &&Symbol| (start..end).contains(&it.address));
            heads.insert(0, &first);
            let chosen = match heads.iter().copied().find(is_chosen) {
                Some(it) => it.address..it.address.saturating_add(it.size.max(1)),
                None if function.is_some() => continue,
                None => start..end,
            };
            listing.marks = marks;
            listing.marks.retain(|it| it.name.starts_with('$'));
            if file.kind() == ObjectKind::Relocatable {
                listing.names = own.iter().copied().filter(|it| !it.is_mark()).collect();
            }
            writeln!(listing.out, "\nDisassembly of section {}:", first.name.escape_debug())?;
            let ends = heads[1..].iter().map(|it| it.address).chain([end]);
            for (head, end) in
                heads.iter().zip(ends).filter(|(it, end)| it.address < *end && chosen.contains(&it.address))
            {
                writeln!(listing.out, "\n{:016x} <{}>:", head.address, head.name.escape_debug())?;
                listing.stretch(&bytes[(head.address - start) as usize..], head.address, end)?;
            }
        }
        Ok(listing.out.flush()?)
    }
}

impl<W: Write> Listing<'_, W> {
    /// `bytes` runs from `address` to the section's end.
    fn stretch(&mut self, mut bytes: &[u8], mut address: u64, end: u64) -> Result<()> {
        self.known = [None; _];
        while address < end {
            let left = (end - address) as usize;
            let later_marks = self.marks.partition_point(|it| it.address <= address);
            let is_data = self.marks[..later_marks].last().is_some_and(|it| it.name.starts_with("$d"));
            let zeros = bytes[..left].iter().take_while(|&&byte| byte == 0).count();
            let size = if zeros >= SHORTEST_PADDING && !is_data {
                writeln!(self.out, "\t\t...")?;
                zeros & !3
            } else {
                let (size, text) = match left {
                    4.. if is_data => (4, format!(".word\t{:#010x}", little_endian(bytes, 4))),
                    2.. if is_data => (2, format!(".short\t{:#06x}", little_endian(bytes, 2))),
                    _ if is_data => (1, format!(".byte\t{:#04x}", bytes[0])),
                    _ => self.instruction(bytes, address),
                };
                let group = if is_data || size == 1 { 1 } else { 4 - size % 4 };
                let groups =
                    bytes[..size].chunks(group).map(|it| format!(" {:01$x}", little_endian(it, group), 2 * group));
                let line = format!("{address:8x}:{}", String::from_iter(groups));
                writeln!(self.out, "{line:0$}\t{text}", line.len().max(23) | 7)?;
                size
            };
            (bytes, address) = (&bytes[size..], address.saturating_add(size as u64));
        }
        Ok(())
    }

    /// Its size and its text.
    fn instruction(&mut self, bytes: &[u8], address: u64) -> (usize, String) {
        let word = little_endian(bytes, 4) as u32;
        let size = match word.trailing_ones() {
            0..2 => 2,
            2..5 => 4,
            5 => 6,
            6 => 8,
            _ => Some(10 + 2 * (word as usize >> 12 & 7)).filter(|&size| size < 24).unwrap_or(1),
        };
        let Some(it) = decode(word).filter(|_| size <= bytes.len()) else {
            self.known = [None; _];
            return (if size <= bytes.len() { size } else { 1 }, "<unknown>".into());
        };
        let relative = address.wrapping_add_signed(it.imm.into());
        let target = match it.op {
            Op::Jal | Op::Beq | Op::Bne | Op::Blt | Op::Bge | Op::Bltu | Op::Bgeu => Some(relative),
            Op::Jalr if it.rs1 == 0 => Some(it.imm as u64),
            Op::Jalr => self.known[usize::from(it.rs1)].map(|base| base.wrapping_add_signed(it.imm.into())),
            _ => None,
        };
        if target.is_some() || it.op == Op::Jalr {
            self.known = [None; _];
        }
        self.known[usize::from(it.rd)] = (it.op == Op::Auipc).then_some(relative);
        let name = target.and_then(|target| {
            let symbol = self.names[..self.names.partition_point(|it| it.address <= target)].last()?;
            let offset =
                if target == symbol.address { String::new() } else { format!("+{:#x}", target - symbol.address) };
            Some(format!(" <{}{offset}>", symbol.name.escape_debug()))
        });
        (size, text(word, address) + &name.unwrap_or_default())
    }
}
