//! Gives virtual registers host registers, and encodes the program, in one pass.
//!
//! The code is straight-line, so the best value to evict is known: the one whose next use is furthest away.

use arrayvec::ArrayVec;
use iced_x86::Code::{self, *};
use iced_x86::Register;

use super::{Arg, Assembler, Form, Home, Mem, Program, Sequence, Step, Var, Views, Width, emit};
use crate::runtime::layout;

const NEVER: u32 = u32::MAX;
/// Host registers are numbered with the general ones first.
const FIRST_VECTOR: u8 = 16;
const FIRST_MASK: u8 = 48;
/// `k1` to `k6`.
const MASKS: u64 = 0x7e << FIRST_MASK;

/// Where a slow path finds a value.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Memory(Mem),
    /// All of the vector's elements are the one there.
    Repeated(Mem),
    Number(u64),
}

#[derive(Clone, Copy)]
struct State {
    width: Width,
    home: Home,
    register: Option<u8>,
    spill_slot: Option<u32>,
    /// The positions of its remaining uses lie from here to `uses_end` in [`Allocator::uses`].
    next_use: u32,
    uses_end: u32,
}

/// Where the virtual registers are at one step.
pub struct Locations {
    vars: Vec<State>,
}

impl Locations {
    /// The register of an input or an output.
    pub fn register(&self, var: Var) -> Register {
        let number = self.vars[var.id as usize].register.expect("an operand in a register");
        host_register(number, var.width)
    }

    /// Where any operand is, once the registers have been saved for a slow path.
    pub fn place(&self, var: Var) -> Place {
        let state = self.vars[var.id as usize];
        match (state.register, state.home) {
            (Some(number), _) => Place::Memory(layout::saved(host_register(number, state.width))),
            (None, Home::Memory(mem)) => Place::Memory(mem),
            (None, Home::EachWord(mem) | Home::EachQuad(mem)) => Place::Repeated(mem),
            (None, Home::Number(number)) => Place::Number(number),
            (None, Home::None) => unreachable!("a live value is in a register or at home"),
        }
    }
}

fn host_register(number: u8, width: Width) -> Register {
    let first = match width {
        Width::Word | Width::Quad => 0,
        Width::Half | Width::Vector => FIRST_VECTOR,
        Width::Mask => FIRST_MASK,
    };
    width.register((number - first).into())
}

/// The instructions that load (or copy) and that store a register.
fn moves(width: Width) -> (Code, Code) {
    match width {
        Width::Word => (Mov_r32_rm32, Mov_rm32_r32),
        Width::Quad => (Mov_r64_rm64, Mov_rm64_r64),
        Width::Mask => (VEX_Kmovw_kr_km16, VEX_Kmovw_m16_kr),
        Width::Half | Width::Vector => (VEX_Vmovups_ymm_ymmm256, VEX_Vmovups_ymmm256_ymm),
    }
}

struct Allocator<'a, 'b> {
    assembler: &'a mut Assembler<'b>,
    at: Locations,
    uses: Vec<u32>,
    /// The position of the present step.
    now: u32,
    holders: [u32; 64],
    /// Sets of host registers: those that hold a value, and those that the present step needs.
    taken: u64,
    locked: u64,
    free_slots: Vec<u32>,
    slots: u32,
}

/// Encodes `program`, and gives the number of spill slots that it needs.
pub fn assemble(mut program: Program, assembler: &mut Assembler<'_>) -> usize {
    program.remove_dead_steps();
    let state = |&(width, home)| State { width, home, register: None, spill_slot: None, next_use: 0, uses_end: 0 };
    let mut vars: Vec<State> = program.vars.iter().map(state).collect();
    for var in program.steps.iter().flat_map(Step::sources) {
        vars[var.id as usize].uses_end += 1;
    }
    let mut total = 0;
    for var in &mut vars {
        var.next_use = total;
        total += std::mem::replace(&mut var.uses_end, total);
    }
    let mut uses = vec![0; total as usize];
    for (position, step) in (0..).zip(&program.steps) {
        for var in step.sources() {
            let end = &mut vars[var.id as usize].uses_end;
            uses[*end as usize] = position;
            *end += 1;
        }
    }
    let at = Locations { vars };
    let mut allocator =
        Allocator { assembler, at, uses, now: 0, holders: [0; 64], taken: 0, locked: 0, free_slots: vec![], slots: 0 };
    for step in program.steps {
        allocator.step(step);
        allocator.now += 1;
        allocator.locked = 0;
    }
    allocator.slots as usize
}

impl Allocator<'_, '_> {
    fn state(&mut self, var: Var) -> &mut State {
        &mut self.at.vars[var.id as usize]
    }

    /// The position of the first use after the present step.
    fn later_use(&self, id: u32) -> u32 {
        let state = &self.at.vars[id as usize];
        let remaining = &self.uses[state.next_use as usize..state.uses_end as usize];
        remaining.iter().copied().find(|&position| position > self.now).unwrap_or(NEVER)
    }

