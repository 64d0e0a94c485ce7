//! LLVM 22 cures the hazards of `llvm.txt`. Its output must be clean, and must not be without any part of the cure.

use std::fs;
use std::process::Command;

use anyhow::Result;
use wavetank_isa::{Instruction, WaveSize, decode};
use wavetank_lint::{Code, Graph, Routine};
use wavetank_object::CodeObject;
use wavetank_test_support::{cached, run};

/// A module with one kernel. `V[8]` in its body stands for the eight registers from v8.
fn module(body: &str) -> String {
    let mut body = body.replace(" EXEC", ", implicit $exec").replace(" FLOAT", ", implicit $mode, implicit $exec");
    for first in (0..32).step_by(8) {
        let names = Vec::from_iter((first..first + 8).map(|number| format!("vgpr{number}")));
        body = body.replace(&format!("V[{first}]"), &format!("${}", names.join("_")));
    }
    let body = body.replace('\n', "\n  ");
    format!(
        "---\nname: f\nmachineFunctionInfo: {{ isEntryFunction: true }}\nbody: |\n  bb.0:\n  {body}\n  S_ENDPGM 0\n...\n"
    )
}

/// Runs some passes, and then only writes the code.
fn compile(module: &str, flags: &str, passes: &str) -> Result<CodeObject> {
    let bytes = cached((module, flags, passes), |folder| {
        fs::write(folder.join("a.mir"), module)?;
        let llc = |rest: &str| {
            let arguments = format!("-mtriple=amdgcn-amd-amdhsa {flags} {rest}");
            run(Command::new("llc-22").current_dir(folder).args(arguments.split_whitespace()))
        };
        llc(&format!("-run-pass={passes} a.mir -o b.mir"))?;
        llc("-start-after=branch-relaxation -filetype=obj b.mir -o -")
    })?;
    Ok(CodeObject::parse(bytes)?)
}

/// An instruction with one wait state fewer.
fn weakened(instruction: &Instruction) -> Option<Instruction> {
    let is_long_nop = instruction.name() == "s_nop" && instruction.modifiers.simm16 > 0;
    let shorter = (instruction.words()[0] - 1).to_le_bytes();
    decode(instruction.target, instruction.wave_size, &shorter).ok().filter(|_| is_long_nop)
}

fn check(title: &str, body: &str) -> Result<()> {
    let words = Vec::from_iter(title.split(' '));
    let has = |word| words[2..].contains(&word);
    let is_wave64 = has("wave64") || words[1].starts_with("gfx9");
    let mut flags = format!("-mcpu={} -mattr=+wavefrontsize{}", words[1], if is_wave64 { 64 } else { 32 });
    flags += if has("xnack") { ",+xnack" } else { ",-xnack" };
    flags += if has("expert") { " -amdgpu-expert-scheduling-mode" } else { "" };
    let waits = if has("waits") || has("expert") { "si-insert-waitcnts," } else { "" };
    let plain = compile(&module(body), &flags, "none")?;
    let cured = compile(&module(body), &flags, &format!("{waits}post-RA-hazard-rec,amdgpu-wait-sgpr-hazards"))?;

    let wave_size = if is_wave64 { WaveSize::Wave64 } else { WaveSize::Wave32 };
    let routine = Routine { name: "f", entry: cured.code_sections().next().unwrap().address, wave_size, rsrc: None };
    let [plain_graph, graph] = [&plain, &cured].map(|object| Graph::new(&Code::new(object), &routine));
    for pedantic in [false, true] {
        assert_eq!(graph.flow(&routine.start(&cured, pedantic)).hazards(), [], "{title}");
    }
    let mut original = plain_graph.instructions().map(|(_, instruction)| instruction.name()).peekable();
    let inserted = graph.instructions().filter(|(_, it)| original.next_if_eq(&it.name()).is_none());
    let inserted = Vec::from_iter(inserted.filter(|(_, it)| it.name() != "s_setreg_imm32_b32"));
    assert!(!inserted.is_empty(), "{title}: LLVM sees no hazard");
    for (pc, instruction) in inserted {
        let mut mutant = graph.clone();
        mutant.replace(*pc, weakened(instruction));
        let found = [false, true].map(|pedantic| mutant.flow(&routine.start(&cured, pedantic)).hazards().len());
        assert_eq!(found, [usize::from(!has("pedantic")), 1], "{title}, with less than `{instruction}`");
    }
    Ok(())
}

#[test]
fn what_llvm_inserts_is_enough_and_all_of_it_is_needed() {
    for case in include_str!("llvm.txt").split("\n\n").skip(1) {
        let (title, body) = case.trim_end().split_once('\n').unwrap();
        check(title, body).unwrap_or_else(|error| panic!("{title}: {error:#}"));
    }
}
