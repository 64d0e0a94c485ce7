//! Cuts machine code into blocks, by its branches alone.

use std::collections::{BTreeMap, BTreeSet};

use wavetank_isa::{Instruction, Role, Target, Value, WaveSize};

use crate::code::instructions;

/// Instructions after which nothing is known of the wave. A callee starts by waiting for everything.
const LEAVES: [&str; 8] =
    ["s_endpgm", "s_code_end", "s_setpc", "s_swappc", "s_call", "s_add_pc", "s_set_pc", "s_swap_pc"];

/// The outcome of comparing a scalar register with a constant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fact {
    /// The comparison's encoding.
    pub comparison: u32,
    pub register: u8,
    pub holds: bool,
}

/// A run of instructions. Each wait and `s_nop` starts one, so that a mutant differs in one short block.
pub struct Block<'a> {
    pub first: Instruction,
    pub code: &'a [u8],
    /// MODE, as far as gfx1250's register banks go.
    pub mode: u32,
    /// One bit for each scalar register that it writes.
    pub written: u128,
    /// Each with what going that way proves.
    pub successors: Vec<(u64, Option<Fact>)>,
}

/// The blocks of the code at `address`.
pub fn split(target: Target, wave_size: WaveSize, address: u64, bytes: &[u8]) -> BTreeMap<u64, Block<'_>> {
    let all = || instructions(target, wave_size, bytes);
    let joins: BTreeSet<u64> = all().filter_map(|(at, it)| it.branch_target(address + at as u64)).collect();
    let mut blocks = BTreeMap::new();
    let (mut open, mut mode): (Option<(usize, usize, Instruction)>, u32) = (None, 0);
    let mut falls_through = false;
    for (at, instruction) in all() {
        let (pc, name, end) = (address + at as u64, instruction.name(), at + usize::from(instruction.size));
        let is_padding = name == "s_nop" && !falls_through && !joins.contains(&pc);
        if is_padding {
            continue;
        }
        let starts = joins.contains(&pc) || name.starts_with("s_wait") || name == "s_nop";
        let continued = open.filter(|&(_, last_end, _)| last_end == at && !starts);
        let start = continued.map_or(at, |(start, ..)| start);
        let new = || Block { first: instruction, code: &[], mode, written: 0, successors: vec![] };
        let block = blocks.entry(address + start as u64).or_insert_with(new);
        block.code = &bytes[start..end];
        for result in instruction.operands().iter().filter(|it| matches!(it.role, Role::Dst | Role::Sdst)) {
            if let Value::Sgpr(first) = result.value {
                block.written |= ((1 << result.dwords) - 1) << first;
            }
        }

        let leaves = LEAVES.iter().any(|it| name.starts_with(it));
        let taken = instruction.branch_target(pc).filter(|_| !leaves);
        let next = (!leaves && name != "s_branch").then_some(address + end as u64);
        falls_through = next.is_some();
        let fact = |is_taken| continued.and_then(|(.., previous)| proved(&previous, name, is_taken));
        block.successors.clear();
        block.successors.extend(taken.map(|to| (to, fact(true))).into_iter().chain(next.map(|to| (to, fact(false)))));
        open = (!leaves && taken.is_none()).then_some((start, end, instruction));
        if name == "s_set_vgpr_msb" {
            mode = u32::from((instruction.modifiers.simm16 as u8).rotate_left(2)) << 12;
        }
    }
    blocks
}

/// What one way of a branch proves about the comparison just before it.
fn proved(comparison: &Instruction, branch: &str, is_taken: bool) -> Option<Fact> {
    let holds = is_taken == (branch.strip_prefix("s_cbranch_scc")? == "1");
    match (comparison.source(0)?.value, comparison.source(1)?.value) {
        (Value::Sgpr(register), Value::InlineInt(_))
            if comparison.name().starts_with("s_cmp_") && comparison.name().ends_with("32") =>
        {
            Some(Fact { comparison: comparison.words()[0], register, holds })
        }
        _ => None,
    }
}