    fn step(&mut self, step: Step) {
        match step {
            Step::Compute { code, form, result, sources, immediate } => {
                self.compute(code, form, result, sources, immediate)
            }
            Step::MultiplyAdd { codes: [over_factor, over_addend], result, sources: [a, b, c] } => {
                let dies = |var: Var| self.later_use(var.id) == NEVER;
                let (a, b) = self.register_first(a, b);
                match [c, a, b].into_iter().position(dies) {
                    Some(1) => self.compute(over_factor, Form::InPlace, result, [a, b, c].into(), None),
                    Some(2) => self.compute(over_factor, Form::InPlace, result, [b, a, c].into(), None),
                    _ => self.compute(over_addend, Form::InPlace, result, [c, a, b].into(), None),
                }
            }
            Step::Store { to, source, displaced } => self.store(to, source, displaced),
            Step::Sequence(sequence) => self.sequence(*sequence),
        }
    }

    /// Puts first the operand that more deserves a register, since only the other can be memory.
    fn register_first(&self, a: Var, b: Var) -> (Var, Var) {
        let claim = |var: Var| {
            let state = &self.at.vars[var.id as usize];
            let needs_register = state.register.is_some() || !matches!(state.home, Home::Memory(_));
            (needs_register, NEVER - self.later_use(var.id))
        };
        if claim(b) > claim(a) { (b, a) } else { (a, b) }
    }

    fn compute(&mut self, code: Code, form: Form, result: Var, mut sources: ArrayVec<Var, 3>, immediate: Option<Arg>) {
        if form == Form::Commutative {
            (sources[0], sources[1]) = self.register_first(sources[0], sources[1]);
        }
        let may_be_memory = match form {
            Form::Registers => None,
            Form::InPlace => (sources.len() > 1).then(|| sources.len() - 1),
            Form::Plain | Form::Commutative => Some(sources.len().min(2) - 1),
            Form::Merging | Form::Zeroing => Some(sources.len() - 2),
        };
        self.lock_resident(&sources);
        for (_, &source) in sources.iter().enumerate().filter(|&(position, _)| Some(position) != may_be_memory) {
            self.load(source);
        }
        let mut args = ArrayVec::<Arg, 5>::new();
        for (position, &source) in sources.iter().enumerate() {
            let memory = if Some(position) == may_be_memory { self.better_left_in_memory(source) } else { None };
            args.push(memory.map_or_else(|| self.load(source).into(), Arg::Mem));
        }
        if let Some(last @ &mut Arg::Reg(mask)) = args.last_mut() {
            match form {
                Form::Merging => *last = Arg::Merging(mask),
                Form::Zeroing => *last = Arg::Zeroing(mask),
                _ => {}
            }
        }
        if form == Form::InPlace {
            let first = sources[0];
            if self.later_use(first.id) == NEVER {
                let number = self.state(first).register.expect("the first source is loaded");
                self.release(&sources);
                self.assign(result, number);
            } else {
                let copy = self.allocate(result);
                emit!(self.assembler, moves(result.width).0, copy, self.at.register(first.seen_as(result.width)));
                self.release(&sources);
            }
            args[0] = self.at.register(result).into();
        } else {
            // A spill slot that the instruction still reads must not be reused for the value that the result evicts.
            let first_freed = self.free_slots.len();
            self.release(&sources);
            let freed = self.free_slots.split_off(first_freed);
            self.locked = 0;
            args.insert(0, self.allocate(result).into());
            self.free_slots.extend(freed);
        }
        args.extend(immediate);
        self.assembler.instruction(code, &args);
        self.free_if_dead(result);
    }

    /// A source's home, unless loading it now saves a load later.
    fn better_left_in_memory(&mut self, var: Var) -> Option<Mem> {
        let state = *self.state(var);
        let (None, Home::Memory(mem)) = (state.register, state.home) else { return None };
        let (next, class) = (self.later_use(var.id), self.class_of(var.width));
        let worth_a_register = || class & !self.taken != 0 || next < self.victim(class).1;
        (var.width <= state.width && (next == NEVER || !worth_a_register())).then_some(mem)
    }

    fn store(&mut self, to: Mem, source: Var, displaced: [Option<Var>; 2]) {
        self.lock_resident(&[source]);
        for (old, home) in displaced.into_iter().zip([to, to.plus(4)]) {
            if let Some(old) =
                old.filter(|old| self.later_use(old.id) != NEVER && self.state(*old).home == Home::Memory(home))
            {
                self.load(old);
                self.state(old).home = Home::None;
            }
        }
        match *self.state(source) {
            State { home: Home::Number(number), .. } if source.width == Width::Word => {
                emit!(self.assembler, Mov_rm32_imm32, to, number as u32);
            }
            state => {
                let register = self.load(source);
                emit!(self.assembler, moves(source.width).1, to, register);
                if state.home == Home::None && state.width == source.width {
                    self.state(source).home = Home::Memory(to);
                }
            }
        }
        self.release(&[source]);
    }

