//! Fetches ahead what a global load will read the next time that it runs.
//!
//! A GPU hides memory latency behind other waves, so kernels read rows far apart, which no CPU's prefetcher follows.
//! But each slice of each wave moves on by the same step each time round a loop, or from workgroup to workgroup.

use iced_x86::Code::*;
use iced_x86::Register::{RAX, RCX};

use super::Lowering;
use crate::host::{Home, Mem, Operands, Var, Width, Words, emit};
use crate::runtime::layout::{self, header};

const LINE: u32 = 64;

/// Where a group's pointer is expected next, and the offsets from there that have been fetched.
pub struct Prediction {
    next: Var,
    fetched: Vec<u32>,
}

impl Lowering<'_> {
    /// For a load of `bytes` at each of `offsets` from `pointer`.
    pub(super) fn prefetch(&mut self, pointer: Var, mut offsets: Words, bytes: u8) {
        let mut prediction = self.predictions.remove(&pointer).unwrap_or_else(|| self.predict(pointer));
        let known = prediction.fetched.len();
        offsets.sort_unstable();
        for offset in offsets {
            let last = offset + u32::from(bytes) - 1;
            if !prediction.fetched.iter().any(|&line| line <= offset && last < line + LINE) {
                prediction.fetched.push(offset);
            }
        }
        let (next, lines) = (prediction.next, prediction.fetched[known..].to_vec());
        self.program.sequence(Operands { inputs: vec![next], ..Operands::default() }, move |assembler, at| {
            lines.iter().for_each(|&line| emit!(assembler, Prefetcht1_m8, Mem::at(at.register(next), line as usize)));
        });
        self.predictions.insert(pointer, prediction);
    }

    fn predict(&mut self, pointer: Var) -> Prediction {
        let (next, load) = (self.program.var(Width::Quad, Home::None), self.translator.new_history());
        let operands = Operands { inputs: vec![pointer], outputs: vec![next], ..Operands::default() };
        self.program.sequence(operands, move |assembler, at| {
            let (pointer, next, entry) = (at.register(pointer), at.register(next), layout::history_entry(RAX, load));
            emit!(assembler, Mov_r64_rm64, RAX, header!(history));
            emit!(assembler, Mov_r64_rm64, RCX, entry);
            emit!(assembler, Mov_rm64_r64, entry, pointer);
            emit!(assembler, Lea_r64_m, next, Mem::at(pointer, 0).indexed(pointer, 1));
            emit!(assembler, Sub_r64_rm64, next, RCX);
        });
        Prediction { next, fetched: vec![] }
    }
}
