//! A file's code, laid out as by `llvm-objdump -d`.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use object::{LittleEndian as LE, Object, ObjectKind, ObjectSection, SectionKind, elf};

use crate::isa::{Op, decode, text};
use crate::program::{DAMAGED, Program, Symbol, little_endian};

/// This many zero bytes pass for padding.
const SHORTEST_PADDING: usize = 8;

impl Program {
    /// Writes all of its code, or one function's.
    pub fn list(&self, function: Option<&str>, out: &mut impl Write) -> Result<()> {
        let file = self.elf()?;
        let chosen = self.symbols.iter().find(|it| function == Some(&it.name) && it.is_in_code);
        ensure!(chosen.is_some() == function.is_some(), "it has no function `{}`", function.unwrap_or_default());
        let mut by_section = vec![Vec::new(); file.elf_section_table().len()];
        for symbol in self.symbols.iter().filter(|it| it.is_in_code) {
            by_section[symbol.section].push(symbol);
        }
        let all = Vec::from_iter(self.symbols.iter().filter(|it| !it.is_mark() && it.section != 0));
        let least_size = if file.elf_header().e_flags.get(LE) & elf::EF_RISCV_RVC == 0 { 4 } else { 2 };
        writeln!(out, "\n{}:\tfile format elf64-littleriscv", self.path.display())?;
        for section in file.sections().filter(|it| it.kind() == SectionKind::Text && it.size() != 0) {
            let (index, start, bytes) = (section.index().0, section.address(), section.data().context(DAMAGED)?);
            let end = start.checked_add(bytes.len() as u64).context(DAMAGED)?;
            let (mut marks, heads): (Vec<&Symbol>, Vec<_>) = by_section[index].iter().partition(|it| it.is_mark());
            marks.retain(|it| it.name.starts_with('$'));
            let wanted = match chosen {
                Some(it) if it.section != index => continue,
                Some(it) => it.address.max(start)..it.address.saturating_add(it.size.max(1)),
                None => start..end,
            };
            // The sections of an object file all start at 0.
            let names = if file.kind() == ObjectKind::Relocatable { &heads } else { &all };
            writeln!(out, "\nDisassembly of section {}:", section.name()?.escape_debug())?;
            for (head, next) in heads.iter().zip(heads.iter().skip(1).map(|it| it.address.min(end)).chain([end])) {
                if head.address < next && wanted.contains(&head.address) {
                    writeln!(out, "\n{:016x} <{}>:", head.address, head.name.escape_debug())?;
                    let mut stretch = Stretch { names, marks: &marks, least_size, known: [None; _] };
                    stretch.write(&bytes[(head.address - start) as usize..], head.address, next, out)?;
                }
            }
        }
        Ok(out.flush()?)
    }
}

/// The code from one symbol to the next.
struct Stretch<'a> {
    /// Those that can name a branch's target.
    names: &'a [&'a Symbol],
    /// Where the section's code and data begin.
    marks: &'a [&'a Symbol],
    /// It is 4 in a file that was built without C.
    least_size: usize,
    /// What `auipc` has put in each register, which gives a call's target.
    known: [Option<u64>; 32],
}

impl Stretch<'_> {
    /// `bytes` runs from `address` to the section's end.
    fn write(&mut self, mut bytes: &[u8], mut address: u64, end: u64, out: &mut impl Write) -> Result<()> {
        while address < end {
            let (earlier, later) = self.marks.split_at(self.marks.partition_point(|it| it.address <= address));
            let is_data = earlier.last().is_some_and(|it| it.name.starts_with("$d"));
            let zeros = bytes[..(end - address) as usize].iter().take_while(|&&byte| byte == 0).count();
            let (size, text) = match later.first().map_or(end, |it| it.address.min(end)) - address {
                _ if zeros >= SHORTEST_PADDING => (zeros & !3, None),
                _ if !is_data => self.instruction(bytes, address),
                4.. => (4, Some(format!(".word\t{:#010x}", little_endian(bytes, 4)))),
                2.. => (2, Some(format!(".short\t{:#06x}", little_endian(bytes, 2)))),
                _ => (1, Some(format!(".byte\t{:#04x}", bytes[0]))),
            };
            if let Some(text) = text {
                let group = if is_data || size == 1 { 1 } else { 4 - size % 4 };
                let hex = |part| format!(" {:01$x}", little_endian(part, group), 2 * group);
                let line = format!("{address:8x}:{}", String::from_iter(bytes[..size].chunks(group).map(hex)));
                writeln!(out, "{line:0$}\t{text}", line.len().max(23) | 7)?;
            } else {
                writeln!(out, "\t\t...")?;
            }
            (bytes, address) = (&bytes[size..], address + size as u64);
        }
        Ok(())
    }

    /// Its size and its text.
    fn instruction(&mut self, bytes: &[u8], address: u64) -> (usize, Option<String>) {
        let word = little_endian(bytes, 4) as u32;
        let size = match word.trailing_ones() {
            0..2 => 2,
            2..5 => 4,
            5 => 6,
            6 => 8,
            _ => Some(10 + 2 * (word as usize >> 12 & 7)).filter(|&size| size < 24).unwrap_or(1),
        };
        let Some(it) = decode(word).filter(|_| (self.least_size..=bytes.len()).contains(&size)) else {
            self.known = [None; _];
            return (if size <= bytes.len() { size } else { 1 }, Some("<unknown>".into()));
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
            let offset = format!("+{:#x}", target - symbol.address);
            Some(format!(" <{}{}>", symbol.name.escape_debug(), if target == symbol.address { "" } else { &offset }))
        });
        (size, Some(text(word, address) + &name.unwrap_or_default()))
    }
}
