//! Decoded instructions, in blocks that run straight on until a branch is taken.

use std::ops::Range;

use crate::isa::{Instruction, Op, decode};
use crate::memory::PAGE;
use crate::program::little_endian;

const LONGEST_BLOCK: usize = 64;
/// Blocks that stores have overtaken stay behind, so at this size all are dropped.
const MOST_INSTRUCTIONS: usize = 1 << 22;
/// Marks a half-word that lies in a block but starts none.
const INSIDE: u32 = u32::MAX;

/// An instruction in a block, with what the block has come to before it.
#[derive(Clone, Copy)]
pub struct Step {
    pub it: Instruction,
    pub bytes: u16,
    pub cycles: u16,
    pub count: u16,
}

/// Where the blocks are in a list of steps, each of which is followed by an `Op::End`. The list is kept apart, so that
/// memory can change while one runs.
#[derive(Default)]
pub struct Blocks {
    /// By frame and half-word: 0, `INSIDE`, or the index of its block.
    starts: Vec<Option<Box<[u32; PAGE as usize / 2]>>>,
}

impl Blocks {
    #[inline(always)]
    pub fn find(&self, frame: usize, offset: usize) -> Option<usize> {
        let start = self.starts.get(frame)?.as_ref()?[offset / 2];
        (start != 0 && start != INSIDE).then_some(start as usize)
    }

    /// There is no block at an illegal instruction, or at one that the frame's end cuts off.
    pub fn decode(&mut self, steps: &mut Vec<Step>, frame: usize, bytes: &[u8], offset: usize) -> Option<usize> {
        let (mut block, mut end) = (Vec::<Instruction>::new(), offset);
        while block.len() < LONGEST_BLOCK
            && let Some(it) = decode(little_endian(&bytes[end..], 4) as u32)
            && end + usize::from(it.size) <= bytes.len()
            && block.last().is_none_or(|last| !matches!(last.op, Op::Jal | Op::Jalr) && !last.is_alone && !it.is_alone)
        {
            block.push(it);
            end += usize::from(it.size);
        }
        let start = (end != offset).then(|| self.add(steps, &block))?;
        self.starts.resize(self.starts.len().max(frame + 1), None);
        let starts = self.starts[frame].get_or_insert_with(|| Box::new([0; _]));
        starts[offset / 2..end / 2].iter_mut().filter(|it| **it == 0).for_each(|it| *it = INSIDE);
        starts[offset / 2] = start as u32;
        Some(start)
    }

    /// Gives its index, which is never 0.
    pub fn add(&mut self, steps: &mut Vec<Step>, block: &[Instruction]) -> usize {
        let mut step = Step { it: Instruction::default(), bytes: 0, cycles: 0, count: 0 };
        if !(1..MOST_INSTRUCTIONS).contains(&steps.len()) {
            (*steps, self.starts) = (vec![step], Vec::new());
        }
        for &it in block.iter().chain([&Instruction::default()]) {
            steps.push(Step { it, ..step });
            step.bytes += u16::from(it.size);
            (step.cycles, step.count) = (step.cycles + u16::from(it.cycles), step.count + 1);
        }
        steps.len() - block.len() - 1
    }

    /// Forgets a frame's blocks if those bytes are in one.
    #[inline(always)]
    pub fn overwrite(&mut self, frame: usize, bytes: Range<usize>) {
        if let Some(Some(starts)) = self.starts.get_mut(frame)
            && starts[bytes.start / 2..bytes.end.div_ceil(2)].iter().any(|&it| it != 0)
        {
            starts.fill(0);
        }
    }
}
