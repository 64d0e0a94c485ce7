//! Constants that differ from lane to lane, and the shuffles that go by them.

use iced_x86::Code::*;
use iced_x86::Register::{EAX, RAX};
use wavetank_ir::{Op, Value};

use super::Lowering;
use crate::analysis::tables::Table;
use crate::host::{Home, Mem, Operands, Var, Width, Words, emit};
use crate::runtime::layout::FIRST_LANE;

/// With more slices to choose from than this, a shuffle may as well search them all.
const MOST_SOURCES: usize = 2;

impl Lowering<'_> {
    /// The present slice's part of a table.
    pub(super) fn table(&mut self, table: &Table) -> Var {
        if let Some(words) = self.in_every_slice(table) {
            return self.constant(words);
        }
        let (table, words) = (self.translator.memory.table(table), self.program.var(Width::Vector, Home::None));
        self.program.sequence(Operands::of(&[], &[words]).pure(), move |assembler, at| {
            emit!(assembler, Lea_r64_m, RAX, table);
            emit!(assembler, VEX_Vmovups_ymm_ymmm256, at.register(words), Mem::at(RAX, 0).indexed(FIRST_LANE, 4));
        });
        words
    }

    fn in_every_slice(&self, table: &Table) -> Option<Words> {
        let width = self.set.lanes();
        (0..self.lanes)
            .all(|lane| table[lane] == table[lane % width])
            .then(|| std::array::from_fn(|lane| table[lane % width]))
    }

    fn table_of(&self, value: Value) -> Option<Table> {
        if let Op::Table(number) = self.node(value).op { Some(self.tables[number as usize]) } else { None }
    }

    pub(super) fn permute(&mut self, value: Value) {
        let args = &self.node(value).args;
        let (source, order) = (self.words(args[0]), self.table_of(args[1]).expect("a permute goes by a table"));
        let permuted = self.permuted(source, order);
        self.define_words(value, permuted);
    }

    /// Gives each lane the word of the lane in its slice that `order` names.
    fn permuted(&mut self, a: Var, order: Table) -> Var {
        let width = self.set.lanes();
        let order = order.map(|from| from % width as u32);
        let follows =
            |rule: &dyn Fn(u32) -> u32| (0..self.lanes).all(|lane| order[lane] == rule((lane % width) as u32));
        if follows(&|lane| lane) {
            return a;
        } else if follows(&|lane| lane & !3 | order[lane as usize % 4] & 3) {
            let choices = (0..4).map(|lane| (order[lane] as u8) << (2 * lane)).sum();
            return self.with_byte(VEX_Vpshufd_ymm_ymmm256_imm8, &[a], choices);
        } else if !self.set.is_wide() && follows(&|lane| lane ^ 4) {
            return self.with_byte(VEX_Vperm2i128_ymm_ymm_ymmm256_imm8, &[a, a], 1);
        }
        let order = self.table(&order);
        self.binary(VEX_Vpermd_ymm_ymm_ymmm256, order, a)
    }

    /// A shuffle in which each slice takes its words from few slices that are known now.
    pub(super) fn shuffle_by_table(&mut self, source: Value, from: Value) -> Option<Var> {
        let (width, lanes) = (self.set.lanes(), self.lanes);
        let from = self.table_of(from)?.map(|from| from % lanes as u32);
        let first_lanes = from.map(|from| from - from % width as u32);
        let in_slice = |lane: usize| first_lanes[lane - lane % width..][..width].iter().copied();
        let ends: [Table; MOST_SOURCES] = [
            std::array::from_fn(|lane| in_slice(lane).fold(!0, u32::min)),
            std::array::from_fn(|lane| in_slice(lane).fold(0, u32::max)),
        ];
        if !(0..lanes).all(|lane| ends.iter().any(|end| end[lane] == first_lanes[lane])) {
            return None;
        }
        let lower = self.slice_from(source, &ends[0]);
        let lower = self.permuted(lower, from);
        if ends[0] == ends[1] {
            return Some(lower);
        }
        let upper = self.slice_from(source, &ends[1]);
        let upper = self.permuted(upper, from);
        let is_lower = self.table(&std::array::from_fn(|lane| if first_lanes[lane] == ends[0][lane] { !0 } else { 0 }));
        let is_lower = self.mask_of_words(is_lower);
        Some(self.blend(is_lower, lower, upper))
    }

    /// The slice of a value in memory whose first lane a table names.
    fn slice_from(&mut self, source: Value, first_lanes: &Table) -> Var {
        let (source, table) = (self.whole(source), self.translator.memory.table(first_lanes));
        let words = self.program.var(Width::Vector, Home::None);
        self.program.sequence(Operands::of(&[], &[words]).pure(), move |assembler, at| {
            emit!(assembler, Lea_r64_m, RAX, table);
            emit!(assembler, Mov_r32_rm32, EAX, Mem::at(RAX, 0).indexed(FIRST_LANE, 4));
            emit!(assembler, VEX_Vmovups_ymm_ymmm256, at.register(words), source.indexed(RAX, 4));
        });
        words
    }
}
