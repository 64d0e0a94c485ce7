//! The device's start of a wave as IR, since on the card waves start themselves.

use wavetank_device::Plan;
use wavetank_ir::Sign::Unsigned;
use wavetank_ir::{Block, Builder, Exit, Location, Reg, Value, scalar};
use wavetank_isa::{Generation, Target};
use wavetank_ptx::abi::{self, input};

const TTMP: usize = scalar::TTMP as usize;

/// Where things are among the input words. The first three are the position of the launch's first workgroup.
const FIRST_WORKGROUP: usize = 3;
const LAST_WORKGROUP: usize = 6;
const LAST_BLOCK: usize = 9;
const LAST_RECIPROCALS: usize = 12;
const USER_DATA: usize = 16;
/// Enough to divide a work-item's number exactly.
const RECIPROCAL_BITS: u64 = 20;

/// All that a start block depends on. The rest of a plan reaches it as input words.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct StartForm {
    pub entry: Location,
    target: Target,
    /// Constants, or `None` for user data. Registers that are 0 are left out.
    scalars: Vec<(u16, Option<u32>)>,
    id_slots: [u8; 3],
    info_slot: u8,
    architected_ids: Option<[u32; 2]>,
    dimensions: usize,
    block: [u32; 3],
    /// The axes on which the last workgroup is partial.
    is_ragged: [bool; 3],
}

fn reciprocal(length: u32) -> u32 {
    (1_u32 << RECIPROCAL_BITS).div_ceil(length)
}

impl StartForm {
    /// `moved` has the pointers among the user data that the engine replaces, each with its new value.
    pub fn of(plan: &Plan, target: Target, moved: &[(u64, u64)]) -> (StartForm, [u32; input::WORD_COUNT]) {
        let mut scalars = plan.scalars.map(Some);
        scalars[..plan.user_sgprs].fill(None);
        let mut set_pair = |slot: usize, value: u64| {
            scalars[slot..slot + 2].copy_from_slice(&[Some(value as u32), Some((value >> 32) as u32)]);
        };
        let pairs = plan.scalars[..plan.user_sgprs].as_chunks().0;
        for &(old, new) in moved {
            if let Some(position) = pairs.iter().position(|&pair| pair == [old as u32, (old >> 32) as u32]) {
                set_pair(2 * position, new);
            }
        }
        for &(slot, flags) in &plan.scratch_slots {
            set_pair(slot, abi::SCRATCH | u64::from(flags) << 32);
            if flags != 0 {
                set_pair(slot + 2, u64::from(plan.scalars[slot + 2]) | u64::from(plan.scalars[slot + 3]) << 32);
            }
        }

        let (grid, mut words) = (&plan.grid, [0; input::WORD_COUNT]);
        for (at, values) in [
            (FIRST_WORKGROUP, grid.first_workgroup),
            (LAST_WORKGROUP, grid.workgroups.map(|count| count.wrapping_sub(1))),
            (LAST_BLOCK, grid.last_block),
            (LAST_RECIPROCALS, grid.last_block.map(reciprocal)),
        ] {
            words[at..at + 3].copy_from_slice(&values);
        }
        for slot in (0..plan.user_sgprs).filter(|&slot| scalars[slot].is_none()) {
            words[USER_DATA + slot] = plan.scalars[slot];
        }
        let form = StartForm {
            entry: plan.entry,
            target,
            scalars: (0..)
                .zip(scalars)
                .filter(|&(slot, value)| value != Some(0) || u32::from(slot) < plan.given_sgprs)
                .collect(),
            id_slots: plan.id_slots,
            info_slot: plan.info_slot,
            architected_ids: plan.architected_ids,
            dimensions: plan.dimensions,
            block: grid.block,
            is_ragged: [0, 1, 2].map(|axis| grid.last_block[axis] != grid.block[axis]),
        };
        (form, words)
    }
}

fn word(b: &mut Builder, number: usize) -> Value {
    b.read(Reg::Scalar(input::WORDS + number as u16))
}

fn set(b: &mut Builder, slot: impl Into<usize>, value: Value) {
    b.write(Reg::Scalar(slot.into() as u16), value);
}

/// `a | b << shift`.
fn join(b: &mut Builder, low: Value, high: Value, shift: u64) -> Value {
    let high = b.shl(high, shift);
    b.or(low, high)
}

