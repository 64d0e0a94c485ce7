//! Writes a trace as a block with one slice of lanes: first the early scalars and the guards, then each needed slice of
//! each other value. The builder takes that block for a wave32's, and the lanes past the slice mean nothing.

use rustc_hash::FxHashMap;
use wavetank_ir::{
    Access, Block, Builder, Exit, GuestInstruction, Location, Op, SCALAR_REGISTERS, Shape, Sign, Type, Value, operand,
};
use wavetank_machine::each_lane;

use super::accesses::Placed;
use super::forms::{Form, Lanes};
use super::needs::{Needs, constant_mask};
use super::scalars::Slack;
use super::trace::Trace;
use super::{Fusion, Origin, Sample};
use crate::analysis::tables::Table;

/// A longer block would cost more to fetch than it saves.
const MOST_NODES: usize = 12_000;
const MOST_SLICES: usize = 8;

struct Writer<'a> {
    trace: &'a Trace,
    needs: &'a Needs,
    b: Builder,
    width: usize,
    /// By old value. A wave-shaped one has the same in all slices.
    new: Vec<[Value; MOST_SLICES]>,
    /// The guarded address of each range's first byte.
    ranges: Vec<Option<Value>>,
    table_numbers: FxHashMap<Table, u32>,
    fusion: Fusion,
}

pub fn write(trace: &Trace, needs: &Needs, sample: &Sample) -> Option<(Block, Fusion)> {
    let (mut writer, late) = begin(trace, needs, sample);
    for value in late {
        writer.write_late(value);
        if writer.b.node_count() > MOST_NODES {
            return None;
        }
    }
    Some((writer.b.finish(Exit::End), writer.fusion))
}

pub fn write_preview(trace: &Trace, needs: &Needs, sample: &Sample) -> (Block, Fusion) {
    let (mut writer, _) = begin(trace, needs, sample);
    for range in 0..writer.ranges.len() {
        let start = writer.range(range);
        writer.b.write_scalars((SCALAR_REGISTERS + 2 * range) as u16, start);
    }
    (writer.b.finish(Exit::End), Fusion { wave_instructions: 0, ..writer.fusion })
}

/// Writes the early scalars and the guards, and gives the values that are left.
fn begin<'a>(trace: &'a Trace, needs: &'a Needs, sample: &Sample) -> (Writer<'a>, Vec<Value>) {
    let entry = trace.forms.code.b.location();
    let fusion =
        Fusion { tables: vec![], origins: vec![], lds_bytes: sample.lds_bytes, wave_instructions: trace.instructions };
    let mut writer = Writer {
        trace,
        needs,
        b: Builder::new(Location::entry(entry.pc, 32, entry.mode())),
        width: sample.width,
        new: vec![[Value(u32::MAX); MOST_SLICES]; needs.lanes.len()],
        ranges: vec![None; trace.accesses.ranges.len()],
        table_numbers: FxHashMap::default(),
        fusion,
    };
    writer.begin(entry.pc, Origin::default());
    let needed = (0..).map(Value).zip(&needs.lanes).filter(|&(_, &lanes)| lanes != 0).map(|(value, _)| value);
    let (early, late): (Vec<Value>, Vec<Value>) = needed.partition(|&value| trace.forms.code.was_seen(value).is_some());
    writer.write_guards(&early);
    (writer, late)
}

