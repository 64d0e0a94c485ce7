//! Compiling C for a GPU, and reading the machine code back.

use std::fs;
use std::process::Command;

use anyhow::Result;
use wavetank_isa::{Instruction, Target, WaveSize, decode};
use wavetank_object::CodeObject;

use crate::tools;

pub const FOR_GPU: &str = "--target=amdgcn-amd-amdhsa -nogpulib";

/// Compiles and links one file. clang tells the language from `name`.
pub fn compile(name: &str, source: &str, flags: &str) -> Result<CodeObject> {
    let flags = format!("{FOR_GPU} {flags} -c {name} -o a.o");
    let bytes = tools::cached((source, &flags), |folder| {
        fs::write(folder.join(name), source)?;
        tools::run(Command::new("clang-22").current_dir(folder).args(flags.split_whitespace()))?;
        tools::run(Command::new("ld.lld-22").current_dir(folder).args(["-shared", "--no-undefined", "a.o"]))?;
        Ok(fs::read(folder.join("a.out"))?)
    })?;
    Ok(CodeObject::parse(bytes)?)
}

/// Each instruction with its offset. Words that are no instruction are passed over.
pub fn instructions(target: Target, wave_size: WaveSize, bytes: &[u8]) -> impl Iterator<Item = (usize, Instruction)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        while offset < bytes.len() {
            let (start, decoded) = (offset, decode(target, wave_size, &bytes[offset..]));
            offset += decoded.as_ref().map_or(4, |instruction| instruction.size.into());
            if let Ok(instruction) = decoded {
                return Some((start, instruction));
            }
        }
        None
    })
}
