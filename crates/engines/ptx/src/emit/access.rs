//! Loads and stores: a fast path behind one test for each group, and [calls](super::careful) for whatever fails it.

use wavetank_ir::{Access, Node, Op, Space, Type, operand};

use super::doubts::{self, Doubts, Test};
use super::group::{AccessPlan, Route, Span};
use super::kernel::Calls;
use super::text::{Operand, list, number, put};
use super::{Emitter, Halves};
use crate::abi::{control, input};
use crate::arguments;

/// What earlier accesses of the block oblige later ones to wait for.
#[derive(Default)]
pub(super) struct Order {
    /// For global memory and LDS: whether there have been only loads since the lanes last met.
    has_only_loaded: [bool; 2],
    /// The instruction that last had a fence.
    fenced: Option<u32>,
}

/// A span in one half of the lanes.
pub(super) struct Reach {
    /// The lanes that take the fast path's instructions.
    pub active: Operand,
    /// An active lane that fails one needs the slow path.
    pub tests: Vec<Test>,
    /// The card's address of its start.
    pub place: Operand,
}

pub(super) fn access_of(node: &Node) -> Access {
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
            (arguments::offset(node, self.facts).expect("other loads are in groups"), access_of(node).bytes);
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
        let is_wide_store = |node: &&Node| matches!(node.op, Op::Store(Access { space: Space::Global, bytes: 16, .. }));
        let are_calls = self.calls == Calls::All || self.calls == Calls::WideStores && nodes.iter().all(is_wide_store);
        if are_calls && plans.iter().any(|plan| plan.is_tested()) {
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
            let is_put_off = self.can_check_later(nodes[0]);
            let mut doubts = if is_put_off { std::mem::take(&mut self.unchecked.doubts) } else { Doubts::default() };
            let reaches: Vec<Vec<Reach>> = spans.iter().map(|span| self.reach(span, is_put_off, &mut doubts)).collect();
            // Only now, so that finding the places can overlap earlier loads.
            self.keep_order(nodes[0], plans[0].route);
            let slow = if is_put_off {
                self.check_later(members, doubts);
                None
            } else {
                doubts.branch(self.text)
            };
            for (position, &span) in span_numbers.iter().enumerate() {
                if position != 0 && matches!(nodes[position].op, Op::Store(_)) {
                    self.keep_order(nodes[position], plans[position].route);
                }
                for (half, reach) in reaches[span].iter().enumerate() {
                    let words: Vec<Operand> = words[position].iter().map(|word| word[half]).collect();
                    self.fast_access(nodes[position], plans[position], spans[span].start, reach, &words);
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

    /// The guest's address at a displacement: a `B64` in the global space, else a `B32`.
    pub(super) fn guest_address(&mut self, node: &Node, half: usize, displacement: i64) -> Operand {
        let (base, offset) = (self.get(node.args[operand::BASE], half), self.get(node.args[operand::OFFSET], half));
        if access_of(node).space != Space::Global {
            let offset = self.text.register(Type::B32, offset);
            return self.text.add(Type::B32, offset, number(displacement as u32));
        }
        let (base, offset) = (self.text.register(Type::B64, base), self.text.widen(offset));
        let sum = self.text.add(Type::B64, base, offset);
        self.text.add(Type::B64, sum, number(displacement as u64))
    }

    /// With `is_harmless`, a global load may use the place even in a lane that fails its tests.
    pub(super) fn reach(&mut self, span: &Span, is_harmless: bool, doubts: &mut Doubts) -> Vec<Reach> {
        let halves = self.halves(span.node.shape);
        let in_half = |half| {
            let reach = self.reach_in_half(span, half, is_harmless);
            doubts.add(self.text, reach.active, &reach.tests);
            reach
        };
        (0..halves).map(in_half).collect()
    }

    fn reach_in_half(&mut self, span: &Span, half: usize, is_harmless: bool) -> Reach {
        let Span { node, plan, .. } = *span;
        let [mask, _, _, room, step] = std::array::from_fn(|position| self.get(node.args[position], half));
        let mut tests = vec![];
        let mut place = match (plan.segment(self.module), plan.window) {
            (Some(segment), _) => self.in_segment(span, segment, half, &mut tests),
            (None, Some(window)) => self.in_window(span, window, half, is_harmless, &mut tests),
            (None, None) => self.through_slot(span, half, &mut tests),
        };
        let text = &mut *self.text;
        if is_harmless && plan.window.is_none() && !tests.is_empty() {
            // The control block is larger than any span.
            let fails = doubts::any_fails(text, &tests);
            (place, tests) = (text.pair("selp.b64", &[Operand::CONTROL, place, fails]), vec![Test::Fails(fails)]);
        }
        if plan.tests_step {
            tests.push(Test::Zero(text.word("xor.b32", &[step, number(4)])));
        }
        let mut active = mask;
        if plan.tests_room {
            let bytes = access_of(node).bytes;
            let piece = if matches!(node.op, Op::Atomic(..)) { bytes } else { bytes.min(4) };
            active = text.test("setp.ge.and.u32", &[room, number(piece), mask]);
            tests.extend((piece != bytes).then(|| Test::Fails(text.test("setp.lt.u32", &[room, number(bytes)]))));
        }
        Reach { active, tests, place }
    }

    fn test_alignment(&mut self, plan: AccessPlan, low_word: Operand, tests: &mut Vec<Test>) {
        if plan.tests_alignment {
            tests.push(Test::Zero(self.text.word("and.b32", &[low_word, number(plan.alignment - 1)])));
        }
    }

    /// The place of a span, if the slot's window has all its bytes. That has whole pages, so an aligned access needs no
    /// test of its end.
    fn through_slot(&mut self, span: &Span, half: usize, tests: &mut Vec<Test>) -> Operand {
        let address = self.guest_address(span.node, half, span.start);
        let text = &mut *self.text;
        let [low, high] = text.unpack(address);
        let chunk = text.word("shf.r.clamp.b32", &[low, high, number(control::SLOT_SHIFT)]);
        let slot = text.word("and.b32", &[chunk, number(control::SLOT_COUNT - 1)]);
        let slot = text.pair("mad.wide.u32", &[slot, number(32), Operand::CONTROL]);
        let fields @ [start, tag, length, page] = [(); 4].map(|()| text.fresh(Type::B32));
        let table = control::SLOTS + 16 * usize::from(!matches!(span.node.op, Op::Load(_)));
        put!(text, "ld.global.nc.v4.u32 {{{}}}, [{slot}+{table}]", list(&fields));
        let offset = text.word("sub.u32", &[low, start]);
        let mut misses = text.test("setp.ne.u32", &[high, tag]);
        misses = text.test("setp.ge.or.u32", &[offset, length, misses]);
        if span.extent() > span.plan.alignment.into() {
            let end = text.word("add.u32", &[offset, number(span.extent())]);
            misses = text.test("setp.gt.or.u32", &[end, length, misses]);
        }
        let (window, offset) = (text.pair("mad.wide.s32", &[page, number(4096), Operand::CONTROL]), text.widen(offset));
        let place = text.add(Type::B64, window, offset);
        tests.push(Test::Fails(misses));
        self.test_alignment(span.plan, low, tests);
        place
    }

    /// The same for the window of an argument. What all lanes share is summed first, so that it can leave loops.
    fn in_window(&mut self, span: &Span, window: u8, half: usize, is_harmless: bool, tests: &mut Vec<Test>) -> Operand {
        let [base, offset] = [operand::BASE, operand::OFFSET].map(|position| self.get(span.node.args[position], half));
        let (text, first) = (&mut *self.text, input::WINDOWS + usize::from(window) * input::WINDOW_BYTES);
        let extent = span.extent().next_multiple_of(span.plan.alignment.into());
        let [start, place, last] = *self.windows.entry((window, extent)).or_insert_with(|| {
            let [start, place] = [0, 16].map(|field| text.load(Type::B64, "ld.param.b64", "inputs", first + field));
            let size = text.load(Type::B32, "ld.param.b32", "inputs", first + 8);
            [start, place, text.word("sub.u32", &[size, number(extent)])]
        });
        let base = text.pair("sub.s64", &[base, start]);
        let (base, offset) = (text.add(Type::B64, base, number(span.start as u64)), text.widen(offset));
        let within = text.add(Type::B64, base, offset);
        let [mut low, high] = text.unpack(within);
        tests.extend([Test::AtMost(low, last), Test::Zero(high)]);
        self.test_alignment(span.plan, low, tests);
        if is_harmless {
            low = self.text.word("min.u32", &[low, last]);
            if span.plan.tests_alignment {
                low = self.text.word("and.b32", &[low, number(!(span.plan.alignment - 1))]);
            }
        }
        self.text.pair("mad.wide.u32", &[low, number(1), place])
    }

    /// The same for LDS and scratch.
    fn in_segment(&mut self, span: &Span, (first, size): (u64, u64), half: usize, tests: &mut Vec<Test>) -> Operand {
        let (plan, address) = (span.plan, self.guest_address(span.node, half, span.start));
        let (lanes, lane) =
            (self.module.lanes, if plan.route == Route::Scratch { self.lane_id(half) } else { number(0) });
        let (text, scratch) = (&mut *self.text, Operand::Named("%scratch"));
        let offset =
            if plan.route == Route::Swizzled { text.pair("sub.u64", &[address, number(first)]) } else { address };
        tests.extend(plan.tests_bounds.then(|| match size.checked_sub(span.extent()) {
            Some(last) if plan.route == Route::Swizzled => {
                Test::Fails(text.test("setp.gt.u64", &[offset, number(last)]))
            }
            Some(last) => Test::AtMost(offset, number(last)),
            None => Test::Fails(Operand::TRUE),
        }));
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
            _ => (text.add(Type::B32, offset, Operand::LDS), offset),
        };
        self.test_alignment(plan, low, tests);
        place
    }

    fn fast_access(&mut self, node: &Node, plan: AccessPlan, span_start: i64, reach: &Reach, words: &[Operand]) {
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
            // The later load waits for the earlier even where its guard is false, so the usual one goes last.
            ways = vec![(in_words, 4), (whole, plan.unit)];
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
}