    fn sequence(&mut self, Sequence { operands, emit }: Sequence) {
        if operands.calls {
            for number in members(self.taken) {
                self.evict(number);
            }
        }
        self.lock_resident(&operands.inputs);
        for &input in &operands.inputs {
            self.load(input);
        }
        for &output in &operands.outputs {
            self.allocate(output);
        }
        emit(self.assembler, &self.at);
        self.release(&operands.inputs);
        self.release(&operands.loose);
        for input in operands.inputs.iter().filter(|_| operands.calls) {
            self.taken &= !self.state(*input).register.take().map_or(0, |number| 1 << number);
        }
        for &output in &operands.outputs {
            self.free_if_dead(output);
        }
    }

    fn lock_resident(&mut self, vars: &[Var]) {
        for var in vars {
            self.locked |= self.at.vars[var.id as usize].register.map_or(0, |number| 1 << number);
        }
    }

    fn load(&mut self, var: Var) -> Register {
        let State { width, home, register, .. } = *self.state(var);
        if register.is_none() {
            let register = self.allocate(var.seen_as(width));
            match home {
                Home::Memory(mem) => emit!(self.assembler, moves(width).0, register, mem),
                Home::EachWord(mem) => emit!(self.assembler, VEX_Vbroadcastss_ymm_m32, register, mem),
                Home::EachQuad(mem) => emit!(self.assembler, VEX_Vbroadcastsd_ymm_m64, register, mem),
                Home::Number(number) => match u32::try_from(number) {
                    Ok(word) => emit!(self.assembler, Mov_r32_imm32, register.word(), word),
                    Err(_) => emit!(self.assembler, Mov_r64_imm64, register, number),
                },
                Home::None => unreachable!("a value is defined before its uses"),
            }
        }
        self.lock_resident(&[var]);
        self.at.register(var)
    }

    /// The unlocked register of a class whose value is next used latest, with that position.
    fn victim(&self, class: u64) -> (u8, u32) {
        let uses =
            members(class & self.taken & !self.locked).map(|n| (n, self.later_use(self.holders[usize::from(n)])));
        uses.max_by_key(|&(_, position)| position).expect("no step needs every register")
    }

    fn allocate(&mut self, var: Var) -> Register {
        let class = self.class_of(var.width);
        let free = class & !self.taken;
        // Only EVEX encodings reach the high registers, so taking those first shows up any that is missing.
        let choice =
            if self.assembler.set().is_wide() { free.checked_ilog2() } else { members(free).next().map(u32::from) };
        let number = choice.map(|number| number as u8).unwrap_or_else(|| {
            let (number, _) = self.victim(class);
            self.evict(number);
            number
        });
        self.assign(var, number);
        self.at.register(var)
    }

    fn assign(&mut self, var: Var, number: u8) {
        self.state(var).register = Some(number);
        self.holders[usize::from(number)] = var.id;
        self.taken |= 1 << number;
        self.locked |= 1 << number;
    }

    fn evict(&mut self, number: u8) {
        let state = &mut self.at.vars[self.holders[usize::from(number)] as usize];
        if state.home == Home::None {
            let slot = self.free_slots.pop().unwrap_or_else(|| {
                self.slots += 1;
                self.slots - 1
            });
            let mem = layout::spill_slot(slot as usize, self.assembler.set());
            emit!(self.assembler, moves(state.width).1, mem, host_register(number, state.width));
            (state.home, state.spill_slot) = (Home::Memory(mem), Some(slot));
        }
        state.register = None;
        self.taken &= !(1 << number);
    }

    /// Counts one use of each, and frees those that have no more.
    fn release(&mut self, vars: &[Var]) {
        for &var in vars {
            self.state(var).next_use += 1;
            self.free_if_dead(var);
        }
    }

    fn free_if_dead(&mut self, var: Var) {
        let state = &mut self.at.vars[var.id as usize];
        if state.next_use == state.uses_end {
            self.taken &= !state.register.take().map_or(0, |number| 1 << number);
            self.free_slots.extend(state.spill_slot.take());
        }
    }

    /// The host registers that can hold a value of some width.
    fn class_of(&self, width: Width) -> u64 {
        match width {
            Width::Word | Width::Quad => {
                layout::GENERAL_REGISTERS.map(|register| 1 << (register as u32 - Register::RAX as u32)).iter().sum()
            }
            Width::Half | Width::Vector => ((1 << self.assembler.set().vector_registers()) - 1) << FIRST_VECTOR,
            Width::Mask => MASKS,
        }
    }
}

fn members(mut set: u64) -> impl Iterator<Item = u8> {
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| set.trailing_zeros() as u8)?;
        set &= set - 1;
        Some(first)
    })
}
