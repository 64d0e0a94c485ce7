//! Atomic operations: PTX's own where it has the same one, and else a loop around a compare-and-swap.

use wavetank_ir::{Access, Atomic, Node, Shape, Type, operand};

use super::Emitter;
use super::access::Reach;
use super::doubts::Doubts;
use super::group::{AccessPlan, Route, Span};
use super::integer::letter;
use super::text::{Operand, list, number, put};
use crate::expand;

/// From this size up, an f32 addend absorbs any denormal and cannot cancel to one, so flushing changes nothing.
const ABSORBS_DENORMALS: u32 = (127 - 100) << 23;

/// One atomic operation in one half of the lanes.
struct Update {
    ty: Type,
    /// The qualifiers of its instructions.
    space: &'static str,
    place: Operand,
    data: Vec<Operand>,
    old: Operand,
}

impl Emitter<'_> {
    pub(super) fn atomic(&mut self, index: usize, access: Access, atomic: Atomic) {
        let node = &self.block.nodes[index];
        let (plan, words) = (AccessPlan::of(self.module, node, self.facts), self.data_words(node));
        self.keep_order(node, plan.route);
        let reaches = self.places(node, plan);
        let ty = if access.bytes == 8 { Type::B64 } else { Type::B32 };
        let space = if plan.route == Route::Lds { "shared" } else { "global" };
        let mut results = vec![[number(0); 2]; access.words()];
        for (half, reach) in reaches.iter().enumerate() {
            let text = &mut *self.text;
            let join = |parts: &[[Operand; 2]]| {
                if let [low, high] = parts { text.pack(low[half], high[half]) } else { parts[0][half] }
            };
            let data = words.chunks(access.words()).map(join).collect();
            let update = Update { ty, space, place: reach.place, data, old: text.register(ty, number(0)) };
            let mut active = reach.active;
            if node.shape == Shape::Wave {
                active = text.test("setp.eq.and.u32", &[Operand::LANE, number(0), active]);
            }
            self.update(node, atomic, &update, active);
            let old = if ty == Type::B64 { self.text.unpack(update.old) } else { [update.old; 2] };
            for (result, word) in results.iter_mut().zip(old) {
                result[half..].fill(if node.shape == Shape::Wave { self.text.shuffle(word, number(0)) } else { word });
            }
        }
        self.words.insert(index, results);
    }

    /// The slow path only finds the places, so the operation itself is written once.
    fn places(&mut self, node: &Node, plan: AccessPlan) -> Vec<Reach> {
        let mut doubts = Doubts::default();
        let mut reaches = self.reach(&Span::new(node, plan), false, &mut doubts);
        for reach in &mut reaches {
            reach.active = self.text.test("mov.pred", &[reach.active]);
        }
        let slow = doubts.branch(self.text);
        self.rejoin(slow, |this| {
            let site = this.access_site(node);
            for (half, Reach { active, place, .. }) in reaches.iter().enumerate() {
                let found = this.careful(node, site, half, 0, number(0));
                put!(this.text, "setp.ne.u64 {active}, {found}, 0");
                if plan.route == Route::Lds {
                    let shared = this.text.pair("cvta.to.shared.u64", &[found]);
                    put!(this.text, "cvt.u32.u64 {place}, {shared}");
                } else {
                    put!(this.text, "mov.u64 {place}, {found}");
                }
            }
        });
        reaches
    }

    fn update(&mut self, node: &Node, atomic: Atomic, update: &Update, active: Operand) {
        let (bits, first) = (update.ty.bits(), &update.data[..1]);
        let last_operand = self.block[node.args[operand::DATA]].args.last().and_then(|&word| self.block.constant(word));
        let name = match atomic {
            Atomic::Add => format!("add.u{bits}"),
            Atomic::And => format!("and.b{bits}"),
            Atomic::Or => format!("or.b{bits}"),
            Atomic::Xor => format!("xor.b{bits}"),
            Atomic::Swap => format!("exch.b{bits}"),
            Atomic::Min(sign) => format!("min.{}{bits}", letter(sign)),
            Atomic::Max(sign) => format!("max.{}{bits}", letter(sign)),
            Atomic::CompareSwap => {
                return self.native(update, active, &format!("cas.b{bits}"), &[update.data[1], first[0]]);
            }
            Atomic::FloatAdd(mode) if bits == 64 && !mode.flush_inputs && !mode.flush_results => "add.f64".into(),
            Atomic::FloatAdd(_) if bits == 32 => {
                let size = self.text.word("and.b32", &[first[0], number(u32::MAX >> 1)]);
                let [large, small] = ["ge", "lt"].map(|test| {
                    self.text.test(&format!("setp.{test}.and.u32"), &[size, number(ABSORBS_DENORMALS), active])
                });
                self.native(update, large, "add.f32", first);
                return self.in_a_loop(atomic, update, small);
            }
            Atomic::Routine(routine) if bits == 32 && routine.name == "atomic_inc" => "inc.u32".into(),
            Atomic::Routine(routine) if bits == 32 && routine.name == "atomic_dec" => "dec.u32".into(),
            Atomic::Routine(routine) if routine.name == "atomic_packed_add" && last_operand == Some(0) => {
                "add.noftz.f16x2".into()
            }
            _ => return self.in_a_loop(atomic, update, active),
        };
        self.native(update, active, &name, first);
    }

    fn native(&mut self, Update { space, place, old, .. }: &Update, active: Operand, name: &str, operands: &[Operand]) {
        put!(self.text, "{}atom.{space}.{name} {old}, [{place}], {}", active.guard(), list(operands));
    }

    fn in_a_loop(&mut self, atomic: Atomic, update: &Update, active: Operand) {
        let (&Update { ty, space, place, old, .. }, again) = (update, self.text.new_label());
        let bits = ty.bits();
        put!(self.text, "@!{active} bra {again}_done");
        put!(self.text, "ld.volatile.{space}.b{bits} {old}, [{place}]");
        self.text.label(&again);
        let name = match atomic {
            Atomic::Routine(routine) => format!("{}_{bits}", routine.name),
            Atomic::FloatAdd(mode) => {
                format!("atomic_add_f{bits}_{}{}", u8::from(mode.flush_inputs), u8::from(mode.flush_results))
            }
            _ => unreachable!("PTX has the others"),
        };
        let operands: Vec<_> = [old].iter().chain(&update.data).map(|&operand| (ty, operand)).collect();
        let build =
            |b: &mut _, args: &[_]| expand::update(b, atomic, args[0], &args[1..]).expect("the kernel was admitted");
        let new = self.module.call(self.text, &name, &operands, build);
        let new = self.text.op(ty, &format!("cvt.u{bits}.u64"), &[new]);
        let expected = self.text.op(ty, &format!("mov.b{bits}"), &[old]);
        self.native(update, Operand::TRUE, &format!("cas.b{bits}"), &[expected, new]);
        let has_lost = self.text.test(&format!("setp.ne.b{bits}"), &[old, expected]);
        put!(self.text, "@{has_lost} bra {again}");
        self.text.label(&format!("{again}_done"));
        self.text.sync_warp();
    }
}
