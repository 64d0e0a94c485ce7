//! Follows the waves of one workgroup to their ends, and copies the blocks that they run into one.
//!
//! Nothing is run. Registers hold values of the copy, and a branch needs a condition that `forms` can settle.

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use wavetank_ir::{Block, Event, Exit, Location, Node, Op, Pace, Reg, Shape, Type, Value, scalar};
use wavetank_machine::{Input, UNWATCHED, Wave};

use super::Sample;
use super::accesses::Accesses;
use super::forms::{Forms, Lanes};
use super::wide_sums::WideSums;
use crate::analysis::Variant;

/// The most that a workgroup may run. Straight code for more would outgrow the CPU's caches.
pub const MOST_INSTRUCTIONS: u32 = 4000;
/// The most operations on loaded data, counted for each slice. They are no cheaper in a fused block.
const MOST_WORK: usize = 5000;
/// The operand of an event on the workgroup's own barrier.
const OWN_BARRIER: u64 = 0xffff_ffff;

/// The code of all waves, in the order in which they run it.
pub struct Trace {
    pub forms: Forms,
    pub accesses: Accesses,
    pub instructions: u32,
}

struct TracedWave {
    number: u32,
    start: Wave,
    location: Location,
    clock: u64,
    registers: FxHashMap<Reg, Value>,
}

struct Tracer<'a, F> {
    sample: &'a Sample<'a>,
    lift: F,
    trace: Trace,
    wide_sums: WideSums,
    work: usize,
}

/// Why a wave lets the others run.
enum Stop {
    Ended,
    Event(Event),
}

/// The trace of a workgroup, unless it does something that a fused block can't.
pub fn follow(sample: &Sample<'_>, lift: impl FnMut(Variant) -> Option<Rc<Block>>) -> Option<Trace> {
    let traced = |(start, number): (Wave, u32)| TracedWave {
        number,
        location: start.location,
        clock: 0,
        registers: FxHashMap::default(),
        start,
    };
    let mut queue: VecDeque<TracedWave> = sample.workgroup.waves().into_iter().zip(0..).map(traced).collect();
    let entry = Some(queue.front()?.location).filter(|entry| entry.pace() == Pace::Full)?;
    let forms = Forms::new(entry, sample.is_cautious);
    let trace = Trace { forms, accesses: Accesses::default(), instructions: 0 };
    let (mut tracer, mut has_signalled) =
        (Tracer { sample, lift, trace, wide_sums: WideSums::default(), work: 0 }, false);
    while !queue.is_empty() {
        let (mut arrived, event) = tracer.round(queue)?;
        match (event, has_signalled) {
            (None, _) | (Some(Event::Barrier), false) => {}
            (Some(Event::BarrierSignal), false) | (Some(Event::BarrierWait), true) => has_signalled ^= true,
            _ => return None,
        }
        arrived.sort_by_key(|wave| (wave.clock, wave.number));
        for (position, wave) in arrived.iter_mut().enumerate().filter(|_| has_signalled) {
            let is_first = tracer.trace.forms.code.b.u32((position == 0).into());
            wave.registers.insert(Reg::Scalar(scalar::REPLY), is_first);
        }
        queue = arrived.into();
    }
    Some(tracer.trace)
}

