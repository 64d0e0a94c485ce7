//! Does what a fast path cannot, with the interpreter's routines, for one slice of one operation.
//!
//! Generated code saves its registers and names a [`CallSite`], which says where the operands are and where the
//! results go. So a slow path costs the fast one nothing but a branch.
#![allow(unsafe_code, reason = "operands lie wherever generated code left them")]

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use iced_x86::Register;
use wavetank_interp::{Guest, LaneAccess};
use wavetank_ir::eval::evaluate;
use wavetank_ir::{Op, Shape, Space, Type, operand};
use wavetank_machine::{Epoch, Fault, Probe, Reach};

use super::layout::{self, FIRST_LANE, Header, Window};
use crate::analysis::Variant;
use crate::analysis::patterns::Misguess;
use crate::fuse::Origin;
use crate::host::{Mem, Place, Views};
use crate::translator::Translator;

/// A pattern is given up after this many misses within [`MISS_PERIOD`] wave instructions. Rarer misses, as at the
/// edges of a grid, cost less than doing without it would.
const MOST_MISSES: u32 = 16;
const MISS_PERIOD: u64 = 64_000;

/// How a value is laid out, in places of type `P`.
#[derive(Clone, Copy, Debug)]
pub enum Operand<P> {
    Constant(u64),
    Word(P),
    Quad(P),
    /// A word a lane.
    Lanes(P),
    /// The low and high words of each lane.
    Split(P, P),
    /// 64 bits a lane: the first two of each four lanes, then the rest.
    Doubles(P, P),
    /// A word a lane, all ones for true, unless it is inverted.
    Mask {
        words: P,
        inverted: bool,
    },
    /// The same, with a bit a lane.
    Bits {
        bits: P,
        inverted: bool,
    },
}

impl<P: Copy> Operand<P> {
    /// The same layout in other places.
    pub fn map<Q>(self, mut convert: impl FnMut(P) -> Q) -> Operand<Q> {
        match self {
            Operand::Constant(bits) => Operand::Constant(bits),
            Operand::Word(place) => Operand::Word(convert(place)),
            Operand::Quad(place) => Operand::Quad(convert(place)),
            Operand::Lanes(place) => Operand::Lanes(convert(place)),
            Operand::Split(low, high) => Operand::Split(convert(low), convert(high)),
            Operand::Doubles(first, second) => Operand::Doubles(convert(first), convert(second)),
            Operand::Mask { words, inverted } => Operand::Mask { words: convert(words), inverted },
            Operand::Bits { bits, inverted } => Operand::Bits { bits: convert(bits), inverted },
        }
    }
}

/// What a [`Window`] is for.
#[derive(Clone, Copy, Debug)]
pub struct WindowSpec {
    pub number: usize,
    /// The bytes that are touched from each address in it.
    pub span: u64,
    pub write: bool,
    /// What its start must be a multiple of.
    pub alignment: u64,
}

/// The work of a site.
#[derive(Clone, Copy, Debug)]
pub enum Task {
    /// Moves a window to the address in `rax`. It is never done: the fast path is retried, or else gives up.
    MoveWindow(WindowSpec),
    /// A guard has failed. If that happens often, its block is compiled anew without this guess.
    Misguess(Variant, Misguess),
    /// An elementwise operation, with the type of its first operand.
    Evaluate(Op, Type),
    /// An access. If it has a window that is in the wrong place, the fast path is retried with that moved.
    Access { op: Op, shape: Shape, window: Option<WindowSpec>, guesses: Option<Guesses> },
}

/// What the fast path of an access assumes, and the translation that must change if that is often wrong.
#[derive(Clone, Copy, Debug)]
pub struct Guesses {
    pub variant: Variant,
    pub has_pattern: bool,
    pub stays_in_lds: bool,
}

/// A place in generated code that calls [`serve`].
pub struct CallSite {
    task: Task,
    pc: u64,
    origin: Origin,
    /// Those of a slice.
    lanes: usize,
    operands: Box<[Operand<Place>]>,
    results: Box<[Operand<Place>]>,
    /// A thread's instruction count when the site last ran, and when its misses were last reset.
    last_run: AtomicU64,
    misses_since: AtomicU64,
    misses: AtomicU32,
}

/// What [`serve`] tells generated code.
#[repr(u32)]
pub enum Verdict {
    Done,
    Retry,
    Fault,
}

/// What slow paths need of the runner.
pub struct Session<'a, 'b> {
    pub reach: &'a mut Reach<'b>,
    pub epoch: &'a Epoch<Translator>,
    pub open_windows: &'a mut Vec<usize>,
    pub interpreted_instructions: &'a mut u64,
    /// With the number of the wave, if the block is fused.
    pub fault: Option<(u32, Box<Fault>)>,
    /// A probe's panic can't unwind through generated code, so it waits here. Later probes are left out.
    pub panic: Option<Box<dyn Any + Send>>,
}

/// The working memory, with the saved registers of the code that called.
#[derive(Clone, Copy)]
struct Frame(*mut Header);

