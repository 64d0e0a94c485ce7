//! The kernel's code: its names, its source lines and its instructions.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use wavetank_device::tool::Paused;
use wavetank_isa::{WaveSize, decode};
use wavetank_object::{CodeObject, Kernel, LineRow, SourceLine, Symbol, SymbolKind, demangle, short_name};

use crate::format::{base_and_offset, number};

const LARGEST_SOURCE: u64 = 64 << 20;
const NO_LINES: &str = "the code has no source lines here; build it with -g, or break at an address";

/// The code object of the dispatch, if it has one.
pub struct Code {
    base: u64,
    object: Option<Arc<CodeObject>>,
    rows: Vec<LineRow>,
}

/// The instructions that a breakpoint stands on.
pub struct Place {
    pub name: String,
    pub addresses: BTreeSet<u64>,
    /// The full name of the source file, for a breakpoint at a line.
    pub file: Option<String>,
}

impl Code {
    pub fn of(paused: &Paused) -> Self {
        let (base, object) = paused.running.device.code_at(paused.running.dispatch.program.code_address()).unzip();
        Self { base: base.unwrap_or(0), rows: object.iter().flat_map(|object| object.line_table()).collect(), object }
    }

    pub fn kernel(&self, paused: &Paused) -> Option<&Kernel> {
        let descriptor = paused.running.dispatch.program.code_address() - self.base;
        self.object.as_ref()?.kernels().iter().find(|it| it.descriptor_address == descriptor && it.has_metadata)
    }

    fn symbols_named(&self, name: &str) -> impl Iterator<Item = &Symbol> {
        let answers = move |it: &&Symbol| it.name == name || short_name(&it.name) == name || demangle(&it.name) == name;
        self.object.iter().flat_map(|object| object.symbols().iter()).filter(answers)
    }

    pub fn variable(&self, name: &str) -> Option<u64> {
        self.symbols_named(name).next().map(|symbol| self.base.wrapping_add(symbol.address))
    }

    fn function_at(&self, pc: u64) -> Option<&Symbol> {
        self.object.as_ref()?.symbols().function_at(pc.checked_sub(self.base)?)
    }

    /// The line of an instruction, then those of the calls that it was inlined through.
    fn lines_at(&self, pc: u64) -> &[SourceLine] {
        let offset = pc.wrapping_sub(self.base);
        let row = self.rows[..self.rows.partition_point(|row| row.range.start <= offset)].last();
        row.filter(|row| row.range.contains(&offset)).map_or(&[], |row| &row.lines)
    }

    /// An instruction's inlined lines, from the innermost one that is in the function's own file or in `file`. Code
    /// from other files, such as HIP's headers, counts as part of the line that calls it.
    pub fn frames(&self, pc: u64, file: Option<&str>) -> &[SourceLine] {
        let lines = self.lines_at(pc);
        let is_wanted =
            |line: &SourceLine| line.file == lines[lines.len() - 1].file || Some(line.file.as_str()) == file;
        &lines[lines.iter().position(is_wanted).unwrap_or(0)..]
    }

    pub fn has_lines(&self) -> Result<()> {
        ensure!(!self.rows.is_empty(), "the code has no source lines; build it with -g, or use `step`");
        Ok(())
    }

    /// The line that stands for `pc`: its own, or else the next one in the code.
    fn line_near(&self, pc: u64, file: Option<&str>) -> Result<&SourceLine> {
        let following = || self.rows.iter().find(|row| row.range.start >= pc.wrapping_sub(self.base))?.lines.last();
        self.frames(pc, file).first().or_else(following).context(NO_LINES)
    }

    /// Finds what `break` names, for a wave at `pc`.
    pub fn resolve(&self, paused: &Paused, text: &str, pc: u64, file: Option<&str>) -> Result<Place> {
        if let Ok(line) = text.parse() {
            return self.resolve_line(&self.line_near(pc, file)?.file, line);
        }
        if let Some((file, Ok(line))) = text.rsplit_once(':').map(|(file, line)| (file, line.parse())) {
            return self.resolve_line(file, line);
        }
        let (name, offset) = base_and_offset(text.trim_start_matches('*'))?;
        let starts: Vec<u64> = match number(name) {
            Ok(address) if address < self.base => vec![self.base.wrapping_add(address)],
            Ok(address) => vec![address],
            Err(_) => {
                let code = self.symbols_named(name).filter(|symbol| symbol.kind != SymbolKind::Data);
                code.map(|symbol| self.base.wrapping_add(symbol.address)).collect()
            }
        };
        ensure!(!starts.is_empty(), "the code has no function or label `{name}`; if it was inlined, break at its line");
        let addresses = starts.iter().map(|start| start.wrapping_add(offset));
        let addresses: BTreeSet<_> = addresses.filter(|&it| self.is_instruction(paused, it)).collect();
        let first = *addresses.first().with_context(|| format!("no instruction starts at {text}"))?;
        Ok(Place { name: self.name_of(first), addresses, file: None })
    }

