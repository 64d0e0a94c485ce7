//! Fetches ahead what a global load will read the next time that it runs.
//!
//! A GPU hides memory latency behind other waves, so kernels read rows far apart, which no CPU's prefetcher follows.
//! But each slice of each wave moves on by the same step each time round a loop, or from workgroup to workgroup.
//! Matrix kernels have so many registers that the lines may be gone again by then. So there the lines are asked for a
//! second time, before the product that precedes the load. Only a few lines can be on their way at once, so a
//! loop that wants many leaves them to the block's later loops, whose work then hides the wait.

use iced_x86::Code::*;
use iced_x86::Register::{RAX, RCX};

use super::Lowering;
use crate::analysis::phases::is_loop;
use crate::host::{Home, Mem, Operands, Var, Width, Words, emit};
use crate::runtime::layout::{self, header};

const LINE: u32 = 64;
/// About how many places a CPU reads on from by itself.
const MOST_STREAMS: usize = 6;
/// About how many lines a CPU can have on their way.
const MOST_IN_FLIGHT: usize = 16;

/// Where a group's pointer is expected next, and the offsets from there that have been fetched.
pub struct Prediction {
    next: Var,
    /// Its number in the history. The next number holds `next`.
    load: usize,
    fetched: Vec<u32>,
}

impl Lowering<'_> {
    /// For a load of `bytes` at each of `offsets` from `pointer`.
    pub(super) fn prefetch(&mut self, pointer: Var, mut offsets: Words, bytes: u8) {
        if self.is_draft {
            return;
        }
        // The CPU follows by itself a kernel in which each wave reads on where the last one stopped.
        let is_compact =
            offsets.iter().all(|offset| offset.abs_diff(offsets[0]) < u32::from(bytes) * self.set.lanes() as u32);
        if is_compact && !self.may_repeat && self.fusion.is_none() && self.global_loads <= MOST_STREAMS {
            return;
        }
        let mut prediction = self.cached.predictions.remove(&pointer).unwrap_or_else(|| self.predict(pointer));
        let known = prediction.fetched.len();
        offsets.sort_unstable();
        for offset in offsets {
            let last = offset + u32::from(bytes) - 1;
            if !prediction.fetched.iter().any(|&line| line <= offset && last < line + LINE) {
                prediction.fetched.push(offset);
            }
        }
        let (next, lines) = (prediction.next, prediction.fetched[known..].to_vec());
        if let Some(step) = self.last_product {
            self.remind(step, prediction.load + 1, lines.clone());
        }
        if self.cached.defers_prefetches {
            self.deferred_lines.extend(lines.into_iter().map(|line| (prediction.load + 1, line)));
        } else {
            let code = if self.fusion.is_some() { Prefetcht0_m8 } else { Prefetcht1_m8 };
            self.program.sequence(Operands::of(&[next], &[]), move |assembler, at| {
                for &line in &lines {
                    emit!(assembler, code, Mem::at(at.register(next), line as usize));
                }
            });
        }
        self.cached.predictions.insert(pointer, prediction);
    }

    /// The loops over slices from the present one on.
    fn loops_left(&self) -> usize {
        let is_over_slices = |phase: u32| is_loop(phase) && !self.schedule.is_shared(phase);
        let phases = (self.phase..).zip(&self.schedule.phases[self.phase as usize..]);
        phases.filter(|(phase, nodes)| is_over_slices(*phase) && !nodes.is_empty()).count()
    }

    /// At the start of a loop over slices: decides whether later loops are to fetch its lines.
    pub(super) fn plan_prefetches(&mut self) {
        self.cached.defers_prefetches = self.global_loads > MOST_IN_FLIGHT
            && self.block.matrices.is_empty()
            && self.loops_left() * MOST_IN_FLIGHT / 4 > self.global_loads;
    }

    /// At the end of a loop's body: fetches its share of the lines that were put off.
    pub(super) fn prefetch_deferred(&mut self) {
        if self.deferred_lines.is_empty() {
            return;
        }
        let share = self.deferred_lines.len().div_ceil(self.loops_left());
        let lines: Vec<(usize, u32)> = self.deferred_lines.drain(..share).collect();
        self.program.fixed(move |assembler| {
            emit!(assembler, Mov_r64_rm64, RAX, header!(history));
            for lines in lines.chunk_by(|a, b| a.0 == b.0) {
                emit!(assembler, Mov_r64_rm64, RCX, layout::history_entry(RAX, lines[0].0));
                for &(_, line) in lines {
                    emit!(assembler, Prefetcht1_m8, Mem::at(RCX, line as usize));
                }
            }
        });
    }

    /// Has all slices' expected lines fetched just before an earlier step, which is outside any loop.
    fn remind(&mut self, step: usize, load: usize, lines: Vec<u32>) {
        let lanes = self.lanes;
        self.program.fixed(move |assembler| {
            emit!(assembler, Mov_r64_rm64, RAX, header!(history));
            for first_lane in (0..lanes as i64).step_by(assembler.set().lanes()) {
                emit!(assembler, Mov_r64_rm64, RCX, layout::history_entry(RAX, load).plus(first_lane));
                for &line in &lines {
                    emit!(assembler, Prefetcht1_m8, Mem::at(RCX, line as usize));
                }
            }
        });
        self.program.steps[step..].rotate_right(1);
    }

    fn predict(&mut self, pointer: Var) -> Prediction {
        let (next, load) = (self.program.var(Width::Quad, Home::None), self.translator.new_history());
        // A fused workgroup may take less time than a line takes to arrive.
        let steps = if self.fusion.is_some() { 2 } else { 1 };
        let is_kept = self.last_product.is_some() || self.cached.defers_prefetches;
        self.program.sequence(Operands::of(&[pointer], &[next]), move |assembler, at| {
            let (pointer, next, entry) = (at.register(pointer), at.register(next), layout::history_entry(RAX, load));
            emit!(assembler, Mov_r64_rm64, RAX, header!(history));
            emit!(assembler, Mov_r64_rm64, RCX, entry);
            emit!(assembler, Mov_rm64_r64, entry, pointer);
            emit!(assembler, Mov_r64_rm64, next, pointer);
            emit!(assembler, Sub_r64_rm64, next, RCX);
            emit!(assembler, Lea_r64_m, next, Mem::at(pointer, 0).indexed(next, steps));
            if is_kept {
                emit!(assembler, Mov_rm64_r64, layout::history_entry(RAX, load + 1), next);
            }
        });
        Prediction { next, load, fetched: vec![] }
    }
}
