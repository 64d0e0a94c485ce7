//! Every opcode number, then every table row with varied operands.
//!
//! Three rules hold for each encoding: what both decode, they print alike; what we decode, LLVM decodes; and what we
//! refuse, LLVM's assembler cannot produce. `WAVETANK_ISA_VARIATIONS` deepens the run and extends it to all targets.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use wavetank_isa::{
    DppControl, Encoding, Family, Generation, Instruction, Modifiers, Opcode, Target, Value, WaveSize, decode_strictly,
};

use crate::llvm_mc::{LlvmMc, looks_like_marker};
use crate::probes;

const QUICK_VARIATIONS: usize = 4;
/// Literals that some operand types could have as inline constants.
const SPECIAL_LITERALS: [u32; 8] = [1, 0xffff_ffff, 0xfff0, 0x3c00, 0x3c00_3c00, 0x3f80, 0x3f80_0000, 0x3ff0_0000];

fn deep_variations() -> Option<usize> {
    std::env::var("WAVETANK_ISA_VARIATIONS").ok().map(|text| text.parse().expect("a number of variations"))
}

fn decode_words(llvm: LlvmMc, words: &[u32]) -> Option<Instruction> {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    decode_strictly(llvm.target, llvm.wave_size, &bytes).ok()
}

fn opcodes(instruction: &Instruction) -> Vec<Opcode> {
    instruction.components().map_or(vec![instruction.opcode], |halves| halves.map(|half| half.opcode).to_vec())
}

/// Tells apart the rows, and each row's short, long, SDWA, DPP16 and DPP8 forms.
fn form(instruction: &Instruction) -> (Vec<Opcode>, Encoding, [bool; 4]) {
    let Modifiers { sdwa, dpp, .. } = instruction.modifiers;
    let is_dpp8 = dpp.is_some_and(|dpp| matches!(dpp.control, DppControl::Lanes8(_)));
    let is_vopd3 = instruction.words()[0] >> 24 == 0xcf;
    (opcodes(instruction), instruction.encoding, [sdwa.is_some(), dpp.is_some(), is_dpp8, is_vopd3])
}

fn literal(random: &mut SmallRng) -> u32 {
    if random.random() { random.random() } else { *SPECIAL_LITERALS.choose(random).unwrap() }
}

/// Changes one field or bit, favouring the values that mean something special.
fn mutate(words: &mut [u32], random: &mut SmallRng) {
    const CODES: [u32; 16] = [0, 102, 106, 108, 124, 125, 126, 127, 128, 233, 234, 248, 249, 250, 254, 255];

    let index = random.random_range(0..words.len());
    let (start, width, value) = match random.random_range(0..16) {
        0..=6 => (random.random_range(0..32), 1, random.random()),
        7..=10 => (random.random_range(0..4) * 8, 8, random.random()),
        11..=12 => (random.random_range(0..3) * 9, 9, random.random()),
        13..=14 => (random.random_range(0..3) * 9, 9, *CODES.choose(random).unwrap()),
        _ => (0, 32, literal(random)),
    };
    let mask = u32::MAX >> (32 - width) << start;
    words[index] = if width == 1 { words[index] ^ mask } else { words[index] & !mask | value << start & mask };
}

/// Walks at random from `seed` through encodings of the same form, and notes some refused neighbours on the way.
fn vary(llvm: LlvmMc, seed: &Instruction, random: &mut SmallRng, encodings: &mut Vec<Vec<u32>>) {
    let (mut current, mut refused) = (*seed, None);
    for _ in 0..random.random_range(2..40) {
        let mut words = current.words().to_vec();
        mutate(&mut words, random);
        let length = words.len();
        words.extend([literal(random), literal(random)]);
        match decode_words(llvm, &words) {
            Some(next) if form(&next) == form(seed) => current = next,
            Some(_) => {}
            None => refused = Some(words[..length].to_vec()),
        }
    }
    encodings.push(current.words().to_vec());
    encodings.extend(refused.filter(|words| random.random_ratio(1, 3) && !has_reserved_sdwa_select(words)));
}

