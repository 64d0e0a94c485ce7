//! Accesses that each lane makes: the checks before a slice's transfer, and their way out to the slow path.

use iced_x86::Code::{self, *};
use wavetank_ir::{Access, Atomic, Op, Shape, Space, Value, operand};

use super::Lowering;
use super::routes::Route;
use super::slow::SlowCall;
use super::transfer::{Lanes, Transfer};
use crate::host::{Assembler, Condition, Home, Locations, Operands, Var, Width, emit};
use crate::runtime::{Guesses, Operand, Task};

/// An access whose operands have no host registers yet.
struct LaneAccess {
    op: Op,
    access: Access,
    /// `None` if it has no fast path.
    route: Option<Route>,
    /// See [`Lowering::participants`].
    mask: Option<Var>,
    refused: Option<Var>,
    data: Vec<Var>,
    results: Vec<Var>,
    /// Its temporaries.
    vectors: Vec<Var>,
    general: Vec<Var>,
    /// See [`Transfer::blind_update`].
    blind: Option<Code>,
    /// From one word of a lane to its next.
    word_step: i64,
}

impl Lowering<'_> {
    pub(super) fn lane_access(&mut self, value: Value, access: Access) {
        let (node, op) = (self.node(value), self.node(value).op);
        let (mask, refused) = self.participants(value, access);
        let is_slow =
            matches!((op, access.space), (Op::Atomic(_, Atomic::Routine(_)), _) | (Op::Atomic(..), Space::Scratch));
        let route = (!is_slow).then(|| self.route(value, access, mask));
        if let Op::Atomic(_, Atomic::FloatAdd(mode)) = op {
            self.ensure_mxcsr(super::float::mxcsr(mode));
        }
        let data = node.args.get(operand::DATA).map_or(&[][..], |&data| &self.node(data).args);
        let is_used = self.schedule.nodes[value.index()].uses != 0;
        let blind = if let (Op::Atomic(_, atomic), false) = (op, is_used) {
            Transfer::blind_update(atomic, access)
        } else {
            None
        };
        let is_scalar = blind.is_some() && self.node(data[0]).shape == Shape::Wave;
        let data = data.iter().map(|&word| if is_scalar { self.general(word) } else { self.words(word) }).collect();
        if let (Op::Load(_), Space::Global, Some(Route::Patterned { pointer, offsets })) = (op, access.space, route) {
            self.prefetch(pointer, offsets, access.bytes);
        }
        let mut call = self.slow_call(self.access_task(value, access, route), value, &node.args);
        let (vectors, general) =
            Transfer::temporaries(self.set, op, matches!(route, Some(Route::Scattered(_))), mask.is_some());
        let mut fresh = |count, width| Vec::from_iter((0..count).map(|_| self.program.var(width, Home::None)));
        let results = fresh(if matches!(op, Op::Store(_)) { 0 } else { access.words() }, Width::Vector);
        // A blind update needs one general register less, which leaves room for a scalar operand.
        let (vectors, general) = (fresh(vectors, Width::Vector), fresh(general - usize::from(is_scalar), Width::Quad));
        call.results = results.iter().map(|&word| Operand::Lanes(word)).collect();
        self.cached.loaded.insert(value, results.iter().copied().collect());

        let word_step = if access.space == Space::Scratch { 4 * self.lanes as i64 } else { 4 };
        let code = LaneAccess { op, access, route, mask, refused, data, results, vectors, general, blind, word_step };
        self.program.sequence(code.operands(&call), move |assembler, at| code.emit(&call, assembler, at));
    }

    /// What the slow path does for an access, with the guesses that it may have to give up.
    fn access_task(&self, value: Value, access: Access, route: Option<Route>) -> Task {
        let window = if let Some(Route::Scattered(scattered)) = route { scattered.window } else { None };
        let guesses = route.filter(|_| self.fusion.is_none()).map(|route| Guesses {
            variant: self.variant,
            has_pattern: matches!(route, Route::Patterned { .. }),
            stays_in_lds: !self.is_clipped(value, access),
        });
        Task::Access { op: self.node(value).op, shape: Shape::Lane, window, guesses }
    }
}

impl LaneAccess {
    fn operands(&self, call: &SlowCall) -> Operands {
        let mut inputs: Vec<Var> = self.mask.iter().chain(&self.refused).chain(&self.data).copied().collect();
        match self.route {
            Some(Route::Patterned { pointer, .. }) => inputs.push(pointer),
            Some(Route::Scattered(scattered)) => inputs.extend(scattered.inputs()),
            None => {}
        }
        let outputs = [&self.results[..], &self.vectors, &self.general].concat();
        Operands { inputs, loose: call.reads(), outputs, ..Operands::default() }
    }

    fn emit(self, call: &SlowCall, assembler: &mut Assembler<'_>, at: &Locations) {
        let LaneAccess { access, word_step, .. } = self;
        let [results, data, vectors, general] = [self.results, self.data, self.vectors, self.general]
            .map(|vars| vars.iter().map(|&var| at.register(var)).collect::<Vec<_>>());
        let (mask, (slow, done)) = (self.mask.map(|mask| at.register(mask)), call.emit_with_retry(assembler, at));
        if let Some(refused) = self.refused {
            assembler.test_empty(at.register(refused));
            assembler.jump_if(Condition::NotEqual, slow);
        }
        if let Some(mask) = mask {
            let nobody = assembler.cold(|assembler| {
                assembler.clear(&results);
                assembler.jump(done);
            });
            assembler.test_empty(mask);
            assembler.jump_if(Condition::Equal, nobody);
        }
        let lanes = match self.route {
            Some(Route::Patterned { pointer, offsets }) => {
                emit!(assembler, Test_rm64_r64, at.register(pointer), at.register(pointer));
                assembler.jump_if(Condition::Less, slow);
                Lanes::Fixed(at.register(pointer), offsets)
            }
            Some(Route::Scattered(scattered)) => {
                scattered.emit(assembler, at, mask, &vectors, slow);
                Lanes::Staged
            }
            None => {
                assembler.jump(slow);
                return assembler.bind(done);
            }
        };
        let mut transfer = Transfer { assembler, lanes, access, word_step, mask, vectors: &vectors, general: &general };
        match self.op {
            Op::Load(_) => transfer.load(&results),
            Op::Atomic(_, atomic) => match self.blind {
                Some(code) => transfer.update_blindly(code, data[0]),
                None => transfer.update(atomic, &data, &results),
            },
            _ => transfer.store(&data, done),
        }
        assembler.bind(done);
    }
}