impl<F: FnMut(Variant) -> Option<Rc<Block>>> Tracer<'_, F> {
    /// Lets waves take turns as [`wavetank_machine::take_turns`] does. Those that don't end must meet at one event.
    fn round(&mut self, mut queue: VecDeque<TracedWave>) -> Option<(Vec<TracedWave>, Option<Event>)> {
        let (mut arrived, mut meeting) = (vec![], None);
        while let Some(mut wave) = queue.pop_front() {
            match self.run(&mut wave)? {
                Stop::Ended => {}
                Stop::Event(Event::Turn) => {
                    queue.insert(queue.partition_point(|other| other.clock <= wave.clock), wave)
                }
                Stop::Event(event) if *meeting.get_or_insert(event) == event => arrived.push(wave),
                Stop::Event(_) => return None,
            }
        }
        Some((arrived, meeting))
    }

    fn run(&mut self, wave: &mut TracedWave) -> Option<Stop> {
        loop {
            let exec = self.settle_exec(wave);
            self.trace.accesses.is_opaque |= exec.is_none();
            let location = wave.location.at_stage(if self.sample.workgroup.is_watched() { UNWATCHED } else { 0 });
            let variant = Variant { location, full_exec: exec == Some(self.trace.forms.all) };
            let block = (self.lift)(variant)?;
            let (new, width) = (self.copy(&block, wave)?, self.sample.width);
            let is_busy = |first: &usize| exec.is_none_or(|exec| exec >> first & !(!0 << width) != 0);
            let is_work = |(_, node): &(Value, &Node)| node.shape == Shape::Lane && node.ty != Type::Unit;
            let on_data =
                block.values().filter(is_work).filter(|(old, _)| self.trace.forms.code.is_data(new[old.index()]));
            self.work += on_data.count() * (0..wave.location.lanes()).step_by(width).filter(is_busy).count();
            self.trace.instructions += block.instructions.len() as u32;
            if self.trace.instructions > MOST_INSTRUCTIONS || self.work > MOST_WORK {
                return None;
            }
            let mut pinned = |old: Value| self.trace.forms.pinned(new[old.index()]);
            wave.location = match block.exit {
                Exit::Jump(next) => next,
                Exit::Branch { condition, taken, not_taken } => [not_taken, taken][pinned(condition)? as usize],
                Exit::Indirect { pc, state } => Location { pc: pinned(pc)?, state: pinned(state)? },
                Exit::Yield { event, operand, next } => {
                    (wave.location, wave.clock) = match (event, pinned(operand)?) {
                        (Event::Turn, now) => (next, now),
                        (_, OWN_BARRIER) => {
                            let clock = self.read(wave, Reg::Scalar(scalar::CLOCK));
                            (next, self.trace.forms.pinned(clock)?)
                        }
                        _ => return None,
                    };
                    return Some(Stop::Event(event));
                }
                Exit::End => return Some(Stop::Ended),
                Exit::Service { .. } | Exit::Stop(_) => return None,
            };
        }
    }

    /// Makes EXEC a constant, if it can be.
    fn settle_exec(&mut self, wave: &mut TracedWave) -> Option<Lanes> {
        (0..wave.location.lanes() as u16 / 32).try_fold(0, |exec, half| {
            let (reg, value) = (Reg::Scalar(scalar::EXEC + half), self.read(wave, Reg::Scalar(scalar::EXEC + half)));
            let bits = self.trace.forms.pinned(value)?;
            wave.registers.insert(reg, self.trace.forms.code.b.u32(bits as u32));
            Some(exec | bits << (32 * half))
        })
    }

    /// Gives the copy of each node.
    fn copy(&mut self, block: &Block, wave: &mut TracedWave) -> Option<Vec<Value>> {
        let mut new: Vec<Value> = Vec::with_capacity(block.nodes.len());
        for (value, node) in block.values() {
            let args: arrayvec::ArrayVec<Value, 6> = node.args.iter().map(|arg| new[arg.index()]).collect();
            let Trace { forms, accesses, .. } = &mut self.trace;
            let copy = match node.op {
                Op::Const(bits) => forms.code.b.constant(node.ty, bits),
                Op::Read(reg) => self.read(wave, reg),
                Op::Write(reg) => wave.registers.insert(reg, args[0]).unwrap_or(value),
                Op::Load(_) | Op::Store(_) | Op::Atomic(..) => {
                    accesses.add(forms, node, &args, (wave.number, block.pc_of(node)), self.sample)
                }
                Op::Fence => {
                    accesses.fence(forms);
                    value
                }
                Op::Pack => self.wide_sums.pack(&mut forms.code.b, [args[0], args[1]]),
                Op::Add if let Some(high) = self.wide_sums.high_word(&mut forms.code.b, block, value, &new) => high,
                op if op.has_effect() || matches!(op, Op::ReadIndexed(_) | Op::Scatter) => return None,
                op => forms.code.b.apply(op, &args),
            };
            new.push(if node.ty == Type::Unit { value } else { self.simplest(copy) });
        }
        Some(new)
    }

    /// Works out a value that is made of constants, and takes a lane of one that has a form.
    fn simplest(&mut self, value: Value) -> Value {
        let forms = &mut self.trace.forms;
        let is_due = match forms.code.b.node(value).op {
            Op::Const(_) | Op::Table(_) => false,
            op => op == Op::ReadLane || forms.code.is_fixed(value),
        };
        is_due.then(|| forms.find(value, forms.all)).flatten().map_or(value, |form| forms.value_of(&form))
    }

    fn read(&mut self, wave: &mut TracedWave, reg: Reg) -> Value {
        let (forms, workgroup) = (&mut self.trace.forms, self.sample.workgroup);
        *wave.registers.entry(reg).or_insert_with(|| match reg {
            Reg::Vector(number) => forms.table(|lane| wave.start.vector(number.into())[lane]),
            Reg::Scalar(number) => {
                let word = *wave.start.scalar_mut(number.into());
                let Some(input) = workgroup.input(number) else { return forms.code.b.u32(word) };
                let value = forms.code.b.read(reg);
                forms.code.note_input(value, word, input == Input::OfWorkgroup);
                value
            }
        })
    }
}
