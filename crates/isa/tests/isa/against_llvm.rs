//! Every opcode number, then every table row with varied operands.
//!
//! Three rules hold for each encoding: what both decode, they print alike; what we decode, LLVM decodes; and what we
//! refuse, LLVM's assembler cannot produce. `WAVETANK_ISA_VARIATIONS` deepens the run and extends it to all targets.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use wavetank_isa::{Encoding, Family, Generation, Instruction, Opcode, Target, WaveSize, decode};

use crate::llvm_mc::{LlvmMc, looks_like_marker};
use crate::probes;

const QUICK_VARIATIONS: usize = 8;

fn deep_variations() -> Option<usize> {
    std::env::var("WAVETANK_ISA_VARIATIONS").ok().map(|text| text.parse().expect("a number of variations"))
}

fn decode_words(llvm: LlvmMc, words: &[u32]) -> Option<Instruction> {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    decode(llvm.target, llvm.wave_size, &bytes).ok()
}

fn opcodes(instruction: &Instruction) -> Vec<Opcode> {
    instruction.components().map_or(vec![instruction.opcode], |halves| halves.map(|half| half.opcode).to_vec())
}

/// Changes one field or bit, favouring the values that mean something special.
fn mutate(words: &mut [u32], random: &mut SmallRng) {
    const CODES: [u32; 16] = [0, 102, 106, 108, 124, 125, 126, 127, 128, 233, 234, 248, 249, 250, 254, 255];
    const LITERALS: [u32; 8] = [0, 1, 0xffff_ffff, 0xfff0, 0x3c00, 0x3f80, 0x3f80_0000, 0x3ff0_0000];
    let index = random.random_range(0..words.len());
    let (start, width, value) = match random.random_range(0..16) {
        0..=6 => (random.random_range(0..32), 1, random.random()),
        7..=10 => (random.random_range(0..4) * 8, 8, random.random()),
        11..=12 => (random.random_range(0..3) * 9, 9, random.random()),
        13..=14 => (random.random_range(0..3) * 9, 9, *CODES.choose(random).unwrap()),
        _ => (0, 32, if random.random() { random.random() } else { *LITERALS.choose(random).unwrap() }),
    };
    let mask = u32::MAX >> (32 - width) << start;
    words[index] = if width == 1 { words[index] ^ mask } else { words[index] & !mask | value << start & mask };
}

/// Walks at random from `seed` through encodings of the same row, and notes some refused neighbours on the way.
fn vary(llvm: LlvmMc, seed: &Instruction, random: &mut SmallRng, encodings: &mut Vec<Vec<u32>>) {
    let mut current = *seed;
    let mut refused = None;
    let steps = random.random_range(2..40);
    // The first source's code announces SDWA or DPP; one start in three takes such a form.
    let extension = [0xf9, 0xfa, 0xe9, 0xea].choose(random).filter(|_| random.random_ratio(1, 3));
    for step in 0..steps {
        let mut words = current.words().to_vec();
        words.extend([0x0606_0000 & random.random::<u32>(), random.random(), random.random()]);
        match extension.filter(|_| step == 0) {
            Some(code) => {
                let word = &mut words[usize::from(matches!(seed.encoding, Encoding::Vop3 | Encoding::Vop3p))];
                *word = *word & !0x1ff | code;
                words[current.words().len()] &= 0x0006_0000;
            }
            None => mutate(&mut words[..current.words().len()], random),
        }
        match decode_words(llvm, &words) {
            Some(next)
                if opcodes(&next).contains(&opcodes(seed)[0]) || opcodes(&next).last() == opcodes(seed).last() =>
            {
                current = next;
            }
            Some(_) => {}
            None => {
                refused = Some(words[..current.words().len() + usize::from(step == 0 && extension.is_some())].to_vec())
            }
        }
    }
    encodings.push(current.words().to_vec());
    encodings.extend(refused.filter(|words| random.random_ratio(1, 2) && !has_reserved_sdwa_select(words)));
}

/// LLVM's printer has undefined behaviour on these.
fn has_reserved_sdwa_select(words: &[u32]) -> bool {
    let reserved = |word: u32| [8, 16, 24].iter().any(|start| word >> start & 7 == 7) || word >> 11 & 3 == 3;
    matches!(*words, [first, second, ..] if first & 0x8000_01ff == 0xf9 && reserved(second))
}

/// gfx12 has register halves, but LLVM's default syntax for it has none.
fn needs_real_true16(llvm: LlvmMc, text: &str) -> bool {
    let has_only_true16_syntax = [".l", ".h", "v_mov_b16", "v_swap_b16"].iter().any(|mark| text.contains(mark));
    llvm.target.generation() == Generation::Gfx12 && has_only_true16_syntax
}

