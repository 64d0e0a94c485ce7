//! Runs waves in generated code, and translates blocks as they are reached.
#![allow(unsafe_code, reason = "it calls generated code")]

use std::io;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetank_interp::Guest;
use wavetank_ir::{Exit, Location, scalar};
use wavetank_machine::{Cause, CodeCache, Counts, Epoch, Fault, Outcome, Pinned, Runner, Wave};

use super::layout::{self, DEFAULT_MXCSR, Header, Window};
use super::slow_path::Session;
use super::{Departure, Link, Reason};
use crate::analysis::patterns::Waiting;
use crate::host::InstructionSet;
use crate::translator::Translator;

/// What [`Stubs::enter`](super::Stubs::enter) returns, in `rax` and `edx`.
#[repr(C)]
struct Returned {
    pointer: usize,
    reason: Reason,
}

type Enter = unsafe extern "C" fn(*mut Header, *mut Wave, *mut u32, *const Link) -> Returned;

/// One thread's way into the JIT.
pub struct JitRunner {
    cache: Arc<CodeCache<Translator>>,
    set: InstructionSet,
    attached: Option<Attached>,
    counts: Counts,
}

/// The state that belongs to one epoch of translations.
struct Attached {
    epoch: Arc<Epoch<Translator>>,
    enter: Enter,
    working_memory: WorkingMemory,
    /// The addresses of the epoch's pairs of links, to spare this thread the lock.
    links: FxHashMap<Location, usize>,
    last_link: Option<(Location, usize)>,
    /// The windows that are set, and the generation of mappings that they hold for.
    open_windows: Vec<usize>,
    generation: u64,
    /// Writable in that generation. Generated code trusts a wave's scratch once it is found in here.
    scratch_mapping: Range<u64>,
}

struct WorkingMemory(*mut Header);

// SAFETY: it owns its mapping, which holds plain data.
unsafe impl Send for WorkingMemory {}

impl WorkingMemory {
    fn new() -> io::Result<WorkingMemory> {
        let (protection, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE);
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), layout::BYTES, protection, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let mut memory = WorkingMemory(start.cast());
        memory.header().lane_numbers = std::array::from_fn(|lane| lane as u32);
        memory.header().mxcsr = DEFAULT_MXCSR;
        Ok(memory)
    }

    fn header(&mut self) -> &mut Header {
        // SAFETY: the mapping starts with a header, for which zeros are valid.
        unsafe { &mut *self.0 }
    }

    fn close_window(&mut self, number: usize) {
        assert!(number < layout::MOST_WINDOWS);
        // SAFETY: the window lies within the mapping.
        unsafe {
            self.0.byte_offset(layout::window(number).0.displacement as isize).cast::<Window>().write(Window::default())
        };
    }
}

impl Drop for WorkingMemory {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and no code is running in it.
        unsafe { libc::munmap(self.0.cast(), layout::BYTES) };
    }
}

impl Attached {
    #[cold]
    fn to(cache: &CodeCache<Translator>, set: InstructionSet) -> io::Result<Attached> {
        let epoch = cache.epoch(|| Translator::new(set))?;
        // SAFETY: the stub is a function of this type, and lasts as long as the epoch.
        let enter = unsafe { std::mem::transmute::<usize, Enter>(epoch.translations().stubs().enter as usize) };
        let (links, last_link, open_windows, generation, scratch_mapping) = Default::default();
        let working_memory = WorkingMemory::new()?;
        Ok(Attached { epoch, enter, working_memory, links, last_link, open_windows, generation, scratch_mapping })
    }

    /// Makes sure that all which generated code will reach unchecked is mapped.
    fn check_mappings(&mut self, wave: &Wave, memory: &Pinned<'_>) -> Result<(), Cause> {
        if self.generation != memory.generation() {
            (self.generation, self.scratch_mapping) = (memory.generation(), 0..0);
            self.open_windows.drain(..).for_each(|number| self.working_memory.close_window(number));
        }
        let (start, bytes) =
            (wave.scratch.base, u64::from(wave.scratch.bytes_per_lane.next_multiple_of(4)) * wave.lanes() as u64);
        let holds_scratch = |range: &Range<u64>| range.contains(&start) && bytes <= range.end - start;
        if bytes != 0 && !holds_scratch(&self.scratch_mapping) {
            let mapping = memory.mapping(start).filter(|mapping| mapping.writable && holds_scratch(&mapping.range));
            let mapping =
                mapping.ok_or_else(|| Cause::Host("the wave's scratch is not within one writable mapping".into()))?;
            self.scratch_mapping = mapping.range.clone();
        }
        Ok(())
    }

    #[inline]
    fn link_for(&mut self, wave: &Wave) -> *const Link {
        let location = wave.location;
        let pair = match self.last_link {
            Some((last, pair)) if last == location => pair,
            _ => *self.links.entry(location).or_insert_with(|| self.epoch.translations().links(location)[0] as usize),
        };
        self.last_link = Some((location, pair));
        (pair as *const Link).wrapping_add(usize::from(wave.exec() == u64::MAX >> (64 - wave.lanes())))
    }