/// The entry for generated code.
///
/// # Safety
/// `header` is the working memory of the caller, with its registers saved and a live [`Session`], and `site`
/// describes that caller.
pub unsafe extern "C" fn serve(header: *mut Header, site: &CallSite) -> Verdict {
    // SAFETY: the runner does not touch its session while generated code runs.
    let session = unsafe { &mut *((*header).session as *mut Session) };
    site.serve(Frame(header), session).unwrap_or_else(|fault| {
        session.fault = Some((site.origin.wave, Box::new(fault)));
        Verdict::Fault
    })
}

/// How generated code calls a probe.
///
/// # Safety
/// `header` is the working memory of the caller, with a live [`Session`].
pub unsafe extern "C" fn run_probe(header: *mut Header, probe: &Arc<Probe>) {
    // SAFETY: neither the runner nor generated code touches the session or the running wave meanwhile.
    let (session, wave) = unsafe { (&mut *((*header).session as *mut Session), &mut *(*(*header).running).wave) };
    if session.panic.is_none() {
        session.panic =
            catch_unwind(AssertUnwindSafe(|| probe.run(wave, session.reach.memory, session.reach.tools))).err();
    }
}

impl CallSite {
    /// A site for the instruction at `pc`.
    pub fn new(
        task: Task,
        pc: u64,
        origin: Origin,
        lanes: usize,
        operands: Box<[Operand<Place>]>,
        results: Box<[Operand<Place>]>,
    ) -> CallSite {
        let (last_run, misses_since, misses) = Default::default();
        CallSite { task, pc, origin, lanes, operands, results, last_run, misses_since, misses }
    }

    fn serve(&self, frame: Frame, session: &mut Session) -> Result<Verdict, Fault> {
        match self.task {
            Task::MoveWindow(window) => {
                let moved = frame.move_window(window, frame.register(Register::RAX), session);
                return Ok(if moved { Verdict::Retry } else { Verdict::Done });
            }
            Task::Misguess(variant, misguess) => {
                if self.misses_too_often(frame.instructions()) {
                    session.epoch.translations().allow_for(variant, variant.location.pc, misguess);
                }
                return Ok(Verdict::Done);
            }
            Task::Evaluate(op, ty) => {
                let args_in =
                    |lane| std::array::from_fn(|n| self.operands.get(n).map_or(0, |&arg| frame.read(arg, lane)));
                let is_uniform = |arg: &_| matches!(arg, Operand::Constant(_) | Operand::Word(_) | Operand::Quad(_));
                let (varies, mut args) = (!self.operands.iter().all(is_uniform), args_in(0));
                let mut result = evaluate(op, ty, args);
                for lane in 0..self.lanes {
                    // Neighbours often ask the same, as for an image's level.
                    if varies && std::mem::replace(&mut args, args_in(lane)) != args {
                        result = evaluate(op, ty, args);
                    }
                    frame.write(self.results[0], lane, result);
                }
            }
            Task::Access { op, shape, window, guesses } => {
                let lanes = (0..if shape == Shape::Lane { self.lanes } else { 1 })
                    .map(|lane| self.operands_in(frame, shape, lane));
                if let (Some(window), Some(access)) = (window, op.access())
                    && let Some(first) = lanes.clone().find(|lane| lane.reaches(access.bytes.into()))
                    && frame.move_window(window, first.word_address(access, 0), session)
                {
                    return Ok(Verdict::Retry);
                }
                let mut guest = frame.guest(session.reach);
                for (lane, operands) in lanes.clone().enumerate() {
                    let words = guest.access(op, &operands).map_err(|cause| Fault { pc: self.pc, cause })?;
                    for (&result, word) in self.results.iter().zip(words) {
                        frame.write(result, lane, word.into());
                    }
                }
                if let (Some(guesses), Some(access)) = (guesses, op.access())
                    && self.misses_too_often(frame.instructions())
                {
                    let end = session.reach.lds.len() as u64;
                    let overruns = |lane: LaneAccess| lane.reaches(1) && lane.word_address(access, 0) >= end;
                    let wrong = if access.space == Space::Lds && guesses.stays_in_lds && lanes.clone().any(overruns) {
                        Some(Misguess::Overruns)
                    } else {
                        guesses.has_pattern.then_some(Misguess::Irregular)
                    };
                    if let Some(misguess) = wrong {
                        session.epoch.translations().allow_for(guesses.variant, self.pc, misguess);
                    }
                }
            }
        }
        // The count moves on once a block, so the slices of one instruction count once.
        *session.interpreted_instructions +=
            u64::from(self.last_run.swap(frame.instructions(), Relaxed) != frame.instructions());
        Ok(Verdict::Done)
    }

