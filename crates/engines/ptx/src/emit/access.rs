//! Loads and stores: a fast path behind one test for each group, and calls of `careful` for whatever fails it.

use wavetank_ir::{Access, Node, Op, Shape, Space, Type, operand};

use super::group::{self, AccessPlan, Route, Span};
use super::text::{Operand, list, number, put};
use super::{Emitter, Halves};
use crate::Reason;
use crate::abi::{control, input};

/// Bits of `careful`'s `what`.
const IN_LDS: u32 = 1 << 16;
const IN_SCRATCH: u32 = 1 << 17;
const WRITES: u32 = 1 << 18;
const IS_ATOMIC: u32 = 1 << 19;
const UPPER_LANES: u32 = 1 << 20;

/// What earlier accesses of the block oblige later ones to wait for.
#[derive(Default)]
pub(super) struct Order {
    /// For global memory and LDS: whether there have been only loads since the lanes last met.
    has_only_loaded: [bool; 2],
    /// The instruction that last had a fence.
    fenced: Option<u32>,
}

/// A span in one half of the lanes.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    /// The lanes that take the fast path's instructions.
    pub active: Operand,
    /// Those that need the slow path.
    pub fails: Operand,
    /// The card's address of its start.
    pub place: Operand,
}

fn access_of(node: &Node) -> Access {
    node.op.access().expect("a memory operation")
}

