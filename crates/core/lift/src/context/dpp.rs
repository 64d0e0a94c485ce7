//! Data-parallel primitives: the first source comes from another lane.

use wavetank_ir::{Sign, Value};
use wavetank_isa::{Dpp, DppControl};

use super::{Context, Place};

/// Whether a lane has a source lane at all.
fn has_source(control: DppControl, lane: u32) -> bool {
    match control {
        DppControl::RowShiftLeft(count) => lane % 16 + u32::from(count) < 16,
        DppControl::RowShiftRight(count) => lane % 16 >= count.into(),
        DppControl::WaveShiftLeft => lane < 63,
        DppControl::WaveShiftRight => lane > 0,
        _ => true,
    }
}

impl Context<'_> {
    /// A register as DPP delivers it: 0 in the lanes whose source is missing or inactive.
    pub(super) fn dpp_source(&mut self, dpp: Dpp, place: Place) -> Value {
        let value = if dpp.fetch_inactive { self.read_all_lanes(place) } else { self.read_place(place) };
        let from = self.dpp_source_lane(dpp.control);
        let fetched = self.shuffle(value, from);
        if !reads_zero(dpp) {
            return fetched;
        }
        let usable = self.dpp_usable_lanes(dpp);
        self.select(usable, fetched, 0)
    }

    pub(super) fn dpp_written_lanes(&mut self, dpp: Dpp) -> Value {
        let enabled = self.lanes_where(|lane| dpp.row_mask >> (lane / 16) & dpp.bank_mask >> (lane / 4 % 4) & 1 == 1);
        let usable = if reads_zero(dpp) { self.bool(true) } else { self.dpp_usable_lanes(dpp) };
        let (exec, lanes) = (self.exec(), self.and(enabled, usable));
        self.and(exec, lanes)
    }

    /// For each lane, whether the lane that it names is active.
    pub(crate) fn is_active(&mut self, lane: Value) -> Value {
        let exec = self.exec();
        let flags = self.bool_to_word(exec);
        let flag = self.shuffle(flags, lane);
        self.not_equal(flag, 0)
    }

    /// A constant mask.
    pub(crate) fn lanes_where(&mut self, included: impl Fn(u32) -> bool) -> Value {
        let bits = (0..self.lanes() as u32).fold(0, |bits, lane| bits | u64::from(included(lane)) << lane);
        let ty = self.ballot_type();
        let bits = self.constant(ty, bits);
        self.mask(bits)
    }

    /// The lane at `position` (taken modulo `group`) in each lane's own aligned group of that many.
    pub(crate) fn lane_in_group(&mut self, group: u64, position: Value) -> Value {
        let lane = self.lane_id();
        let (first, position) = (self.and(lane, !(group - 1)), self.and(position, group - 1));
        self.or(first, position)
    }

    fn dpp_usable_lanes(&mut self, dpp: Dpp) -> Value {
        let in_range = self.lanes_where(|lane| has_source(dpp.control, lane));
        if dpp.fetch_inactive {
            return in_range;
        }
        let from = self.dpp_source_lane(dpp.control);
        let active = self.is_active(from);
        self.and(in_range, active)
    }

    fn dpp_source_lane(&mut self, control: DppControl) -> Value {
        use DppControl::*;
        let lane = self.lane_id();
        let (group, position) = match control {
            QuadPerm(table) => (4, self.table_entry(table.into(), 4, 2)),
            Lanes8(table) => (8, self.table_entry(table, 8, 3)),
            RowShiftLeft(count) => (16, self.add(lane, u64::from(count))),
            RowShiftRight(count) | RowRotateRight(count) => (16, self.sub(lane, u64::from(count))),
            RowShare(position) => (16, self.u32(position.into())),
            WaveShiftLeft | WaveRotateLeft => (64, self.add(lane, 1)),
            WaveShiftRight | WaveRotateRight => (64, self.sub(lane, 1)),
            RowMirror => return self.xor(lane, 15),
            RowHalfMirror => return self.xor(lane, 7),
            RowXorMask(mask) => return self.xor(lane, u64::from(mask)),
            RowBroadcast15 | RowBroadcast31 => {
                // The last lane of the group before; the first group keeps its own values.
                let first = self.and(lane, if control == RowBroadcast15 { 0x30 } else { 0x20 });
                let (in_first_group, before) = (self.equal(first, 0), self.sub(first, 1));
                return self.select(in_first_group, lane, before);
            }
        };
        self.lane_in_group(group, position)
    }

    /// Each lane's entry of a table that repeats every `entries` lanes.
    fn table_entry(&mut self, table: u32, entries: u64, width: u32) -> Value {
        let (table, lane) = (self.u32(table), self.lane_id());
        let position = self.and(lane, entries - 1);
        let start = self.mul(position, u64::from(width));
        let entry = self.shr(table, start);
        self.field(Sign::Unsigned, entry, 0, width)
    }
}

/// Whether a lane with no usable source reads 0. Otherwise it writes nothing.
fn reads_zero(dpp: Dpp) -> bool {
    dpp.bound_ctrl || matches!(dpp.control, DppControl::Lanes8(_))
}