/// `seed` with each of the special literals for its first source.
fn literal_forms(seed: &Instruction) -> Vec<Vec<u32>> {
    let Some(index) = first_source_word(seed)
        .filter(|_| seed.words().len() <= 2 && seed.modifiers.dpp.is_none() && seed.modifiers.sdwa.is_none())
    else {
        return Vec::new();
    };
    SPECIAL_LITERALS.iter().map(|&literal| with_extra_word(seed, index, (0xff, literal))).collect()
}

/// Which dword holds the first source, in the vector encodings where it can announce another dword.
fn first_source_word(seed: &Instruction) -> Option<usize> {
    match seed.encoding {
        Encoding::Vop1 | Encoding::Vop2 | Encoding::Vopc => Some(0),
        Encoding::Vop3 | Encoding::Vop3p if seed.target.generation() >= Generation::Gfx11 => Some(1),
        _ => None,
    }
}

fn with_extra_word(seed: &Instruction, index: usize, (code, extra_word): (u32, u32)) -> Vec<u32> {
    let mut words = seed.words()[..=index].to_vec();
    words[index] = words[index] & !0x1ff | code;
    words.push(extra_word);
    words
}

/// `seed` with SDWA, DPP16 and DPP8, whether it has them or not: its first source's code announces them.
fn extended_forms(seed: &Instruction) -> Vec<Vec<u32>> {
    let Some(index) = first_source_word(seed) else { return Vec::new() };
    let sdwa = (seed.target.generation() <= Generation::Gfx10).then_some((0xf9, 0x0006_0600));
    let dpp8 = (seed.target.generation() >= Generation::Gfx10).then_some((0xe9, 0));
    let dpp16 = (0xfa, if seed.target.family() >= Family::Gfx90a { 0x0001_5100 } else { 0 });
    [dpp16].into_iter().chain(sdwa).chain(dpp8).map(|extension| with_extra_word(seed, index, extension)).collect()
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
    let (mut refused, mut true16, mut differing) = (Vec::new(), Vec::new(), Vec::new());
    for (words, theirs) in encodings.iter().zip(llvm.disassemble(encodings)) {
        let theirs = theirs.map(|text| text.split(';').next().unwrap().trim_end().to_owned());
        let Some(ours) = decode_words(llvm, words).filter(|ours| ours.words().len() == words.len()) else {
            refused.extend(theirs.map(|text| (&words[..], text)));
            continue;
        };
        let text = ours.to_string();
        if Some(&text) == theirs.as_ref() {
            agreed.extend(opcodes(&ours));
        } else if theirs.is_none() && ours.encoding == Encoding::Mubuf && ours.operands().is_empty() {
            // Cache control takes any policy bits here; LLVM does so only for the instruction on which compilers set them.
        } else if theirs.is_none() && has_later_scale_prefix(&ours) {
            // Later LLVM fills a scale prefix's unused source with an inline 0, which LLVM 22 refuses.
        } else if !llvm.real_true16 && needs_real_true16(llvm, &text) {
            true16.push(words.clone());
        } else if !theirs.as_deref().is_some_and(is_flagged) && !llvm_misreads(&ours) {
            differing.push((ours, theirs));
        }
    }
    check_differing(llvm, &differing, faults);
    check_refused(llvm, &refused, faults);
    if !true16.is_empty() {
        agreed.extend(compare(LlvmMc { real_true16: true, ..llvm }, &true16, faults));
    }
    agreed
}

fn has_later_scale_prefix(instruction: &Instruction) -> bool {
    let name = instruction.mnemonic();
    name.starts_with("v_wmma_") && name.contains("_scale") && instruction.words()[1] >> 18 & 0x1ff == 128
}

/// LLVM marks an operand that the instruction cannot have with a comment.
fn is_flagged(text: &str) -> bool {
    text.contains("/*")
}