impl Emitter<'_> {
    pub(super) fn fence(&mut self, node: &Node) {
        self.text.sync_warp();
        self.text.put("fence.sc.gpu");
        self.text.sync_warp();
        self.order.fenced = Some(node.origin);
    }

    /// AMD's lanes run in step, and may talk through memory. Its code releases data with a mere wait, which the IR
    /// doesn't have: so any instruction that left no node may have been one.
    pub(super) fn keep_order(&mut self, node: &Node, route: Route) {
        let is_load = matches!(node.op, Op::Load(_));
        match route {
            Route::Lds => self.module.uses_lds = true,
            Route::Scratch | Route::Swizzled => return self.module.uses_scratch = true,
            Route::Slots if is_load || !self.module.options.communicates => {}
            Route::Slots => {
                let left_a_node = |origin| self.block.nodes.iter().any(|node| node.origin == origin);
                match self.order.fenced {
                    Some(fenced) if (fenced..node.origin).all(left_a_node) => self.order.fenced = Some(node.origin),
                    _ => self.fence(node),
                }
            }
        }
        let has_only_loaded =
            std::mem::replace(&mut self.order.has_only_loaded[usize::from(route == Route::Lds)], is_load);
        if !(has_only_loaded && is_load) {
            self.text.sync_warp();
        }
    }

    pub(super) fn load_arguments(&mut self, index: usize) {
        let node = &self.block.nodes[index];
        let (first, bytes) =
            (group::argument_offset(node, self.facts).expect("other loads are in groups"), access_of(node).bytes);
        let mut words = vec![];
        for offset in (first..).step_by(4).take(access_of(node).words()) {
            self.module.arguments_read.insert(offset as u32 & !3);
            let name = format!("ld.param.u{}", 8 * bytes.min(4));
            let loaded = self.text.load(Type::B32, &name, "inputs", input::ARGUMENTS + offset);
            words.push(self.each_half(node.shape, |this, half| match this.get(node.args[operand::MASK], half) {
                Operand::TRUE => loaded,
                mask => this.text.word("selp.b32", &[loaded, number(0), mask]),
            }));
        }
        self.words.insert(index, words);
    }

    pub(super) fn accesses(&mut self, members: &[usize]) {
        let nodes: Vec<&Node> = members.iter().map(|&index| &self.block.nodes[index]).collect();
        let plans: Vec<AccessPlan> = nodes.iter().map(|node| AccessPlan::of(self.module, node, self.facts)).collect();
        let words: Vec<Vec<Halves>> = nodes.iter().map(|node| self.data_words(node)).collect();
        let slow_path = |this: &mut Self| {
            for (node, words) in nodes.iter().zip(&words) {
                this.slow_access(node, words);
            }
        };
        if self.is_compact && plans.iter().any(|plan| plan.is_tested()) {
            self.keep_order(nodes[0], plans[0].route);
            slow_path(self);
        } else {
            let mut spans: Vec<Span> = vec![];
            let mut span_numbers = vec![];
            for own in nodes.iter().zip(&plans).map(|(node, &plan)| Span::new(node, plan)) {
                let found = spans.iter_mut().position(|span| span.absorb(&own));
                span_numbers.push(found.unwrap_or(spans.len()));
                spans.extend(found.is_none().then_some(own));
            }
            let reaches: Vec<Vec<Reach>> = spans.iter().map(|span| self.reach(span)).collect();
            // Only now, so that finding the places can overlap earlier loads.
            self.keep_order(nodes[0], plans[0].route);
            let slow = self.branch_if_any(reaches.iter().flatten());
            for (position, &span) in span_numbers.iter().enumerate() {
                if position != 0 && matches!(nodes[position].op, Op::Store(_)) {
                    self.keep_order(nodes[position], plans[position].route);
                }
                for (half, reach) in reaches[span].iter().enumerate() {
                    let words: Vec<Operand> = words[position].iter().map(|word| word[half]).collect();
                    self.fast_access(nodes[position], plans[position], spans[span].start, *reach, &words);
                }
            }
            self.rejoin(slow, slow_path);
        }
        self.words.extend(members.iter().copied().zip(words));
    }

    /// The registers that a load fills, or that a store or an atomic takes its data from.
    pub(super) fn data_words(&mut self, node: &Node) -> Vec<Halves> {
        let Some(&data) = node.args.get(operand::DATA) else {
            let fresh = |_| self.each_half(node.shape, |this, _| this.text.fresh(Type::B32));
            return (0..access_of(node).words()).map(fresh).collect();
        };
        let block = self.block;
        let in_register =
            |&word| self.each_half(node.shape, |this, half| this.text.register(Type::B32, this.get(word, half)));
        block[data].args.iter().map(in_register).collect()
    }

    /// Leaves for a slow path if any lane needs it, and gives that path's label.
    pub(super) fn branch_if_any<'r>(&mut self, reaches: impl Iterator<Item = &'r Reach>) -> Option<String> {
        let fails = reaches.fold(Operand::FALSE, |earlier, reach| self.text.either(earlier, reach.fails));
        (fails != Operand::FALSE).then(|| {
            let any = self.text.any(fails);
            self.text.branch_out(any)
        })
    }

    /// The guest's address at a displacement: a `B64` in the global space, else a `B32`.
    fn guest_address(&mut self, node: &Node, half: usize, displacement: i64) -> Operand {
        let (base, offset) = (self.get(node.args[operand::BASE], half), self.get(node.args[operand::OFFSET], half));
        if access_of(node).space != Space::Global {
            let offset = self.text.register(Type::B32, offset);
            return self.text.add(Type::B32, offset, number(displacement as u32));
        }
        let (base, offset) = (self.text.register(Type::B64, base), self.text.widen(offset));
        let sum = self.text.add(Type::B64, base, offset);
        self.text.add(Type::B64, sum, number(displacement as u64))
    }

    pub(super) fn reach(&mut self, span: &Span) -> Vec<Reach> {
        (0..self.halves(span.node.shape)).map(|half| self.reach_in_half(span, half)).collect()
    }

    fn reach_in_half(&mut self, span: &Span, half: usize) -> Reach {
        let Span { node, plan, .. } = *span;
        let (address, extent) = (self.guest_address(node, half, span.start), (span.end - span.start) as u64);
        let [mask, _, _, room, step] = std::array::from_fn(|position| self.get(node.args[position], half));
        let is_write = !matches!(node.op, Op::Load(_));
        let [place, low, mut fails] = match plan.segment(self.module) {
            None => self.through_slot(address, Some(extent).filter(|&bytes| bytes > plan.alignment.into()), is_write),
            Some(segment) => self.in_segment(plan, segment, address, extent, half),
        };
        let text = &mut *self.text;
        if plan.tests_alignment {
            let remainder = text.word("and.b32", &[low, number(plan.alignment - 1)]);
            let is_misaligned = text.test("setp.ne.u32", &[remainder, number(0)]);
            fails = text.either(fails, is_misaligned);
        }
        if plan.tests_step {
            let is_strided = text.test("setp.ne.u32", &[step, number(4)]);
            fails = text.either(fails, is_strided);
        }
        let mut active = mask;
        if plan.tests_room {
            let bytes = access_of(node).bytes;
            let piece = if matches!(node.op, Op::Atomic(..)) { bytes } else { bytes.min(4) };
            active = text.test("setp.ge.and.u32", &[room, number(piece), mask]);
            if piece != bytes {
                fails = text.test("setp.lt.or.u32", &[room, number(bytes), fails]);
            }
        }
        Reach { active, fails: text.both(active, fails), place }
    }

    /// Gives the place, the address's low word, and whether the slot's window misses any of the bytes. It has
    /// whole pages, so an aligned access needs no `extent`.
    fn through_slot(&mut self, address: Operand, extent: Option<u64>, is_write: bool) -> [Operand; 3] {
        let text = &mut *self.text;
        let [low, high] = text.unpack(address);
        let chunk = text.word("shf.r.clamp.b32", &[low, high, number(control::SLOT_SHIFT)]);
        let slot = text.word("and.b32", &[chunk, number(control::SLOT_COUNT - 1)]);
        let slot = text.pair("mad.wide.u32", &[slot, number(32), Operand::CONTROL]);
        let fields @ [start, tag, length, page] = [(); 4].map(|()| text.fresh(Type::B32));
        let table = control::SLOTS + 16 * usize::from(is_write);
        put!(text, "ld.global.nc.v4.u32 {{{}}}, [{slot}+{table}]", list(&fields));
        let offset = text.word("sub.u32", &[low, start]);
        let mut misses = text.test("setp.ne.u32", &[high, tag]);
        misses = text.test("setp.ge.or.u32", &[offset, length, misses]);
        if let Some(extent) = extent {
            let end = text.word("add.u32", &[offset, number(extent)]);
            misses = text.test("setp.gt.or.u32", &[end, length, misses]);
        }
        let (window, offset) = (text.pair("mad.wide.s32", &[page, number(4096), Operand::CONTROL]), text.widen(offset));
        [text.add(Type::B64, window, offset), low, misses]
    }

    /// The same for LDS and scratch.
    fn in_segment(
        &mut self,
        plan: AccessPlan,
        (first, size): (u64, u64),
        address: Operand,
        extent: u64,
        half: usize,
    ) -> [Operand; 3] {
        let (lanes, lane) =
            (self.module.lanes, if plan.route == Route::Scratch { self.lane_id(half) } else { number(0) });
        let (text, scratch) = (&mut *self.text, Operand::Named("%scratch"));
        let (offset, bits) = match plan.route {
            Route::Swizzled => (text.pair("sub.u64", &[address, number(first)]), 64),
            _ => (address, 32),
        };
        let is_outside = match size.checked_sub(extent) {
            _ if !plan.tests_bounds => Operand::FALSE,
            Some(last) => text.test(&format!("setp.gt.u{bits}"), &[offset, number(last)]),
            None => Operand::TRUE,
        };
        let (place, low) = match plan.route {
            Route::Swizzled => (text.add(Type::B64, scratch, offset), text.unpack(offset)[0]),
            Route::Scratch => {
                let word = text.word("and.b32", &[offset, number(!3_u32)]);
                let mut within = text.word("shl.b32", &[lane, number(2)]);
                if plan.alignment < 4 {
                    let byte = text.word("and.b32", &[offset, number(3)]);
                    within = text.add(Type::B32, within, byte);
                }
                let within = text.widen(within);
                let column = text.add(Type::B64, scratch, within);
                (text.pair("mad.wide.u32", &[word, number(lanes), column]), offset)
            }
            _ => (text.add(Type::B32, offset, Operand::Named("%lds")), offset),
        };
        [place, low, is_outside]
    }

    fn fast_access(&mut self, node: &Node, plan: AccessPlan, span_start: i64, reach: Reach, words: &[Operand]) {
        let (access, is_load) = (access_of(node), matches!(node.op, Op::Load(_)));
        let scale = if plan.route == Route::Scratch { self.module.lanes as i64 } else { 1 };
        let (first, step) = ((i64::from(access.displacement) - span_start) * scale, i64::from(plan.step) * scale);
        let space = match plan.route {
            Route::Lds => "shared",
            Route::Slots if self.module.options.communicates => "relaxed.gpu.global",
            _ => "global",
        };
        let (text, place) = (&mut *self.text, reach.place);
        if is_load && (reach.active != Operand::TRUE || plan.alignment < plan.unit) {
            for word in words {
                put!(text, "mov.b32 {word}, 0");
            }
        }
        let mut ways = vec![(reach.active, plan.unit)];
        if plan.alignment < plan.unit {
            let [low, _] = text.unpack(place);
            let low = text.add(Type::B32, low, number(first));
            let remainder = text.word("and.b32", &[low, number(plan.unit - 1)]);
            let [whole, in_words] = ["eq", "ne"]
                .map(|test| text.test(&format!("setp.{test}.and.u32"), &[remainder, number(0), reach.active]));
            ways = vec![(whole, plan.unit), (in_words, 4)];
        }
        for (active, unit) in ways {
            let count = unit.div_ceil(4) as usize;
            for (position, part) in words.chunks(count).enumerate() {
                let (kind, data) = match count {
                    1 => (format!("u{}", 8 * unit), list(part)),
                    _ => (format!("v{count}.u32"), format!("{{{}}}", list(part))),
                };
                let (guard, address) =
                    (active.guard(), format!("[{place}+{}]", first + (position * count) as i64 * step));
                match is_load {
                    true => put!(text, "{guard}ld.{space}.{kind} {data}, {address}"),
                    false => put!(text, "{guard}st.{space}.{kind} {address}, {data}"),
                }
            }
        }
    }

    fn slow_access(&mut self, node: &Node, words: &[Halves]) {
        let site = self.access_site(node);
        for half in 0..self.halves(node.shape) {
            for (position, pair) in words.chunks(2).enumerate() {
                if let Op::Store(_) = node.op {
                    let data = self.text.pack(pair[0][half], pair[pair.len() - 1][half]);
                    self.careful(node, site, half, position, data);
                    continue;
                }
                let loaded = self.careful(node, site, half, position, number(0));
                for (word, mut loaded) in pair.iter().zip(self.text.unpack(loaded)) {
                    // The threads load one after another there, and must still agree.
                    if node.shape == Shape::Wave {
                        loaded = self.text.shuffle(loaded, number(0));
                    }
                    put!(self.text, "mov.b32 {}, {loaded}", word[half]);
                }
            }
        }
    }

    pub(super) fn access_site(&mut self, node: &Node) -> Operand {
        let Access { space, bytes, .. } = access_of(node);
        let (write, atomic) = (!matches!(node.op, Op::Load(_)), matches!(node.op, Op::Atomic(..)));
        let reason = Reason::Access { space, bytes, write, atomic, has_lanes: node.shape == Shape::Lane };
        self.module.site(self.block.pc_of(node), reason)
    }

    /// Calls `careful` for the pair of words at a position.
    pub(super) fn careful(
        &mut self,
        node: &Node,
        site: Operand,
        half: usize,
        position: usize,
        data: Operand,
    ) -> Operand {
        let (access, first) = (access_of(node), 8 * position as u32);
        let address = self.guest_address(node, half, access.displacement.into());
        let (address, space) = match access.space {
            Space::Global => (address, 0),
            Space::Lds => (self.text.widen(address), IN_LDS),
            Space::Scratch => (self.text.widen(address), IN_SCRATCH),
        };
        let kind = match node.op {
            Op::Load(_) => 0,
            Op::Store(_) => WRITES,
            _ => WRITES | IS_ATOMIC,
        };
        let what = first | u32::from(access.bytes).min(first + 8) << 8 | space | kind | (half as u32 * UPPER_LANES);
        let [mask, _, _, room, step] = std::array::from_fn(|position| self.get(node.args[position], half));
        let room = if mask == Operand::TRUE { room } else { self.text.word("selp.b32", &[room, number(0), mask]) };
        let (result, operands) = (self.text.fresh(Type::B64), list(&[site, address, room, step, data]));
        put!(self.text, "call.uni ({result}), careful, (%control, {what:#x}, {operands})");
        result
    }
}
