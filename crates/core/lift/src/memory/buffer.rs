//! MUBUF and MTBUF: addresses and range checks, through a [`Descriptor`].
//!
//! One formula serves every kind of buffer. A swizzled one interleaves groups of `1 << shift` records, an element at
//! a time; a linear one is the case `shift == 0`. Every range rule becomes a number of bytes that a lane has left.

use wavetank_ir::{Address, Shape, Sign, Value};
use wavetank_isa::{Family, Generation, Property, Role};

use super::descriptor::Descriptor;
use super::{Places, common, formatted, only};
use crate::{Context, Semantic, semantic};

/// `operation` is what follows `buffer_` or `tbuffer_`.
pub(super) fn lookup(operation: &str) -> Option<Semantic> {
    match operation {
        "store_lds_dword" => semantic(|c| {
            let (from, to) = (c.direct_lds_address(4), untyped(c, 4));
            let words = c.load(Shape::Lane, from, 4);
            c.store_to(&to, 4, &words);
        }),
        _ if operation.contains("_format_") => formatted::lookup(operation),
        _ => common(operation, untyped),
    }
}

fn untyped(c: &mut Context, bytes: u8) -> Places {
    // An atomic is checked as a whole, anything else word by word.
    let is_atomic = c.instruction.has(Property::Atomic);
    if let Some(address) = super::translated::buffer(c, is_atomic) {
        return only(address);
    }
    let checked = c.u32(if is_atomic { bytes } else { bytes.min(4) }.into());
    only(Addressing::read(c, false).address(c, checked))
}

/// An instruction's descriptor and the parts of its address, as `B32`.
pub(super) struct Addressing {
    pub(super) descriptor: Descriptor,
    stride: Value,
    /// With the lane's number, if the descriptor adds it.
    index: Value,
    vector_offset: Value,
    immediate: Value,
    scalar_offset: Value,
}

impl Addressing {
    pub(super) fn read(c: &mut Context, has_format: bool) -> Addressing {
        let (descriptor, modifiers, zero) = (Descriptor::read(c, Role::Srsrc), *c.modifiers(), c.u32(0));
        let registers = if c.has(Role::Addr) { c.words(Role::Addr) } else { [zero; 2].into_iter().collect() };
        let index = if modifiers.idxen { registers[0] } else { zero };
        let (adds_lane, ones, lane) = (descriptor.adds_lane(c), c.u32(!0), c.lane_id());
        let lane_bits = c.select(adds_lane, ones, 0);
        let lane = c.and(lane, lane_bits);
        Addressing {
            stride: descriptor.stride(c, has_format),
            descriptor,
            index: c.add(index, lane),
            vector_offset: if modifiers.offen { registers[usize::from(modifiers.idxen)] } else { zero },
            immediate: c.u32(modifiers.offset as u32),
            scalar_offset: c.word_or_zero(Role::Soffset),
        }
    }

    /// `checked` is how many bytes at a time are in range or not.
    pub(super) fn address(&self, c: &mut Context, checked: Value) -> Address {
        let (base, is_bound) = (self.descriptor.base(c), self.descriptor.is_bound(c));
        if c.family() == Family::Gfx1250 {
            return self.wide_address(c, base, is_bound);
        }
        // Only this sum wraps around. The scalar offset is not swizzled.
        let (offset, base) = (c.add(self.vector_offset, self.immediate), c.add_word(base, self.scalar_offset));
        let limit = match c.generation() {
            Generation::Gfx9 => self.implied_limit(c, is_bound),
            _ => self.selected_limit(c, is_bound, checked),
        };
        Address { room: c.remaining(limit, offset), ..self.lay_out(c, base, offset) }
    }

    /// Where byte `offset` of each lane's record lies.
    fn lay_out(&self, c: &mut Context, mut base: Value, offset: Value) -> Address {
        let (shift, is_wide) = (self.descriptor.interleave_shift(c), self.descriptor.has_wide_elements(c));
        let (four, sixteen, ones) = (c.u32(4), c.u32(16), c.u32(!0));
        let element_bytes = c.select(is_wide, sixteen, four);
        let (byte_bits, group_bits) = (c.sub(element_bytes, 1), c.shl(ones, shift));
        let (elements, byte) = (c.and_not(offset, byte_bits), c.and(offset, byte_bits));
        let spread = c.shl(elements, shift);
        let within_record = c.or(spread, byte);

        let (group_start, member) = (c.and(self.index, group_bits), c.and_not(self.index, group_bits));
        let mut offset = c.mul(member, element_bytes);
        if c.modifiers().idxen {
            let group = c.mul_wide(Sign::Unsigned, group_start, self.stride);
            base = c.add(base, group);
        } else {
            let group = c.mul(group_start, self.stride);
            offset = c.add(offset, group);
        }
        match c.shape(within_record) {
            Shape::Wave => base = c.add_word(base, within_record),
            Shape::Lane => offset = c.add(offset, within_record),
        }
        let (exec, next_element) = (c.exec(), c.shl(four, shift));
        Address { step: c.select(is_wide, four, next_element), ..c.global_address(exec, base, offset) }
    }