    /// Runs the wave until it stops, or gives nothing if the epoch ends first.
    #[inline]
    fn run(&mut self, wave: &mut Wave, lds: &mut [u8], memory: &Pinned<'_>, counts: &mut Counts) -> Option<Outcome> {
        let fault = |pc, cause| Some(Outcome::Fault(Box::new(Fault { pc, cause })));
        if let Err(cause) = self.check_mappings(wave, memory) {
            return fault(wave.location.pc, cause);
        }
        loop {
            let link = self.link_for(wave);
            let history =
                self.working_memory.0.addr() + layout::histories(wave.scalars[usize::from(scalar::WAVE_IN_GROUP)]);
            let header = self.working_memory.header();
            header.history = history as u64;
            (header.lds, header.lds_bytes) = (lds.as_mut_ptr() as u64, lds.len() as u64);
            let mut session = Session {
                guest: Guest::of(wave, lds, memory),
                memory,
                epoch: &self.epoch,
                open_windows: &mut self.open_windows,
                interpreted_instructions: &mut counts.interpreted_instructions,
                fault: None,
            };
            header.session = &raw mut session as usize;
            let vectors = wave.vectors_ptr();
            // SAFETY: the link is the epoch's, for this wave's size and EXEC. Generated code touches only the
            // working memory, the wave, and guest memory that it has checked against mappings which the pin holds.
            let Returned { pointer, reason } = unsafe { (self.enter)(self.working_memory.0, wave, vectors, link) };
            let header = self.working_memory.header();
            match reason {
                Reason::Ended => return Some(Outcome::Ended),
                Reason::Fault => return session.fault.map(Outcome::Fault),
                Reason::Untranslated | Reason::BudgetSpent => {
                    // SAFETY: with these reasons, the pointer is to one of the epoch's links.
                    let link = unsafe { &*(pointer as *const Link) };
                    wave.location = link.variant.location;
                    if matches!(reason, Reason::BudgetSpent) {
                        return Some(Outcome::BudgetSpent);
                    }
                    let mut translator = self.epoch.translations();
                    if translator.is_nearly_full() {
                        self.epoch.retire();
                        return None;
                    }
                    let waiting = Waiting { wave, guest: &mut session.guest, lds_bytes: header.lds_bytes };
                    if let Err(cause) = translator.translate(link, &self.epoch, waiting, memory) {
                        return fault(wave.location.pc, cause);
                    }
                }
                Reason::Departure => {
                    // SAFETY: with this reason, the pointer is to a departure that the epoch keeps.
                    let Departure { exit, pc } = unsafe { &*(pointer as *const Departure) };
                    let ([first, second], pc) = (header.exit_values, *pc);
                    wave.location = match *exit {
                        Exit::Yield { event, next, .. } => {
                            wave.location = next;
                            return Some(Outcome::Event { event, operand: first, pc });
                        }
                        Exit::Stop(ref reason) => return fault(pc, Cause::Instruction(reason.clone())),
                        Exit::Indirect { .. } => Location { pc: first, state: second },
                        Exit::Service { service, immediate, next } => {
                            *session.interpreted_instructions += 1;
                            match session.guest.serve(service, immediate, &wave.scalars) {
                                Ok(()) => next,
                                Err(cause) => return fault(pc, cause),
                            }
                        }
                        Exit::Jump(_) | Exit::Branch { .. } | Exit::End => {
                            unreachable!("generated code takes these itself")
                        }
                    };
                    if matches!(exit, Exit::Indirect { .. }) {
                        header.budget -= 1;
                        if header.budget == 0 {
                            return Some(Outcome::BudgetSpent);
                        }
                    }
                }
            }
        }
    }
}

impl JitRunner {
    /// A runner of the code in `cache`.
    pub fn new(cache: Arc<CodeCache<Translator>>, set: InstructionSet) -> JitRunner {
        JitRunner { cache, set, attached: None, counts: Counts::default() }
    }
}

impl Runner for JitRunner {
    fn run(&mut self, wave: &mut Wave, lds: &mut [u8], memory: &Pinned<'_>, budget: &mut u32) -> Outcome {
        loop {
            let attached = match &mut self.attached {
                Some(attached) if !attached.epoch.is_retired() => attached,
                stale => match Attached::to(&self.cache, self.set) {
                    Ok(attached) => stale.insert(attached),
                    Err(error) => {
                        let cause = Cause::Host(format!("the JIT cannot map its memory: {error}; try --engine interp"));
                        return Outcome::Fault(Box::new(Fault { pc: wave.location.pc, cause }));
                    }
                },
            };
            let header = attached.working_memory.header();
            header.budget = *budget;
            let before = header.instructions;
            let outcome = attached.run(wave, lds, memory, &mut self.counts);
            let header = attached.working_memory.header();
            *budget = header.budget;
            self.counts.wave_instructions += header.instructions - before;
            if let Some(outcome) = outcome {
                return outcome;
            }
        }
    }

    fn take_counts(&mut self) -> Counts {
        std::mem::take(&mut self.counts)
    }
}
