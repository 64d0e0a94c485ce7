//! The accesses of a trace: which are made early, and which need no check of their own.

use rustc_hash::FxHashMap;
use wavetank_ir::{Access, Builder, Node, Op, Reg, Shape, Sign, Space, Type, Value, operand};
use wavetank_machine::{Input, Outline, Touch, each_lane};

use super::Sample;
use super::forms::{Form, Forms, Lanes};

/// The most that one guard covers. Accesses that lie further apart may well be in different mappings.
const MOST_RANGE_BYTES: i64 = 1 << 20;
/// The same for the lanes of one access, which can't be parted.
const MOST_ACCESS_BYTES: i64 = 1 << 28;

/// Global memory that one guard covers, measured from an early scalar.
pub struct Range {
    pub base: Value,
    pub first: i64,
    pub end: i64,
    pub write: bool,
}

/// An access whose lanes are known to be in bounds, at constant distances from each other.
pub struct Placed {
    /// Its position among the ranges; LDS has none.
    pub range: Option<usize>,
    /// From the range's base, or the start of LDS.
    pub offsets: [i64; 64],
    pub lanes: Lanes,
}

#[derive(Default)]
pub struct Accesses {
    pub ranges: Vec<Range>,
    pub placed: FxHashMap<Value, Placed>,
    /// The wave that makes each access, and its instruction's address.
    pub origins: FxHashMap<Value, (u32, u64)>,
    /// By their bases, offsets and sizes.
    early_loads: FxHashMap<(Value, i64, u8), Value>,
    /// Whether a later load of global memory could give something else if it came first.
    is_ordered: bool,
    /// The placed accesses to global memory, with their offsets from their ranges' bases.
    touches: Vec<Touch>,
    /// Whether the trace does anything that an [`Outline`] can't tell.
    pub is_opaque: bool,
}

impl Accesses {
    pub fn fence(&mut self, forms: &mut Forms) {
        (self.is_ordered, self.is_opaque) = (true, true);
        forms.code.b.fence();
    }

    pub fn outline(&mut self) -> Option<Outline> {
        let mut touches = std::mem::take(&mut self.touches);
        for Touch { range, offsets, .. } in &mut touches {
            offsets.iter_mut().for_each(|offset| *offset = offset.wrapping_sub(self.ranges[*range].first as u64));
        }
        let ranges = self.ranges.iter().map(|range| range.end.abs_diff(range.first)).collect();
        (!self.is_opaque).then_some(Outline { ranges, touches })
    }

    fn note_touch(&mut self, value: Value, op: Op, (wave, pc): (u32, u64)) {
        let (access, is_store) = (op.access().expect("a memory operation"), matches!(op, Op::Store(_)));
        match self.placed.get(&value).filter(|_| !access.is_coherent()) {
            Some(&Placed { range: Some(range), offsets, lanes }) => {
                let offsets = each_lane(lanes).map(|lane| offsets[lane] as u64).collect();
                self.touches.push(Touch { wave, pc, access, is_store, range, offsets });
            }
            placed => self.is_opaque |= placed.is_none(),
        }
    }

    /// Copies an access, given the copies of its operands.
    pub fn add(&mut self, forms: &mut Forms, old: &Node, args: &[Value], origin: (u32, u64), sample: &Sample) -> Value {
        let access = old.op.access().expect("a memory operation");
        let mut args: arrayvec::ArrayVec<Value, 6> = args.iter().copied().collect();
        let active = forms.true_lanes(args[operand::MASK], forms.all);
        let active = active.map(|lanes| within_room(forms, access, &mut args, lanes));
        if let Some(lanes) = active {
            let mask = forms.constant(Type::Bool, |lane| lanes >> lane & 1);
            args[operand::MASK] = forms.value_of(&mask);
        }
        if active == Some(0) {
            return forms.code.b.access(old.op, old.shape, &args);
        }
        let address = address(forms, access, &args, active.unwrap_or(forms.all));
        let is_whole = forms.code.b.as_constant(args[operand::ROOM]).is_some_and(|room| room >= access.bytes.into());
        let placed = address.as_ref().zip(active).filter(|_| is_whole && !matches!(old.op, Op::Atomic(..)));
        let is_load = matches!(old.op, Op::Load(_));
        if let Some((address, lanes)) = placed.filter(|_| is_load && access.space == Space::Global)
            && let Some(load) = self.load_early(forms, access, address, lanes, sample)
        {
            self.note_touch(load, old.op, origin);
            return load;
        }
        self.is_ordered |= access.space == Space::Global && (!is_load || access.is_coherent());
        let placed = placed.and_then(|(address, lanes)| self.place(forms, access, address, lanes, !is_load, sample));
        if let (None, Some(address), Space::Global) = (&placed, &address, access.space) {
            use_scalar_base(forms, access, &mut args, address, active.unwrap_or(forms.all));
        }
        let value = forms.code.b.access(old.op, old.shape, &args);
        self.placed.extend(placed.map(|placed| (value, placed)));
        self.origins.insert(value, origin);
        self.note_touch(value, old.op, origin);
        value
    }

