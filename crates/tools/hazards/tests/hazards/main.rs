//! The rules, on short runs of assembly. `wavetank-lint`'s tests compare them with LLVM's.

mod registers;
mod rules;
mod wait_states;
mod waits;

use std::fmt::Write;
use std::fs;
use std::process::Command;

use anyhow::Result;
use wavetank_hazards::{Hazard, HazardKind, Options, Pending, advance};
use wavetank_ir::Location;
use wavetank_isa::Family::{self, *};
use wavetank_object::CodeObject;

const GFX9: &[Family] = &[Gfx900, Gfx906, Gfx908, Gfx90a, Gfx942, Gfx950];
const GFX94X: &[Family] = &[Gfx942, Gfx950];
const GFX10_11: &[Family] = &[Gfx101x, Gfx103x, Gfx110x, Gfx115x];
const BEFORE_GFX12: &[Family] = &[Gfx900, Gfx90a, Gfx950, Gfx101x, Gfx103x, Gfx110x, Gfx115x];
const GFX12: &[Family] = &[Gfx120x, Gfx1250];

/// Instructions that the cases name by one word.
const WORDS: &[(&str, &str)] = &[
    ("LOAD1", "global_load_dword v1, v[8:9], off"),
    ("LOAD2", "global_load_dword v2, v[8:9], off"),
    ("STORE", "global_store_dword v[8:9], v7, off"),
    ("READ1", "ds_read_b32 v1, v8"),
    ("READ2", "ds_read_b32 v2, v8"),
    ("WRITE", "ds_write_b32 v8, v7"),
    ("FLAT1", "flat_load_dword v1, v[8:9]"),
    ("APERTURE", "s_mov_b64 s[4:5], src_shared_base"),
    ("SCALAR1", "s_load_dword s1, s[8:9], 0"),
    ("SCALAR2", "s_load_dword s2, s[8:9], 0"),
    ("USE1", "v_mov_b32 v0, v1"),
    ("DMA", "buffer_load_dword v8, s[8:11], 0 offen lds"),
];

/// Assembles programs whose instructions are separated by `;`, and may be repeated: `3*LOAD1`.
fn code(family: Family, programs: &[&str]) -> Result<Vec<Vec<u8>>> {
    let mut source = String::new();
    for program in programs {
        source += ".long 2f - 1f\n1:\n";
        for text in program.split("; ") {
            let (count, text) = text.split_once('*').unwrap_or(("1", text));
            let text = WORDS.iter().find(|word| word.0 == text).map_or(text, |word| word.1);
            writeln!(source, ".rept {count}\n{text}\n.endr")?;
        }
        source += "2:\n";
    }
    let target = family.representative();
    let true16 = if target.has_true16() { "-mattr=+real-true16" } else { "" };
    let flags = format!("-triple=amdgcn-amd-amdhsa -mcpu={target} {true16} -filetype=obj a.s -o -");
    let object = CodeObject::parse(wavetank_test_support::cached((&source, &flags), |folder| {
        fs::write(folder.join("a.s"), &source)?;
        wavetank_test_support::run(Command::new("llvm-mc-22").current_dir(folder).args(flags.split_whitespace()))
    })?)?;
    let mut rest = object.code_sections().next().map_or(&[][..], |section| section.bytes);
    let next = || {
        let size = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
        Some(rest.split_off(..size as usize)?.to_vec())
    };
    let assembled = Vec::from_iter(std::iter::from_fn(next));
    assert_eq!(assembled.len(), programs.len());
    Ok(assembled)
}

fn run(family: Family, code: &[u8], pending: &mut Pending) -> Vec<Hazard> {
    let target = family.representative();
    advance(target, Location::entry(0x100, target.default_wave_size().lanes() as usize, 0), code, pending)
}

/// Checks that each program has one hazard of that kind whose help has the text, or none if there is no text.
fn expect(family: Family, kind: HazardKind, cases: &[(String, String)]) -> Result<()> {
    let programs = code(family, &Vec::from_iter(cases.iter().map(|case| case.0.as_str())))?;
    for (code, (text, help)) in programs.iter().zip(cases) {
        let found = run(family, code, &mut Pending::default().with(Options { lds: true, ..Options::default() }));
        assert_eq!(found.len(), usize::from(!help.is_empty()), "{family}: {text}: {found:#?}");
        assert!(found.iter().all(|it| it.kind == kind && it.help.contains(help)), "{family}: {text}: {found:#?}");
    }
    Ok(())
}