impl Writer<'_> {
    fn begin(&mut self, pc: u64, origin: Origin) {
        self.b.begin_instruction(GuestInstruction { pc, bytes: 0 });
        self.fusion.origins.push(origin);
    }

    fn write_guards(&mut self, early: &[Value]) {
        let code = &self.trace.forms.code;
        let mut slacks = FxHashMap::<Value, Slack>::default();
        for &(value, slack) in &code.conditions {
            let least = slacks.entry(value).or_insert(slack);
            *least = Slack { below: least.below.min(slack.below), above: least.above.min(slack.above) };
        }
        for &value in early {
            let node = code.b.node(value);
            let mut new = match node.op {
                Op::Read(reg) => self.b.read(reg),
                Op::Load(access) => self.placed_access(value, access, 0, 1),
                _ => self.copy(value, 0),
            };
            if let (Some(&slack), Some(seen)) = (slacks.get(&value), code.was_seen(value)) {
                self.guard(new, seen, slack);
                new = if slack == Slack::NONE { self.b.constant(node.ty, seen) } else { new };
            }
            self.new[value.index()] = [new; MOST_SLICES];
        }
        for range in 0..self.ranges.len() {
            self.range(range);
        }
    }

    fn guard(&mut self, value: Value, seen: u64, Slack { below, above }: Slack) {
        let b = &mut self.b;
        let holds = match (b.ty(value), below.saturating_add(above)) {
            (Type::Bool, _) => b.xor(value, seen ^ 1),
            (_, 0) => b.equal(value, seen),
            (ty, span) if span >= ty.ones() => return,
            (_, span) => {
                let above_least = b.sub(value, seen.wrapping_sub(below));
                b.less(Sign::Unsigned, above_least, span + 1)
            }
        };
        if b.as_constant(holds) != Some(1) {
            b.guard(holds);
        }
    }

    fn range(&mut self, number: usize) -> Value {
        let range = &self.trace.accesses.ranges[number];
        *self.ranges[number].get_or_insert_with(|| {
            let first = self.b.add(self.new[range.base.index()][0], range.first as u64);
            self.b.guard_range(first, (range.end - range.first) as u32, range.write)
        })
    }

    fn write_late(&mut self, value: Value) {
        let (old, wanted) = (&self.trace.forms.code.b, self.needs.lanes[value.index()]);
        if old.shape(value) == Shape::Wave {
            self.new[value.index()] = [self.slice_of(value, 0, 1); MOST_SLICES];
            return;
        }
        for slice in 0..old.lanes() / self.width {
            if let lanes @ 1.. = self.part(wanted, slice) {
                self.new[value.index()][slice] = self.slice_of(value, slice, lanes);
            }
        }
    }

    /// A slice's bits of a wave's.
    fn part(&self, lanes: Lanes, slice: usize) -> Lanes {
        lanes >> (slice * self.width) & !(!0 << self.width)
    }

    /// One slice of a value, right in `lanes` of that slice.
    fn slice_of(&mut self, value: Value, slice: usize, lanes: Lanes) -> Value {
        let Trace { forms, accesses, .. } = self.trace;
        let (node, first) = (forms.code.b.node(value), slice * self.width);
        let arg = |this: &Self, position: usize| this.new[node.args[position].index()][slice];
        match node.op {
            _ if let Some(form) = self.needs.forms.get(&value) => self.form(form, slice, lanes),
            Op::LaneId => self.words(lanes, |lane| (first + lane) as u32),
            Op::Table(number) => self.words(lanes, |lane| forms.tables[number as usize][first + lane]),
            Op::Fence => {
                self.b.fence();
                value
            }
            op if let Some(access) = op.access() => {
                let (wave, pc) = accesses.origins[&value];
                self.begin(pc, Origin { wave, first_lane: first as u32 });
                match accesses.placed.contains_key(&value) {
                    true => self.placed_access(value, access, slice, lanes),
                    false => self.checked_access(value, slice),
                }
            }
            Op::Word(_) if let Some(placed) = accesses.placed.get(&node.args[0]) => {
                let (word, zero) = (self.copy(value, slice), self.b.u32(0));
                self.choose(self.part(placed.lanes, slice), lanes, |_| word, |_| zero)
            }
            Op::Select if let Some(chosen) = constant_mask(forms, node.args[0]) => {
                self.choose(self.part(chosen, slice), lanes, |this| arg(this, 1), |this| arg(this, 2))
            }
            Op::Mask if let Some(truths) = constant_mask(forms, value) => self.mask(self.part(truths, slice), lanes),
            Op::Mask => {
                let bits = self.b.shr(arg(self, 0), first as u64);
                let [word, _] = self.b.halves(bits);
                self.b.mask(word)
            }
            Op::Ballot => self.ballot(node.args[0], node.ty),
            Op::ReadLane => {
                let source = self.needs.sources[&value][0];
                let lane = self.b.u32((source % self.width) as u32);
                self.b.read_lane(self.new[node.args[0].index()][source / self.width], lane)
            }
            Op::Shuffle => self.shuffle(node.args[0], &self.needs.sources[&value][first..], lanes),
            _ => self.copy(value, slice),
        }
    }

    fn copy(&mut self, value: Value, slice: usize) -> Value {
        let node = self.trace.forms.code.b.node(value);
        let args: arrayvec::ArrayVec<Value, 6> = node.args.iter().map(|arg| self.new[arg.index()][slice]).collect();
        if let Op::Const(bits) = node.op { self.b.constant(node.ty, bits) } else { self.b.apply(node.op, &args) }
    }

    fn form(&mut self, form: &Form, slice: usize, lanes: Lanes) -> Value {
        let (base, offsets) = (self.new[form.base.index()][0], &form.offsets[slice * self.width..]);
        match self.b.ty(base) {
            Type::Bool => self.mask(self.part(form.true_lanes(self.trace.forms.all), slice), lanes),
            Type::B64 => self.b.add(base, offsets[0]),
            _ => {
                let offsets = self.words(lanes, |lane| offsets[lane] as u32);
                self.b.add(base, offsets)
            }
        }
    }

    /// A constant with these words in `lanes`.
    fn words(&mut self, lanes: Lanes, word: impl Fn(usize) -> u32) -> Value {
        let first = word(lanes.trailing_zeros() as usize);
        if each_lane(lanes).all(|lane| word(lane) == first) { self.b.u32(first) } else { self.table(word) }
    }

    fn table(&mut self, word: impl Fn(usize) -> u32) -> Value {
        let words: Table = std::array::from_fn(|lane| word(lane % self.width));
        let number = *self.table_numbers.entry(words).or_insert_with(|| {
            self.fusion.tables.push(words);
            self.fusion.tables.len() as u32 - 1
        });
        self.b.apply(Op::Table(number), &[])
    }

    /// A constant that is true in those of `lanes` that `truths` has.
    fn mask(&mut self, truths: Lanes, lanes: Lanes) -> Value {
        let bits = self.b.u32(if truths & lanes == lanes { !0 } else { (truths & lanes) as u32 });
        self.b.mask(bits)
    }

    /// `a` in the chosen lanes and `b` in the rest of `lanes`. Either may be missing if it has none of them.
    fn choose(&mut self, chosen: Lanes, lanes: Lanes, a: impl Fn(&Self) -> Value, b: impl Fn(&Self) -> Value) -> Value {
        match chosen & lanes {
            0 => b(self),
            all if all == lanes => a(self),
            _ => {
                let mask = self.mask(chosen, lanes);
                self.b.select(mask, a(self), b(self))
            }
        }
    }

    fn ballot(&mut self, truth: Value, ty: Type) -> Value {
        let mut all = self.b.constant(ty, 0);
        for slice in 0..self.trace.forms.code.b.lanes() / self.width {
            let (own_lanes, bits) = (self.part(!0, 0), self.b.ballot(self.new[truth.index()][slice]));
            let bits = self.b.and(bits, own_lanes);
            let bits = if ty == Type::B64 { self.b.widen(Sign::Unsigned, bits) } else { bits };
            let moved = self.b.shl(bits, (slice * self.width) as u64);
            all = self.b.or(all, moved);
        }
        all
    }

    /// Permutes each slice that some lane takes its word from, and merges them.
    fn shuffle(&mut self, source: Value, from: &[usize], lanes: Lanes) -> Value {
        let (width, mut merged, mut done) = (self.width, Value(u32::MAX), 0);
        while done != lanes {
            let slice = from[(lanes & !done).trailing_zeros() as usize] / width;
            let takers: Lanes = each_lane(lanes).map(|lane| u64::from(from[lane] / width == slice) << lane).sum();
            let mut words = self.new[source.index()][slice];
            if each_lane(takers).any(|lane| from[lane] % width != lane) {
                let order = self.table(|lane| (if takers >> lane & 1 == 0 { lane } else { from[lane] % width }) as u32);
                words = self.b.apply(Op::Permute, &[words, order]);
            }
            done |= takers;
            merged = self.choose(takers, done, |_| words, |_| merged);
        }
        merged
    }

    /// An access that keeps the checks which it would have in any block.
    fn checked_access(&mut self, value: Value, slice: usize) -> Value {
        let node = self.trace.forms.code.b.node(value);
        let mask = self.new[node.args[operand::MASK].index()][slice];
        let is_idle = self.b.as_constant(mask) == Some(0);
        let operand = |arg: &Value| if is_idle { mask } else { self.new[arg.index()][slice] };
        let args: arrayvec::ArrayVec<Value, 6> = node.args.iter().map(operand).collect();
        self.b.access(node.op, node.shape, &args)
    }

    /// An access whose offset is a table, and whose base is a guarded address or the start of LDS.
    fn placed_access(&mut self, value: Value, access: Access, slice: usize, wanted: Lanes) -> Value {
        let node = self.trace.forms.code.b.node(value);
        let placed @ Placed { range, .. } = &self.trace.accesses.placed[&value];
        let (lanes, access) = (self.part(placed.lanes, slice) & wanted, Access { displacement: 0, ..access });
        if lanes == 0 {
            return self.b.constant(node.ty, 0);
        }
        let (base, bounds) = match *range {
            Some(range) => {
                (self.range(range), self.trace.accesses.ranges[range].first..self.trace.accesses.ranges[range].end)
            }
            None => (self.b.u64(0), 0..self.fusion.lds_bytes as i64),
        };
        let offsets = &placed.offsets[slice * self.width..][..self.width];
        let (everyone, room, step) = (self.b.bool(true), self.b.u32(!0), self.b.u32(4));
        let mut args = vec![everyone, base, everyone, room, step];
        args.extend(node.args.get(operand::DATA).map(|data| self.new[data.index()][slice]));
        let with = |access| if let Op::Load(_) = node.op { Op::Load(access) } else { Op::Store(access) };
        if node.shape == Shape::Wave {
            args[operand::OFFSET] = self.b.u32(0);
            return self.b.access(
                with(Access { displacement: (offsets[0] - bounds.start) as i32, ..access }),
                node.shape,
                &args,
            );
        }
        // The other lanes of a load read what is quickest: the rest of a row, or else a neighbour's bytes.
        let (first, bytes) = (lanes.trailing_zeros() as usize, i64::from(access.bytes));
        let in_row = |lane: usize| offsets[first] + (lane as i64 - first as i64) * bytes;
        let is_row = each_lane(lanes).all(|lane| offsets[lane] == in_row(lane))
            && lanes.count_ones() > 1
            && bounds.start <= in_row(0)
            && in_row(self.width) <= bounds.end;
        let offset = |lane: usize| {
            if is_row { in_row(lane) } else { offsets[if lanes >> lane & 1 == 0 { first } else { lane }] }
        };
        args[operand::OFFSET] = self.table(|lane| (offset(lane) - bounds.start) as u32);
        if let Op::Store(_) = node.op {
            args[operand::MASK] = self.mask(lanes, self.part(!0, 0));
        }
        self.b.access(with(access), node.shape, &args)
    }
}
