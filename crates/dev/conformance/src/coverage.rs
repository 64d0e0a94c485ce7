//! How many of each family's opcodes are decoded, executed and tested: the table in `docs/results/correctness.md`.
//!
//! An opcode is counted by its mnemonic, whatever its encodings; the halves of a VOPD pair have their own.

// The decoder's tests own the probes of every opcode number, and their way through LLVM.
#[expect(dead_code, reason = "only the disassembler is needed here")]
#[path = "../../../core/isa/tests/isa/llvm_mc.rs"]
mod llvm_mc;
#[path = "../../../core/isa/tests/isa/probes.rs"]
mod probes;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rayon::prelude::*;
use wavetank_isa::{Family, Opcode, Target, decode_strictly};
use wavetank_lift::Lifter;

use crate::cases::Report;
use crate::{Setting, tools};

type Mnemonics = BTreeSet<String>;

/// One family's opcodes. Each set lies within the one before.
pub struct Coverage {
    pub family: Family,
    target: Target,
    /// Those that LLVM's disassembler gives for some opcode number.
    pub known: Mnemonics,
    /// Those that our decoder gives too.
    pub decoded: Mnemonics,
    /// Without those that only graphics shaders use.
    pub compute: Mnemonics,
    /// Those that the lifter has semantics for.
    pub executed: Mnemonics,
    /// Those that a passing case executed.
    pub tested: Mnemonics,
}

/// Measures every family, given a run of all cases.
pub fn measure(report: &Report) -> Result<Vec<Coverage>> {
    Family::ALL.par_iter().map(|&family| measure_family(family, report)).collect()
}

fn measure_family(family: Family, report: &Report) -> Result<Coverage> {
    let setting = Setting { family, wave_size: family.representative().default_wave_size() };
    let target = setting.target();
    let probes = probes::all(target);
    let known = known_to_llvm(setting, &probes)?;
    let instructions =
        probes.iter().filter_map(|words| decode_strictly(target, setting.wave_size, bytemuck::cast_slice(words)).ok());
    let opcodes: BTreeSet<Opcode> = instructions
        .flat_map(|instruction| instruction.components().unwrap_or([instruction; 2]).map(|half| half.opcode))
        .filter(|opcode| known.contains(opcode.mnemonic()))
        .collect();
    let lifter = Lifter::new(target);
    let such_that = |holds: &dyn Fn(Opcode) -> bool| -> Mnemonics {
        opcodes.iter().filter(|&&opcode| holds(opcode)).map(|opcode| opcode.mnemonic().into()).collect()
    };
    let tested = report.tested.iter().filter(|(on, _)| *on == family).map(|(_, opcode)| opcode.mnemonic());
    let tested: BTreeSet<&str> = tested.collect();
    Ok(Coverage {
        family,
        target,
        decoded: such_that(&|_| true),
        compute: such_that(&|opcode| !opcode.is_graphics_only()),
        executed: such_that(&|opcode| lifter.has_semantics(opcode)),
        tested: such_that(&|opcode| lifter.has_semantics(opcode) && tested.contains(opcode.mnemonic())),
        known,
    })
}

fn known_to_llvm(setting: Setting, probes: &[Vec<u32>]) -> Result<Mnemonics> {
    let listing = tools::cached((setting.target(), probes), |_| {
        let real_true16 = setting.target().has_true16();
        let llvm = llvm_mc::LlvmMc { target: setting.target(), wave_size: setting.wave_size, real_true16 };
        Ok(llvm.disassemble(probes).into_iter().flatten().collect::<Vec<_>>().join("::").into())
    })?;
    let bare = |word| ["_dpp", "_sdwa", "_e32", "_e64"].iter().fold(word, |word: &str, end| word.trim_end_matches(end));
    let listing = String::from_utf8(listing)?;
    Ok(listing.split("::").filter_map(|text| text.split_whitespace().next()).map(|word| bare(word).into()).collect())
}

/// The table, in Markdown. The shares are of the compute opcodes, rounded down.
pub fn table(families: &[Coverage]) -> String {
    let mut table = String::from("| Family | Measured on | Known to LLVM | Decoded | Compute | Executed | Tested |\n");
    table += "|---|---|--:|--:|--:|--:|--:|\n";
    for Coverage { family, target, known, decoded, compute, executed, tested } in families {
        let [executed, tested] = [executed, tested].map(|part| {
            let tenths = part.len() * 1000 / compute.len();
            format!("{} ({}.{}%)", part.len(), tenths / 10, tenths % 10)
        });
        let [known, decoded, compute] = [known, decoded, compute].map(BTreeSet::len);
        _ = writeln!(table, "| {family} | {target} | {known} | {decoded} | {compute} | {executed} | {tested} |");
    }
    table
}

/// The page that holds the table.
pub fn page_path() -> PathBuf {
    tools::root().join("docs/results/correctness.md")
}

/// The page, with `table` in place of its own.
pub fn page_with(table: &str) -> Result<String> {
    const START: &str = "<!-- `cargo xtask coverage` writes this table. -->\n\n";
    let page =
        fs::read_to_string(page_path()).context("cannot read docs/results/correctness.md")?.replace("\r\n", "\n");
    let (before, rest) =
        page.split_once(START).context("docs/results/correctness.md lacks the comment before its table")?;
    let (_, after) = rest.split_once("\n\n").context("docs/results/correctness.md ends at its table")?;
    Ok(format!("{before}{START}{table}\n{after}"))
}