    fn resolve_line(&self, file: &str, line: u32) -> Result<Place> {
        ensure!(!self.rows.is_empty(), NO_LINES);
        let tail = Path::new(file).strip_prefix(".").unwrap_or(Path::new(file));
        let in_file = |found: &&SourceLine| Path::new(&found.file).ends_with(tail);
        let (mut addresses, mut full_name) = (BTreeSet::new(), None);
        for LineRow { range, lines } in &self.rows {
            if let Some(found) = lines.iter().find(|it| in_file(it) && it.line == line) {
                addresses.insert(self.base.wrapping_add(range.start));
                full_name = Some(&found.file);
            }
        }
        if addresses.is_empty() {
            let known = self.rows.iter().flat_map(|row| &row.lines).filter(in_file).map(|found| found.line);
            match known.min_by_key(|known| (known.abs_diff(line), *known < line)) {
                Some(nearest) => bail!("line {line} of {file} has no instructions; the nearest that has is {nearest}"),
                None => bail!("none of the code comes from a file `{file}`"),
            }
        }
        Ok(Place { name: format!("{file}:{line}"), addresses, file: full_name.cloned() })
    }

    /// Decodes from the start of the function, where that is known.
    fn is_instruction(&self, paused: &Paused, address: u64) -> bool {
        let in_code = |object: &Arc<CodeObject>| {
            let offset = address.wrapping_sub(self.base);
            object.code_sections().any(|it| offset.wrapping_sub(it.address) < it.bytes.len() as u64)
        };
        if !self.object.as_ref().is_none_or(in_code) {
            return false;
        }
        let mut pc = self.function_at(address).map_or(address, |function| self.base + function.address);
        while pc < address {
            pc += instruction(paused, pc).map_or(4, |(_, size)| size);
        }
        pc == address && instruction(paused, pc).is_some()
    }

    /// `function+0x1c`, as faults and findings name it.
    pub fn name_of(&self, pc: u64) -> String {
        match self.function_at(pc) {
            Some(function) => format!("{}+{:#x}", short_name(&function.name), pc - self.base - function.address),
            None => format!("{pc:#x}"),
        }
    }

    /// That name, with the source line.
    pub fn name_and_line(&self, pc: u64) -> String {
        let line = self.frames(pc, None).first().map(|line| format!(" at {line}"));
        self.name_of(pc) + &line.unwrap_or_default()
    }

    pub fn describe(&self, paused: &Paused, pc: u64, file: Option<&str>) -> String {
        let mut text = format!("  {}\n", paused.wave.id);
        for (index, line) in self.lines_at(pc).iter().enumerate() {
            _ = writeln!(text, "  {} {line}", if index == 0 { "at" } else { "inlined at" });
        }
        let source = self.frames(pc, file).first().and_then(|line| excerpt(line, 0).ok());
        text + &source.unwrap_or_default() + &self.disassemble(paused, pc, 1)
    }

    pub fn source_around(&self, pc: u64, file: Option<&str>) -> Result<String> {
        excerpt(self.line_near(pc, file)?, 5)
    }

    pub fn disassemble(&self, paused: &Paused, first: u64, count: u64) -> String {
        let (mut pc, mut text) = (first, String::new());
        for _ in 0..count {
            let (shown, size) = instruction(paused, pc).unwrap_or(("(no instruction)".into(), 4));
            _ = writeln!(text, "{} {}: {shown}", if pc == first { "=>" } else { "  " }, self.name_of(pc));
            pc = pc.wrapping_add(size);
        }
        text
    }
}

/// The text and size of the instruction at `pc`.
pub fn instruction(paused: &Paused, pc: u64) -> Option<(String, u64)> {
    let wave_size = if paused.wave.lanes() == 64 { WaveSize::Wave64 } else { WaveSize::Wave32 };
    let decoded = decode(
        paused.running.device.gpu().target,
        wave_size,
        &paused.running.device.memory().pin().code(pc, wavetank_isa::LONGEST_INSTRUCTION)?,
    )
    .ok()?;
    Some((decoded.to_string(), decoded.size.into()))
}

/// A source line with its number, and `margin` lines on each side.
fn excerpt(SourceLine { file, line, .. }: &SourceLine, margin: u32) -> Result<String> {
    let unreadable = || format!("cannot read {file}");
    let metadata = fs::metadata(file).with_context(unreadable)?;
    ensure!(metadata.is_file() && metadata.len() <= LARGEST_SOURCE, "{file} isn't a source file");
    let (bytes, mut text) = (fs::read(file).with_context(unreadable)?, String::new());
    for (number, source) in (1u32..).zip(String::from_utf8_lossy(&bytes).lines()) {
        if number.abs_diff(*line) <= margin {
            let mark = if number == *line && margin != 0 { '>' } else { ' ' };
            let source = source.replace('\t', "    ").replace(char::is_control, " ");
            _ = writeln!(text, "{mark}{number:>5} | {source}");
        }
    }
    Ok(text)
}
