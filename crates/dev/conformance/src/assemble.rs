//! Assembling thousands of small programs with one `llvm-mc-22` process.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};

use crate::{Setting, tools};

/// A program's bytes, or why LLVM refuses it.
pub type Assembled = Result<Vec<u8>, String>;

/// Assembles each program. Only those that no earlier call has seen go to LLVM.
pub fn assemble(setting: Setting, programs: &[&str]) -> Result<Vec<Assembled>> {
    let flags = flags(setting);
    let path = tools::cache_path(("assembled", &flags));
    let stored = fs::read(&path).ok().and_then(|bytes| rmp_serde::from_slice(&bytes).ok());
    let mut known: HashMap<String, Assembled> = stored.unwrap_or_default();
    let mut new: BTreeSet<&str> = programs.iter().copied().filter(|&text| !known.contains_key(text)).collect();
    if !new.is_empty() {
        let folder = tools::work_folder()?;
        // LLVM writes nothing if any line is wrong, so the programs that it refuses are taken out for another pass.
        while !new.is_empty() {
            for (text, result) in run_llvm(folder.path(), &flags, &Vec::from_iter(new.iter().copied()))? {
                new.remove(text);
                known.entry(text.into()).or_insert(result);
            }
        }
        wavetank_files::replace(&path, &rmp_serde::to_vec(&known)?)?;
    }
    Ok(programs.iter().map(|&text| known[text].clone()).collect())
}

fn flags(setting: Setting) -> [String; 2] {
    let true16 = if setting.target().has_true16() { ",+real-true16" } else { "" };
    [format!("-mcpu={}", setting.target()), format!("-mattr=+wavefrontsize{}{true16}", setting.lanes())]
}

/// Gives the bytes of all programs, or else the errors of at least one.
fn run_llvm<'a>(folder: &Path, flags: &[String], programs: &[&'a str]) -> Result<Vec<(&'a str, Assembled)>> {
    let (mut source, mut owners) = (String::new(), Vec::new());
    for (index, &text) in programs.iter().enumerate() {
        writeln!(source, ".long .Lend{index} - .Lstart{index}\n.Lstart{index}:\n{text}\n.Lend{index}:")?;
        owners.extend(std::iter::repeat_n(text, text.split('\n').count() + 3));
    }
    fs::write(folder.join("cases.s"), source)?;
    let output = tools::output(Command::new("llvm-mc-22").current_dir(folder).args(flags).args([
        "-triple=amdgcn-amd-amdhsa",
        "-filetype=obj",
        "-o=cases.o",
        "cases.s",
    ]))?;
    if !output.status.success() {
        let messages = String::from_utf8_lossy(&output.stderr);
        let refusal = |message: &str| {
            let (position, reason) = message.strip_prefix("cases.s:")?.split_once(": error: ")?;
            let line: usize = position.split(':').next()?.parse().ok()?;
            Some((*owners.get(line - 1)?, Err(reason.into())))
        };
        let refusals: Vec<_> = messages.lines().filter_map(refusal).collect();
        ensure!(!refusals.is_empty(), "llvm-mc-22 {}: {}\n{messages}", flags.join(" "), output.status);
        return Ok(refusals);
    }
    let object = fs::read(folder.join("cases.o"))?;
    let object = object::File::parse(&*object)?;
    let mut rest = object.section_by_name(".text").context("llvm-mc-22 wrote no code")?.data()?;
    let mut next = || {
        let size = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
        Some(rest.split_off(..size as usize)?.to_vec())
    };
    programs.iter().map(|&text| Ok((text, Ok(next().context("a program leaves the code section")?)))).collect()
}
