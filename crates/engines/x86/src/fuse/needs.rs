//! Finds the lanes in which each value of a trace is needed. Elsewhere it may be anything, so a write under a constant
//! EXEC mostly needs no merge, and the last steps of a reduction shrink to one slice.

use rustc_hash::FxHashMap;
use wavetank_ir::{Op, Shape, Type, Value, operand};
use wavetank_machine::each_lane;

use super::forms::{Form, Forms, Lanes};
use super::trace::Trace;

pub struct Needs {
    /// By value. A wave-shaped one that is needed has all lanes.
    pub lanes: Vec<Lanes>,
    /// The lanes that each `Shuffle` and `ReadLane` takes its words from.
    pub sources: FxHashMap<Value, [usize; 64]>,
    /// The values that are made from their forms, and not from their operands.
    pub forms: FxHashMap<Value, Form>,
}

/// The lanes of a `Bool`, if they are constant.
pub fn constant_mask(forms: &Forms, truth: Value) -> Option<Lanes> {
    let (b, node) = (&forms.code.b, forms.code.b.node(truth));
    match node.op {
        Op::Const(bits) => Some(bits * forms.all),
        Op::Mask if let Some(bits) = b.as_constant(node.args[0]) => Some(bits),
        _ => forms.settled(truth).map(|form| form.true_lanes(forms.all)),
    }
}

/// `None` if the trace needs something that slices can't do.
pub fn find(trace: &mut Trace) -> Option<Needs> {
    let count = trace.forms.code.b.node_count();
    let mut needs = Needs { lanes: vec![0; count], sources: FxHashMap::default(), forms: FxHashMap::default() };
    for value in (0..count as u32).rev().map(Value) {
        if trace.forms.code.seen(value).is_none() {
            needs.pass_on(trace, value)?;
        }
    }
    // Forms have added scalars and conditions meanwhile.
    let (all, Trace { forms, accesses, .. }) = (trace.forms.all, trace);
    needs.lanes.resize(forms.code.b.node_count(), 0);
    let bases = needs.forms.values().map(|form| form.base).chain(accesses.ranges.iter().map(|range| range.base));
    for value in bases.chain(forms.code.conditions.iter().map(|&(value, _)| value)) {
        needs.lanes[value.index()] = all;
    }
    for value in (0..needs.lanes.len() as u32).rev().map(Value) {
        if forms.code.seen(value).is_some() && needs.lanes[value.index()] != 0 {
            for arg in &forms.code.b.node(value).args {
                needs.lanes[arg.index()] = all;
            }
        }
    }
    let is_slow =
        |(value, &lanes): (u32, &Lanes)| lanes != 0 && matches!(forms.code.b.node(Value(value)).op, Op::Routine(_));
    (!(0..).zip(&needs.lanes).any(is_slow)).then_some(needs)
}

impl Needs {
    /// Marks what a value that is not early needs of its operands.
    fn pass_on(&mut self, trace: &mut Trace, value: Value) -> Option<()> {
        let Trace { forms, accesses, .. } = trace;
        let (node, all) = (forms.code.b.node(value).clone(), forms.all);
        let placed = accesses.placed.get(&value);
        // A load that can't fault has no effect.
        let has_effect = node.op.has_effect() && !(placed.is_some() && matches!(node.op, Op::Load(_)));
        let wanted = &mut self.lanes[value.index()];
        if has_effect || *wanted != 0 && node.shape == Shape::Wave {
            *wanted = all;
        }
        let wanted = *wanted;
        if wanted == 0 {
            return Some(());
        }
        let is_cheaper = |_: &&Form| node.ty != Type::B64 || node.shape == Shape::Wave;
        if let Some(form) = forms.settled(value).filter(is_cheaper) {
            self.forms.insert(value, form.clone());
            return Some(());
        }
        let mut need = |position: usize, lanes: Lanes| {
            if let Some(arg) = node.args.get(position) {
                self.lanes[arg.index()] |= lanes;
            }
        };
        match node.op {
            _ if let Some(placed) = placed => need(operand::DATA, placed.lanes),
            op if op.access().is_some() => {
                let active = constant_mask(forms, node.args[operand::MASK]).unwrap_or(all);
                (0..node.args.len())
                    .for_each(|position| need(position, if position == operand::MASK { all } else { active }));
            }
            Op::Select if let Some(chosen) = constant_mask(forms, node.args[0]) => {
                need(1, wanted & chosen);
                need(2, wanted & !chosen);
            }
            Op::Shuffle | Op::ReadLane => {
                let sources = forms.lane_numbers(node.args[1], wanted)?;
                need(0, each_lane(wanted).fold(0, |lanes, lane| lanes | 1 << sources[lane]));
                self.sources.insert(value, sources);
            }
            _ => (0..node.args.len()).for_each(|position| need(position, wanted)),
        }
        Some(())
    }
}