/// Returns the rows on which we agreed with LLVM, and adds every breach of the rules to `faults`.
fn compare(llvm: LlvmMc, encodings: &[Vec<u32>], faults: &mut Vec<String>) -> BTreeSet<Opcode> {
    let mut agreed = BTreeSet::new();
    let (mut refused, mut true16) = (Vec::new(), Vec::new());
    for (words, theirs) in encodings.iter().zip(llvm.disassemble(encodings)) {
        // LLVM marks an operand that the instruction cannot have with a comment.
        let is_flagged = theirs.as_ref().is_some_and(|text| text.contains("/*"));
        let theirs = theirs.map(|text| text.split(';').next().unwrap().trim_end().to_owned());
        let Some(ours) = decode_words(llvm, words).filter(|ours| ours.words().len() == words.len()) else {
            refused.extend(theirs.filter(|_| !is_flagged).map(|text| (words, text)));
            continue;
        };
        let text = ours.to_string();
        if Some(&text) == theirs.as_ref() {
            agreed.extend(opcodes(&ours));
        } else if !llvm.real_true16 && needs_real_true16(llvm, &text) {
            true16.push(words.clone());
        } else if !is_flagged {
            faults.push(format!("{} {words:08x?}: we print `{text}`, LLVM {theirs:?}", llvm.target));
        }
    }
    let texts: Vec<&str> = refused.iter().map(|(_, text)| text.as_str()).collect();
    for ((words, text), assembled) in refused.iter().zip(llvm.assemble(&texts)) {
        if assembled.as_ref() == Some(words) {
            faults.push(format!("{} {words:08x?}: we refuse `{text}`", llvm.target));
        }
    }
    if !true16.is_empty() {
        agreed.extend(compare(LlvmMc { real_true16: true, ..llvm }, &true16, faults));
    }
    agreed
}

fn check(llvm: LlvmMc, variations: usize, faults: &mut Vec<String>) {
    let mut encodings = probes::all(llvm.target);
    let mut seeds = BTreeMap::new();
    for instruction in encodings.iter().filter_map(|words| decode_words(llvm, words)) {
        seeds.entry((opcodes(&instruction), instruction.encoding, instruction.size)).or_insert(instruction);
    }

    // Whatever LLVM makes of a probe, even one that it could not assemble again, the tables must have its mnemonic.
    let known: BTreeSet<&str> = llvm.target.opcodes().map(Opcode::mnemonic).collect();
    encodings.retain(|words| decode_words(llvm, words).is_none());
    for text in llvm.disassemble(&encodings).into_iter().flatten() {
        let mnemonic = text.split(' ').next().unwrap();
        let bare =
            ["_dpp", "_sdwa", "_e32", "_e64"].iter().fold(mnemonic, |name, suffix| name.trim_end_matches(suffix));
        if !known.contains(bare) {
            faults.push(format!("{}: the tables lack {bare}", llvm.target));
        }
    }

    let mut random = SmallRng::seed_from_u64(u64::from(llvm.target.elf_machine() + llvm.wave_size.lanes()));
    let mut encodings: Vec<Vec<u32>> = seeds.values().map(|seed| seed.words().to_vec()).collect();
    for seed in seeds.values() {
        (0..variations).for_each(|_| vary(llvm, seed, &mut random, &mut encodings));
    }
    encodings.retain(|words| !looks_like_marker(words));
    let agreed = compare(llvm, &encodings, faults);
    for opcode in llvm.target.opcodes().filter(|opcode| opcode.exists_on(llvm.target, llvm.wave_size)) {
        if !agreed.contains(&opcode) {
            faults.push(format!("{}: LLVM confirmed no encoding of {}", llvm.target, opcode.mnemonic()));
        }
    }
    println!("{} {:?}: {} rows, {} encodings", llvm.target, llvm.wave_size, agreed.len(), encodings.len());
}

/// The first processor gets varied operands; of the others, those with another set of rows get every opcode.
fn check_family(family: Family) {
    let mut faults = Vec::new();
    let mut sets = BTreeSet::new();
    for target in family.targets() {
        let is_first = sets.is_empty();
        let is_new = sets.insert(Target::opcodes(target).collect::<Vec<_>>());
        let variations = if is_first { deep_variations().unwrap_or(QUICK_VARIATIONS) } else { 1 };
        if is_new || deep_variations().is_some() {
            check(LlvmMc::new(target, target.default_wave_size()), variations, &mut faults);
        }
        if is_first && target.wave_sizes().len() == 2 {
            check(LlvmMc::new(target, WaveSize::Wave64), variations / 4, &mut faults);
        }
    }
    assert!(faults.is_empty(), "{} differences from LLVM:\n{}", faults.len(), faults.join("\n"));
}

macro_rules! family_tests {
    ($($name:ident $family:ident),*) => {
        $(#[test] fn $name() { check_family(Family::$family) })*
    };
}

family_tests!(
    gfx900 Gfx900, gfx906 Gfx906, gfx908 Gfx908, gfx90a Gfx90a, gfx942 Gfx942, gfx950 Gfx950, gfx101x Gfx101x,
    gfx103x Gfx103x, gfx110x Gfx110x, gfx115x Gfx115x, gfx120x Gfx120x, gfx1250 Gfx1250
);