    fn operands_in(&self, frame: Frame, shape: Shape, lane: usize) -> LaneAccess {
        let read = |position: usize| self.operands.get(position).map_or(0, |&operand| frame.read(operand, lane));
        LaneAccess {
            lane: (shape == Shape::Lane)
                .then(|| self.origin.first_lane + frame.register(FIRST_LANE) as u32 + lane as u32),
            address: std::array::from_fn(read),
            data: std::array::from_fn(|word| read(operand::DATA + word) as u32),
        }
    }

    fn misses_too_often(&self, now: u64) -> bool {
        let earlier = self.misses.fetch_add(1, Relaxed) % MOST_MISSES;
        if earlier == 0 {
            self.misses_since.store(now, Relaxed);
        }
        earlier == MOST_MISSES - 1 && now.wrapping_sub(self.misses_since.load(Relaxed)) < MISS_PERIOD
    }
}

impl Frame {
    fn register(self, register: Register) -> u64 {
        // SAFETY: the header is live, by the promise of `serve`.
        unsafe { (*self.0).saved_general[register.number()] }
    }

    fn instructions(self) -> u64 {
        // SAFETY: as above.
        unsafe { (*self.0).instructions }
    }

    fn guest<'a>(self, reach: &'a mut Reach) -> Guest<'a> {
        // SAFETY: the running wave's entry is live, and generated code is not writing to the wave now.
        Guest::of(unsafe { &*(*(*self.0).running).wave }, reach.lds, reach.memory)
    }

    fn address<T>(self, mem: Mem) -> *mut T {
        let part = |register: Register| {
            if matches!(register, Register::None | Register::RIP) { 0 } else { self.register(register) }
        };
        (part(mem.base) + part(mem.index) * u64::from(mem.scale)).wrapping_add_signed(mem.displacement) as *mut T
    }

    fn element<T: Into<u64>>(self, place: Place, index: usize) -> u64 {
        let (mem, index) = match place {
            Place::Memory(mem) => (mem, index),
            Place::Repeated(mem) => (mem, 0),
            Place::Number(number) => return number,
        };
        // SAFETY: generated code keeps a value of this layout there.
        unsafe { self.address::<T>(mem).add(index).read_unaligned() }.into()
    }

    fn set_element<T>(self, place: Place, index: usize, value: T) {
        let Place::Memory(mem) = place else { unreachable!("results go to registers or memory") };
        // SAFETY: generated code has set this place aside for a result of this layout.
        unsafe { self.address::<T>(mem).add(index).write_unaligned(value) };
    }

    fn read(self, operand: Operand<Place>, lane: usize) -> u64 {
        let word = |place| self.element::<u32>(place, lane);
        match operand {
            Operand::Constant(bits) => bits,
            Operand::Word(place) => self.element::<u32>(place, 0),
            Operand::Quad(place) => self.element::<u64>(place, 0),
            Operand::Lanes(place) => word(place),
            Operand::Split(low, high) => word(low) | word(high) << 32,
            Operand::Doubles(first, second) => self.element::<u64>([first, second][lane / 2 % 2], double_index(lane)),
            Operand::Mask { words, inverted } => ((word(words) != 0) != inverted).into(),
            Operand::Bits { bits, inverted } => (self.element::<u16>(bits, 0) >> lane & 1) ^ u64::from(inverted),
        }
    }

    fn write(self, result: Operand<Place>, lane: usize, bits: u64) {
        match result {
            Operand::Word(place) | Operand::Lanes(place) => self.set_element(place, lane, bits as u32),
            Operand::Split(low, high) => {
                self.set_element(low, lane, bits as u32);
                self.set_element(high, lane, (bits >> 32) as u32);
            }
            Operand::Doubles(first, second) => {
                self.set_element([first, second][lane / 2 % 2], double_index(lane), bits)
            }
            Operand::Mask { words, inverted } => self.set_element(words, lane, -i32::from((bits != 0) != inverted)),
            Operand::Constant(_) | Operand::Quad(_) | Operand::Bits { .. } => unreachable!("no result has this layout"),
        }
    }

    /// Puts a window around `address`, and says whether that changed it.
    fn move_window(self, spec: WindowSpec, address: u64, session: &mut Session) -> bool {
        /// Vector code measures addresses from a window's start in 32 bits, so windows span at most three of these.
        const CHUNK: u64 = 1 << 30;
        let Some(mapping) = session.reach.memory.mapping(address).filter(|mapping| mapping.writable || !spec.write)
        else {
            return false;
        };
        let start =
            mapping.range.start.max((address / CHUNK).saturating_sub(1) * CHUNK).next_multiple_of(spec.alignment);
        let wanted = Window { start, limit: (mapping.range.end + 1).saturating_sub(start + spec.span).min(3 * CHUNK) };
        // SAFETY: the window lies in the working memory, which only this thread uses.
        let previous = unsafe { self.address::<Window>(layout::window(spec.number).0).replace(wanted) };
        if previous == Window::default() {
            session.open_windows.push(spec.number);
        }
        previous != wanted
    }
}

/// A lane's position within its vector of doubles.
fn double_index(lane: usize) -> usize {
    lane / 4 * 2 + lane % 2
}
