//! What `inspect` and `disasm` show of SPIR-V, which has no machine code until a runtime compiles it.

use std::io::Write;

use anyhow::{Result, anyhow, ensure};
use rspirv::binary::{Consumer, Disassemble, ParseAction, parse_bytes};
use rspirv::dr::{Instruction, ModuleHeader, Operand};
use rspirv::spirv::Op;
use wavetank_object::{File, SPIRV, demangle};

use crate::inspect::printable;

const HEADER_BYTES: usize = 20;

/// A module's instructions. rspirv's own loader refuses the untyped variables that hipcc writes.
#[derive(Default)]
struct Module(Vec<Instruction>);

impl Consumer for Module {
    fn initialize(&mut self) -> ParseAction {
        ParseAction::Continue
    }

    fn finalize(&mut self) -> ParseAction {
        ParseAction::Continue
    }

    fn consume_header(&mut self, _: ModuleHeader) -> ParseAction {
        ParseAction::Continue
    }

    fn consume_instruction(&mut self, instruction: Instruction) -> ParseAction {
        self.0.push(instruction);
        ParseAction::Continue
    }
}

/// rspirv trusts each instruction's count of words, which is in the high half of its first.
fn has_whole_instructions(module: &[u8]) -> bool {
    let mut at = HEADER_BYTES;
    while let Some(&[_, _, low, high]) = module.get(at..at + 4) {
        at += 4 * usize::from(u16::from_le_bytes([low, high]).max(1));
    }
    at == module.len()
}

/// All of a file's SPIR-V.
#[derive(Default)]
pub struct Modules(Vec<Module>);

impl Modules {
    pub fn of(file: &File) -> Result<Modules> {
        let parse = |bytes: Vec<u8>| {
            ensure!(has_whole_instructions(&bytes), "its SPIR-V is truncated or corrupt");
            let mut module = Module::default();
            parse_bytes(bytes, &mut module).map_err(|error| anyhow!("its SPIR-V cannot be read: {error}"))?;
            Ok(module)
        };
        file.spirv()?.into_iter().map(parse).collect::<Result<_>>().map(Modules)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn write_kernels(&self, out: &mut impl Write) -> Result<()> {
        let entries = self.0.iter().flat_map(|module| &module.0).filter(|it| it.class.opcode == Op::EntryPoint);
        let names = entries.flat_map(|entry| &entry.operands).filter_map(|operand| match operand {
            Operand::LiteralString(name) => Some(printable(&demangle(name))),
            _ => None,
        });
        let names: Vec<String> = names.collect();
        let plural = if names.len() == 1 { "" } else { "s" };
        writeln!(
            out,
            "{SPIRV}: {} kernel{plural} in SPIR-V, whose registers the runtime's compiler decides\n",
            names.len()
        )?;
        names.iter().enumerate().try_for_each(|(index, name)| Ok(writeln!(out, "{index}: {name}")?))
    }

    pub fn write_instructions(&self, out: &mut impl Write) -> Result<()> {
        for Module(instructions) in &self.0 {
            writeln!(out, "// {SPIRV}, a SPIR-V module\n")?;
            instructions.iter().try_for_each(|it| writeln!(out, "\t{}", printable(&it.disassemble())))?;
        }
        Ok(())
    }
}