    /// A load of the same bytes in all lanes, made before the guards, unless it could give something else there.
    fn load_early(
        &mut self,
        forms: &mut Forms,
        access: Access,
        from: &Form,
        lanes: Lanes,
        sample: &Sample,
    ) -> Option<Value> {
        let offset = from.common_offset(lanes).filter(|_| lanes == forms.all && !access.is_coherent())? as i64;
        if self.is_ordered && !is_constant_pointer(&forms.code.b, from.base, sample) {
            return None;
        } else if let Some(&known) = self.early_loads.get(&(from.base, offset, access.bytes)) {
            return Some(known);
        }
        let mut bytes = vec![0; 4 * access.words()];
        sample.memory.read(forms.seen(from)[0], &mut bytes[..access.bytes.into()]).ok()?;
        let placed = self.place(forms, access, from, lanes, false, sample)?;
        let (varies, b) = (forms.code.varies(from.base), &mut forms.code.b);
        let operands = [b.bool(true), from.base, b.u32(0), b.u32(!0), b.u32(4)];
        let load = b.access(Op::Load(access), Shape::Wave, &operands);
        forms.code.note_load(load, bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect(), varies);
        self.placed.insert(load, placed);
        self.early_loads.insert((from.base, offset, access.bytes), load);
        Some(load)
    }

    fn place(
        &mut self,
        forms: &mut Forms,
        access: Access,
        at: &Form,
        lanes: Lanes,
        write: bool,
        sample: &Sample,
    ) -> Option<Placed> {
        let offsets = at.offsets.map(|offset| offset as i64);
        let (first, last) = extremes(&offsets, lanes);
        let end = last.checked_add(access.bytes.into()).filter(|end| end.abs_diff(first) < MOST_ACCESS_BYTES as u64)?;
        if access.space == Space::Lds {
            return (forms.is_constant(at) && end as u64 <= sample.lds_bytes).then_some(Placed {
                range: None,
                offsets,
                lanes,
            });
        }
        let takes_it = |range: &Range| {
            let bytes = range.end.max(end).abs_diff(range.first.min(first)) as i64;
            let allowed = MOST_RANGE_BYTES.max(2 * (end - first)).max(range.end - range.first);
            (range.base, range.write) == (at.base, write) && (0..=allowed).contains(&bytes)
        };
        let number = self.ranges.iter().position(takes_it).unwrap_or_else(|| {
            self.ranges.push(Range { base: at.base, first, end, write });
            self.ranges.len() - 1
        });
        let range = &mut self.ranges[number];
        (range.first, range.end) = (range.first.min(first), range.end.max(end));
        Some(Placed { range: Some(number), offsets, lanes })
    }
}

fn extremes(offsets: &[i64; 64], lanes: Lanes) -> (i64, i64) {
    each_lane(lanes)
        .fold((i64::MAX, i64::MIN), |(least, most), lane| (least.min(offsets[lane]), most.max(offsets[lane])))
}

/// Settles a buffer's range check if it can, and gives the lanes that still take part.
fn within_room(forms: &mut Forms, access: Access, args: &mut [Value], lanes: Lanes) -> Lanes {
    let [short, empty] = [access.bytes, access.bytes.min(4)]
        .map(|bytes| forms.code.b.less(Sign::Unsigned, args[operand::ROOM], u64::from(bytes)));
    let left_out = forms.attempt(|forms| {
        let short = forms.true_lanes(short, lanes)?;
        (forms.true_lanes(empty, short)? == short).then_some(short)
    });
    if left_out.is_some() {
        args[operand::ROOM] = forms.code.b.u32(!0);
    }
    lanes & !left_out.unwrap_or(0)
}

/// Where each lane's bytes start, if they follow each other.
fn address(forms: &mut Forms, access: Access, args: &[Value], lanes: Lanes) -> Option<Form> {
    forms.attempt(|forms| {
        forms.pinned(args[operand::STEP]).filter(|&step| step == 4 && access.space != Space::Scratch)?;
        let (b, displacement) = (&mut forms.code.b, i64::from(access.displacement) as u64);
        let start = match access.space {
            Space::Global => {
                let offset = b.widen(Sign::Unsigned, args[operand::OFFSET]);
                b.add(args[operand::BASE], offset)
            }
            _ => args[operand::OFFSET],
        };
        let start = forms.find(start, lanes)?;
        Some(forms.form(start.base, |lane| start.offsets[lane].wrapping_add(displacement)))
    })
}

/// Gives an access that must check itself a scalar base and a table, which spares it the lanes' 64-bit sums.
fn use_scalar_base(forms: &mut Forms, access: Access, args: &mut [Value], address: &Form, lanes: Lanes) {
    let offsets = address.offsets.map(|offset| offset as i64);
    let (first, last) = extremes(&offsets, lanes);
    if last.abs_diff(first) < MOST_ACCESS_BYTES as u64 {
        args[operand::BASE] = forms.code.b.add(address.base, first.wrapping_sub(access.displacement.into()) as u64);
        args[operand::OFFSET] =
            forms.table(|lane| if lanes >> lane & 1 == 0 { 0 } else { (offsets[lane] - first) as u32 });
    }
}

fn is_constant_pointer(b: &Builder, pointer: Value, sample: &Sample) -> bool {
    let node = b.node(pointer);
    match node.op {
        // A scalar load ignores the low bits of its address.
        Op::And if b.as_constant(node.args[1]) == Some(!3) => is_constant_pointer(b, node.args[0], sample),
        Op::Pack => match [0, 1].map(|half| b.node(node.args[half]).op) {
            [Op::Read(Reg::Scalar(low)), Op::Read(Reg::Scalar(high))] => {
                high == low + 1 && sample.workgroup.input(low) == Some(Input::ConstantPointer)
            }
            _ => false,
        },
        _ => false,
    }
}