/// LLVM's disassembler mixes up values and operand codes in three places, and prints another instruction than was
/// assembled: an inline 8 comes out as its code 0x88, or a value of 0x88 as 8.
fn llvm_misreads(instruction: &Instruction) -> bool {
    let is_code = |value| (128..=255).contains(&value);
    match (instruction.modifiers.dpp.map(|dpp| dpp.control), instruction.source(1).map(|source| source.value)) {
        (Some(DppControl::Lanes8(lanes)), _) if is_code(lanes) => true,
        (Some(_), Some(Value::InlineInt(_) | Value::InlineFloat(_))) => instruction.name().starts_with("v_fmac"),
        (None, Some(Value::Literal(constant))) => instruction.name() == "v_fmamk_f16" && is_code(constant),
        _ => false,
    }
}

/// LLVM's disassembler also takes some DPP16 controls for operand codes. Such a difference passes only if LLVM's assembler
/// sides with us, against its own text.
fn check_differing(llvm: LlvmMc, differing: &[(Instruction, Option<String>)], faults: &mut Vec<String>) {
    let texts = differing.iter().flat_map(|(ours, theirs)| [ours.to_string(), theirs.clone().unwrap_or_default()]);
    let texts: Vec<String> = texts.collect();
    let assembled = llvm.assemble(&texts.iter().map(String::as_str).collect::<Vec<_>>());
    for ((ours, theirs), assembled) in differing.iter().zip(assembled.chunks(2)) {
        let is_the_same = |words: &Option<Vec<u32>>| {
            let again = words.as_ref().and_then(|words| decode_words(llvm, words));
            again.is_some_and(|again| again.operands() == ours.operands() && again.modifiers == ours.modifiers)
        };
        if !(ours.modifiers.dpp.is_some() && is_the_same(&assembled[0]) && !is_the_same(&assembled[1])) {
            faults.push(format!("{} {:08x?}: we print `{ours}`, LLVM {theirs:?}", llvm.target, ours.words()));
        }
    }
}

fn check_refused(llvm: LlvmMc, refused: &[(&[u32], String)], faults: &mut Vec<String>) {
    let known: BTreeSet<&str> = llvm.target.opcodes().map(Opcode::mnemonic).collect();
    let mut plausible = Vec::new();
    for (words, text) in refused {
        let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
        let bare =
            ["_dpp", "_sdwa", "_e32", "_e64"].iter().fold(mnemonic, |name, suffix| name.trim_end_matches(suffix));
        if !known.contains(bare) {
            faults.push(format!("{}: the tables lack {bare}", llvm.target));
        }
        // LLVM's assembler lets a result go to an aperture, which nothing can write.
        if !is_flagged(text) && !operands.starts_with("src_") {
            plausible.push((*words, text.as_str()));
        }
    }
    let assembled = llvm.assemble(&plausible.iter().map(|case| case.1).collect::<Vec<_>>());
    for ((words, text), _) in plausible.iter().zip(assembled).filter(|(case, again)| again.as_deref() == Some(case.0)) {
        faults.push(format!("{} {words:08x?}: we refuse `{text}`", llvm.target));
    }
}

fn check(llvm: LlvmMc, variations: usize, faults: &mut Vec<String>) {
    let mut seeds = BTreeMap::new();
    let mut encodings = Vec::new();
    let mut pending = probes::all(llvm.target);
    pending.reverse();
    while let Some(words) = pending.pop() {
        match decode_words(llvm, &words) {
            Some(seed) if seeds.contains_key(&form(&seed)) => {}
            Some(seed) => {
                pending.extend(extended_forms(&seed));
                encodings.push(seed.words().to_vec());
                seeds.insert(form(&seed), seed);
            }
            None => encodings.push(words),
        }
    }
    // How a literal prints depends on its operand's type, so the quick run takes one row for each list of types.
    let mut types = HashSet::new();
    for seed in seeds.values() {
        let key: Vec<_> = seed.operands().iter().map(|operand| (operand.ty, operand.implicit)).collect();
        if types.insert((seed.encoding, key)) || deep_variations().is_some() {
            encodings.extend(literal_forms(seed));
        }
    }
    let mut random = SmallRng::seed_from_u64(u64::from(llvm.target.elf_machine() + llvm.wave_size.lanes()));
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