    /// The limit on offsets in a raw buffer. The scalar offset counts on every generation: see the errata.
    fn raw_limit(&self, c: &mut Context) -> Value {
        let records = self.descriptor.records(c);
        c.remaining(records, self.scalar_offset)
    }

    /// `limit`, or 0 for a lane whose index is checked and too large.
    fn unless_past_records(&self, c: &mut Context, checks_index: Value, limit: Value) -> Value {
        let (records, ones) = (self.descriptor.records(c), c.u32(!0));
        let records = c.select(checks_index, records, ones);
        let exists = c.less(Sign::Unsigned, self.index, records);
        c.select(exists, limit, 0)
    }

    /// gfx9 infers the kind of buffer. A private one is not checked, and a structured one only by its index.
    fn implied_limit(&self, c: &mut Context, is_bound: Value) -> Value {
        let (is_private, raw, ones) = (self.descriptor.adds_lane(c), self.raw_limit(c), c.u32(!0));
        let is_structured = if c.modifiers().idxen { c.not_equal(self.stride, 0) } else { c.bool(false) };
        let any_offset = c.or(is_private, is_structured);
        let limit = c.select(any_offset, ones, raw);
        let limit = c.select(is_bound, limit, 0);
        if c.modifiers().idxen { self.unless_past_records(c, is_structured, limit) } else { limit }
    }

    /// From gfx10 the descriptor names the rule: 0 checks the index and the offset in the record, 1 the index, 2 only
    /// that there are records, and 3 is raw, or like 0 for swizzled records.
    fn selected_limit(&self, c: &mut Context, is_bound: Value, checked: Value) -> Value {
        let (rule, records, ones) = (self.descriptor.range_rule(c), self.descriptor.records(c), c.u32(!0));
        let [is_structured, is_indexed, _, is_raw] = [0, 1, 2, 3].map(|code| c.equal(rule, code));
        let (is_swizzled, has_stride) = (self.descriptor.is_swizzled(c), c.not_equal(self.stride, 0));
        let has_records = c.and(is_swizzled, has_stride);
        let is_raw_records = c.and(is_raw, has_records);

        // Under gfx10's rule 0, an access need only start in the record.
        let overhang = if c.generation() == Generation::Gfx10 { c.sub(checked, 1) } else { c.u32(0) };
        let (record_limit, raw) = (c.add(self.stride, overhang), self.raw_limit(c));
        let limit = c.select(is_raw, raw, ones);
        let limit = c.select(is_raw_records, self.stride, limit);
        let limit = c.select(is_structured, record_limit, limit);
        let is_empty = c.equal(records, 0);
        let is_usable = c.and_not(is_bound, is_empty);
        let limit = c.select(is_usable, limit, 0);

        let checks_index = c.or(is_structured, is_indexed);
        let checks_index = c.or(checks_index, is_raw_records);
        self.unless_past_records(c, checks_index, limit)
    }

    /// gfx1250 adds the three offsets in 45 bits, and counts every buffer in bytes. A swizzled one is not checked.
    fn wide_address(&self, c: &mut Context, base: Value, is_bound: Value) -> Address {
        let (is_swizzled, ones) = (self.descriptor.is_swizzled(c), c.u64(!0));
        let scalar_offset = c.widen(Sign::Unsigned, self.scalar_offset);
        let uniform = c.add_word(scalar_offset, self.immediate);
        let (swizzled, linear) = (c.select(is_swizzled, uniform, 0), c.add(base, uniform));
        let (swizzled, base) = (c.low(swizzled), c.select(is_swizzled, base, linear));
        let offset = c.add(self.vector_offset, swizzled);

        let (records, rule) = (self.descriptor.records(c), self.descriptor.range_rule(c));
        let record_start = c.mul_wide(Sign::Unsigned, self.index, self.stride);
        let (in_buffer, stride) = (c.remaining(records, record_start), c.widen(Sign::Unsigned, self.stride));
        let (in_record, checks_record) = (c.min(Sign::Unsigned, in_buffer, stride), c.not_equal(rule, 0));
        let limit = c.select(checks_record, in_record, in_buffer);
        let limit = c.select(is_swizzled, ones, limit);
        let limit = c.select(is_bound, limit, 0);
        let (limit, vector_offset) = (c.remaining(limit, uniform), c.widen(Sign::Unsigned, self.vector_offset));
        let room = c.remaining(limit, vector_offset);
        Address { room: c.saturated_word(room), ..self.lay_out(c, base, offset) }
    }
}