impl StartForm {
    pub fn block(&self) -> Block {
        let (mut builder, lanes) = (Builder::new(self.entry), self.entry.lanes() as u64);
        let b = &mut builder;
        for &(slot, constant) in &self.scalars {
            let value = match constant {
                Some(bits) => b.u32(bits),
                None => word(b, USER_DATA + usize::from(slot)),
            };
            set(b, slot, value);
        }
        let position = [0, 1, 2].map(|axis| {
            let (first, within) = (word(b, axis), b.read(Reg::Scalar(input::BLOCK + axis as u16)));
            b.add(first, within)
        });
        let shape = [0, 1, 2].map(|axis| self.length(b, axis, position[axis]));
        let area = b.mul(shape[0].0, shape[1].0);
        let (items, wave, lane) = (b.mul(area, shape[2].0), b.read(Reg::Scalar(input::WAVE)), b.lane_id());
        let first_item = b.mul(wave, lanes);
        let item = b.or(first_item, lane);
        let is_full = b.as_constant(items).is_some_and(|items| items % lanes == 0);
        let exists = if is_full { b.bool(true) } else { b.less(Unsigned, item, items) };
        b.write_mask(scalar::EXEC, exists);
        self.set_work_item_ids(b, item, exists, shape);

        let rounded_up = b.add(items, lanes - 1);
        let waves = b.shr(rounded_up, u64::from(lanes.ilog2()));
        self.set_workgroup_ids(b, position, wave, waves);
        let condition = if self.is_ragged == [false; 3] { b.bool(true) } else { b.less(Unsigned, wave, waves) };
        builder.finish(Exit::Branch { condition, taken: self.entry, not_taken: self.entry })
    }

    /// The workgroup's length on an axis, and the reciprocal of that.
    fn length(&self, b: &mut Builder, axis: usize, position: Value) -> (Value, Value) {
        let usual = (b.u32(self.block[axis]), b.u32(reciprocal(self.block[axis])));
        if !self.is_ragged[axis] {
            return usual;
        }
        let [last, length, inverse] = [LAST_WORKGROUP, LAST_BLOCK, LAST_RECIPROCALS].map(|first| word(b, first + axis));
        let is_last = b.equal(position, last);
        (b.select(is_last, length, usual.0), b.select(is_last, inverse, usual.1))
    }

    fn set_work_item_ids(&self, b: &mut Builder, item: Value, exists: Value, shape: [(Value, Value); 3]) {
        let mut rest = b.select(exists, item, 0);
        let ids = [0, 1, 2].map(|axis| {
            let ((length, inverse), most) = (shape[axis], u64::from(self.block[axis]) - 1);
            if self.block[axis + 1..].iter().all(|&later| later == 1) {
                let last = std::mem::replace(&mut rest, b.u32(0));
                return b.min(Unsigned, last, most);
            }
            let scaled = b.mul(rest, inverse);
            let quotient = b.shr(scaled, RECIPROCAL_BITS);
            let whole = b.mul(quotient, length);
            let remainder = b.sub(std::mem::replace(&mut rest, quotient), whole);
            // This changes nothing, but lets the translator see the range.
            b.min(Unsigned, remainder, most)
        });
        let ids = &ids[..self.dimensions];
        if self.target.has_packed_workitem_ids() {
            let packed = (1..ids.len()).fold(ids[0], |packed, axis| join(b, packed, ids[axis], 10 * axis as u64));
            b.write(Reg::Vector(0), packed);
        } else {
            (0..).zip(ids).for_each(|(number, &id)| b.write(Reg::Vector(number), id));
        }
    }

    fn set_workgroup_ids(&self, b: &mut Builder, position: [Value; 3], wave: Value, waves: Value) {
        let [x, y, z] = [0, 1, 2].map(|axis| {
            let first = word(b, FIRST_WORKGROUP + axis);
            b.add(first, position[axis])
        });
        if let Some([y_mask, z_mask]) = self.architected_ids {
            let (y, z) = (b.and(y, u64::from(y_mask)), b.and(z, u64::from(z_mask)));
            let flags =
                self.scalars.iter().find(|(slot, _)| usize::from(*slot) == TTMP + 8).and_then(|(_, bits)| *bits);
            let flags = b.u32(flags.unwrap_or(0));
            for (slot, value) in [(7, join(b, y, z, 16)), (8, join(b, flags, wave, 25)), (9, x)] {
                set(b, TTMP + slot, value);
            }
        } else {
            self.id_slots.into_iter().zip([x, y, z]).for_each(|(slot, id)| set(b, slot, id));
        }
        let is_first = b.equal(wave, 0);
        let is_first = b.bool_to_word(is_first);
        let with_first = join(b, waves, is_first, 31);
        let info = match self.target.generation() {
            Generation::Gfx9 => with_first,
            Generation::Gfx12 => waves,
            _ => join(b, with_first, wave, 20),
        };
        set(b, self.info_slot, info);
        set(b, scalar::WAVE_IN_GROUP, wave);
    }
}
