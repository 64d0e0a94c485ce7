//! Decodes what an entry point reaches, and cuts it into blocks.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use wavetank_isa::{Class, DecodeError, Instruction, Target, WaveSize, decode};
use wavetank_object::{CodeObject, CodeSection, SymbolKind};

use crate::addresses::Addresses;

/// A code object's instructions, by address.
pub struct Code<'a> {
    target: Target,
    sections: Vec<CodeSection<'a>>,
    /// What stands in for the sections' bytes, if those lack their relocations.
    linked: Option<Vec<u8>>,
    /// Where functions start and end. A path that runs on into one of these follows a call that never returns.
    pub(crate) boundaries: HashSet<u64>,
}

/// Why a path cannot be followed further.
#[derive(Clone, Debug)]
pub enum Gap {
    /// The bytes are no instruction that wavetank knows.
    Undecodable(DecodeError),
    /// A branch or a kernel's descriptor leads there.
    OutsideCode,
    /// The address comes from memory, or from arithmetic that is not followed.
    ComputedJump,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Gap::Undecodable(error) => error.fmt(f),
            Gap::OutsideCode => f.write_str("there is no code at that address"),
            Gap::ComputedJump => f.write_str("it jumps to an address that is only known at run time"),
        }
    }
}

/// Where a block leads.
#[derive(Clone, Debug)]
pub(crate) enum Exit {
    Jump(u64),
    Branch {
        taken: u64,
        next: u64,
    },
    /// `next` is absent at the end of a function.
    Call {
        callee: Option<u64>,
        next: Option<u64>,
    },
    /// A jump to an unknown address, which in a function is the caller's.
    Return,
    End,
    Gap(u64, Gap),
}

pub(crate) struct Block {
    pub(crate) instructions: Vec<(u64, Instruction)>,
    pub(crate) exit: Exit,
}

impl Exit {
    /// The blocks that follow in the same function.
    pub(crate) fn successors(&self) -> impl Iterator<Item = u64> + use<> {
        let successors = match *self {
            Exit::Jump(to) => [Some(to), None],
            Exit::Branch { taken, next } => [Some(taken), Some(next)],
            Exit::Call { next, .. } => [next, None],
            Exit::Return | Exit::End | Exit::Gap(..) => [None; 2],
        };
        successors.into_iter().flatten()
    }
}

impl<'a> Code<'a> {
    /// The code of an object.
    pub fn new(object: &'a CodeObject) -> Code<'a> {
        let functions = object.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Function);
        let functions = functions.flat_map(|symbol| [symbol.address, symbol.address.wrapping_add(symbol.size)]);
        let mut sections: Vec<_> = object.code_sections().collect();
        sections.sort_by_key(|section| section.address);
        let ends = sections.iter().map(|section| section.address.wrapping_add(section.bytes.len() as u64));
        let boundaries = functions.chain(ends).chain(object.kernels().iter().map(|it| it.entry())).collect();
        Code { target: object.target(), sections, linked: object.link(), boundaries }
    }

    /// The instruction at an address.
    pub fn decode(&self, wave_size: WaveSize, pc: u64) -> Result<Instruction, Gap> {
        let section = self.sections[..self.sections.partition_point(|section| section.address <= pc)].last();
        let bytes = section.and_then(|section| {
            let bytes = match &self.linked {
                Some(image) => image.get(section.address as usize..)?.get(..section.bytes.len())?,
                None => section.bytes,
            };
            bytes.get((pc - section.address) as usize..)
        });
        decode(self.target, wave_size, bytes.filter(|it| !it.is_empty()).ok_or(Gap::OutsideCode)?)
            .map_err(Gap::Undecodable)
    }

    /// The blocks that `entry` reaches, by their addresses.
    pub(crate) fn blocks(&self, wave_size: WaveSize, entry: u64) -> BTreeMap<u64, Block> {
        let mut blocks = BTreeMap::<u64, Block>::new();
        let mut work = vec![(entry, Addresses::default())];
        while let Some((start, mut addresses)) = work.pop() {
            if blocks.contains_key(&start) || split(&mut blocks, start) {
                continue;
            }
            let limit = blocks.range(start..).next().map(|(&next, _)| next);
            let block = self.block(wave_size, start, limit, &mut addresses);
            if let Exit::Call { callee, .. } = block.exit {
                addresses = Addresses::default();
                work.extend(callee.map(|callee| (callee, Addresses::default())));
            }
            // The instructions that come next in memory are decoded first, so that blocks seldom need splitting.
            work.extend(block.exit.successors().map(|next| (next, addresses.beyond_block())));
            blocks.insert(start, block);
        }
        blocks
    }

    /// Decodes up to a branch, or up to the block at `limit`.
    fn block(&self, wave_size: WaveSize, mut pc: u64, limit: Option<u64>, addresses: &mut Addresses) -> Block {
        let mut instructions = Vec::new();
        let exit = loop {
            let instruction = match self.decode(wave_size, pc) {
                Ok(instruction) => instruction,
                Err(gap) => break Exit::Gap(pc, gap),
            };
            instructions.push((pc, instruction));
            let next = pc.wrapping_add(instruction.size.into());
            if instruction.class() == Class::Branch {
                break self.exit(&instruction, pc, addresses);
            } else if self.boundaries.contains(&next) || instruction.name() == "s_code_end" {
                break Exit::End;
            }
            addresses.advance(&instruction, next);
            if Some(next) == limit {
                break Exit::Jump(next);
            }
            pc = next;
        };
        Block { instructions, exit }
    }

    fn exit(&self, branch: &Instruction, pc: u64, addresses: &Addresses) -> Exit {
        let after = pc.wrapping_add(branch.size.into());
        let next = Some(after).filter(|next| !self.boundaries.contains(next));
        let computed = || Exit::Gap(pc, Gap::ComputedJump);
        match (branch.name(), branch.branch_target(pc)) {
            ("s_call_b64", callee) => Exit::Call { callee, next },
            ("s_swappc_b64", _) => Exit::Call { callee: addresses.destination(branch), next },
            ("s_setpc_b64", _) => addresses.destination(branch).map_or(Exit::Return, Exit::Jump),
            ("s_add_pc_i64", _) => match addresses.source(branch, 0) {
                Some(offset) => Exit::Jump((after as u32).wrapping_add(offset).into()),
                None => computed(),
            },
            ("s_branch", Some(to)) => Exit::Jump(to),
            (_, Some(taken)) => match (addresses.is_taken(branch), next) {
                (Some(true), _) | (_, None) => Exit::Jump(taken),
                (Some(false), Some(next)) => Exit::Jump(next),
                (None, Some(next)) => Exit::Branch { taken, next },
            },
            ("s_cbranch_join" | "s_cbranch_g_fork", _) => computed(),
            _ => Exit::End,
        }
    }
}

/// If an instruction inside a block is at `start`, makes it start a block of its own.
fn split(blocks: &mut BTreeMap<u64, Block>, start: u64) -> bool {
    let Some((_, block)) = blocks.range_mut(..start).next_back() else { return false };
    let Ok(index) = block.instructions.binary_search_by_key(&start, |(pc, _)| *pc) else { return false };
    let instructions = block.instructions.split_off(index);
    block.instructions.shrink_to_fit();
    let exit = std::mem::replace(&mut block.exit, Exit::Jump(start));
    blocks.insert(start, Block { instructions, exit });
    true
}
