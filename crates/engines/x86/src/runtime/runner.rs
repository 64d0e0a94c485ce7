//! Runs waves in generated code, and translates blocks as they are reached.
#![allow(unsafe_code, reason = "it calls generated code")]

use std::borrow::BorrowMut;
use std::io;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;

use arrayvec::ArrayVec;
use rustc_hash::FxHashMap;
use wavetank_interp::Guest;
use wavetank_ir::{Event, Exit, Location, SCALAR_REGISTERS, scalar};
use wavetank_machine::{
    Cause, CodeCache, Counts, Epoch, Fault, Fused, MOST_WAVES, Outcome, Pinned, Reach, Runner, Seat, Wave, Workgroup,
};

use super::fusions::{Records, Version};
use super::layout::{self, DEFAULT_MXCSR, Entry, Header, Window};
use super::slow_path::Session;
use super::{HostExit, Link, Reason};
use crate::Policy;
use crate::analysis::patterns::Waiting;
use crate::fuse::MOST_PREVIEWED;
use crate::host::InstructionSet;
use crate::translator::Translator;

/// What [`Stubs::enter`](super::Stubs::enter) returns, in `rax` and `edx`.
#[repr(C)]
struct Returned {
    pointer: usize,
    reason: Reason,
}

type Enter = unsafe extern "C" fn(*mut Header, *mut Entry) -> Returned;

/// With so many waves a dispatch's drafts would soon be replaced, in it or in the next like it.
const HOT_WAVES: u64 = 2000;

/// A bit for each seat.
type Seats = u32;

/// One thread's way into the JIT.
pub struct JitRunner {
    cache: Arc<CodeCache<Translator>>,
    set: InstructionSet,
    policy: Policy,
    /// The policy's, or 0 during a dispatch of many waves.
    draft_runs: u32,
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
    /// How many of the working memory's instructions the runner has counted.
    counted: u64,
    /// For each seat, a range that is writable in that generation. Generated code trusts scratch that lies in it.
    scratch_mappings: [Range<u64>; MOST_WAVES],
    fusions: Records,
    /// The epoch's revision that those records are of.
    revision: usize,
    /// How often a new block may run before it is optimised.
    draft_runs: u32,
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
        memory.header().lane_offsets = [2, 4, 8].map(|step| std::array::from_fn(|lane| step * lane as u32));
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
    fn to(cache: &CodeCache<Translator>, set: InstructionSet, draft_runs: u32) -> io::Result<Attached> {
        let epoch = cache.epoch(|| Translator::new(set))?;
        // SAFETY: the stub is a function of this type, and lasts as long as the epoch.
        let enter = unsafe { std::mem::transmute::<usize, Enter>(epoch.translations().stubs().enter as usize) };
        Ok(Attached {
            epoch,
            enter,
            working_memory: WorkingMemory::new()?,
            links: Default::default(),
            last_link: None,
            open_windows: Vec::new(),
            generation: 0,
            counted: 0,
            scratch_mappings: Default::default(),
            fusions: Records::default(),
            revision: 0,
            draft_runs,
        })
    }

    /// Forgets what was looked up in mappings that have changed since.
    #[inline]
    fn follow_mappings(&mut self, memory: &Pinned<'_>) {
        if self.generation != memory.generation() {
            (self.generation, self.scratch_mappings) = (memory.generation(), Default::default());
            for number in self.open_windows.drain(..) {
                self.working_memory.close_window(number);
            }
        }
    }

    /// Makes sure that a wave's scratch is mapped, since generated code reaches it unchecked.
    fn check_scratch(&mut self, seat: usize, wave: &Wave, memory: &Pinned<'_>) -> Result<(), Cause> {
        let (start, bytes) =
            (wave.scratch.base, u64::from(wave.scratch.bytes_per_lane.next_multiple_of(4)) * wave.lanes() as u64);
        let holds_scratch = |range: &Range<u64>| range.contains(&start) && bytes <= range.end - start;
        if !holds_scratch(&self.scratch_mappings[seat]) {
            let mapping = memory.mapping(start).filter(|mapping| mapping.writable && holds_scratch(&mapping.range));
            let mapping =
                mapping.ok_or_else(|| Cause::Host("the wave's scratch is not within one writable mapping".into()))?;
            self.scratch_mappings[seat] = mapping.range.clone();
        }
        Ok(())
    }

    #[inline(always)]
    fn link_for(&mut self, wave: &Wave) -> usize {
        let pair = match self.last_link {
            Some((last, pair)) if last == wave.location => pair,
            _ => self.links_of(wave.location),
        };
        pair + size_of::<Link>() * usize::from(wave.exec() == u64::MAX >> (64 - wave.lanes()))
    }

    #[inline(never)]
    fn links_of(&mut self, location: Location) -> usize {
        let pair = *self.links.entry(location).or_insert_with(|| self.epoch.translations().links(location)[0] as usize);
        self.last_link.insert((location, pair)).1
    }

    /// Runs waves together, and gives those that must go on in a new epoch.
    #[inline(always)]
    fn run<'a>(&mut self, seats: &mut [impl BorrowMut<Seat<'a>>], reach: &mut Reach<'_>, counts: &mut Counts) -> Seats {
        let memory = reach.memory;
        self.follow_mappings(memory);
        let header = self.working_memory.0;
        // SAFETY: the header is live.
        let first = unsafe { &raw mut (*header).entries }.cast::<Entry>();
        assert!((1..=MOST_WAVES).contains(&seats.len()));
        for (index, seat) in seats.iter_mut().enumerate() {
            let Seat { wave, budget, outcome } = seat.borrow_mut();
            if wave.scratch.bytes_per_lane != 0
                && let Err(cause) = self.check_scratch(index, wave, memory)
            {
                *outcome = fault(wave.location.pc, cause);
                return 0;
            }
            let history = layout::histories(wave.scalars[usize::from(scalar::WAVE_IN_GROUP)]);
            let entry = Entry {
                next: first.wrapping_add(index + 1),
                history: (header.addr() + history) as u64,
                pointer: self.link_for(wave),
                operand: wave.clock().into(),
                budget: *budget,
                reason: Reason::Turn,
                vectors: wave.vectors_ptr(),
                wave: &raw mut **wave,
            };
            // SAFETY: the header has an entry for each seat.
            unsafe { first.add(index).write(entry) };
        }
        // SAFETY: the queue is made of the epoch's links, and of waves that this call borrows.
        let ending = unsafe {
            let last = first.add(seats.len() - 1);
            ((*last).next, (*header).last) = (null_mut(), last);
            ((*header).lds, (*header).lds_bytes) = (reach.lds.as_mut_ptr() as u64, reach.lds.len() as u64);
            self.drain(first, reach, counts)
        };

        let Header { entries, reports_turns, running, .. } = self.working_memory.header();
        let mut queued = 0;
        for (index, (seat, entry)) in seats.iter_mut().zip(&*entries).enumerate() {
            let seat = seat.borrow_mut();
            seat.budget = entry.budget;
            if entry.reason == Reason::Ended {
                seat.outcome = Outcome::Ended;
                continue;
            }
            let is_queued = entry.reason == Reason::Turn && (*reports_turns == 0 || ending.is_some());
            queued |= Seats::from(is_queued) << index;
            // SAFETY: the entry's pointer is one of the epoch's, of the type that its reason names.
            seat.outcome = unsafe { outcome_of(entry, seat.wave, is_queued) };
        }
        match ending.map(|ending| *ending) {
            Some(Ending::NewEpoch) => return queued,
            Some(Ending::Failed(outcome)) => {
                seats[(running.addr() - first.addr()) / size_of::<Entry>()].borrow_mut().outcome = outcome;
            }
            None => {}
        }
        0
    }

    /// Tries the fused versions of a workgroup, and makes another if that is due.
    #[inline(always)]
    fn run_fused(
        &mut self,
        first: &mut Wave,
        workgroup: &dyn Workgroup,
        reach: &mut Reach,
        counts: &mut Counts,
        is_eager: bool,
    ) -> Fused {
        if self.revision != self.epoch.revision() {
            (self.revision, self.fusions) = (self.epoch.revision(), Records::default());
        }
        let key = workgroup.key();
        self.fusions.select(key, || self.epoch.translations().versions(key));
        for version in 0..self.fusions.present().links.len() {
            if let Some(answer) = self.run_version(version, first, reach, counts) {
                return answer;
            }
        }
        let (record, instructions) = (self.fusions.present(), self.working_memory.header().instructions);
        let fuse = |attempt| self.epoch.translations().fuse(workgroup, attempt, &self.epoch, reach);
        if record.note_miss(workgroup, instructions, is_eager) && record.attempt(fuse) {
            return self.run_version(0, first, reach, counts).unwrap_or(Fused::Declined);
        }
        Fused::Declined
    }

    /// There is no answer if the workgroup fails the version's guards.
    #[inline(always)]
    fn run_version(
        &mut self,
        version: usize,
        first: &mut Wave,
        reach: &mut Reach,
        counts: &mut Counts,
    ) -> Option<Fused> {
        self.follow_mappings(reach.memory);
        let Version { link, preview } = &*self.fusions.present().links[version];
        let (whole, preview) =
            (std::ptr::from_ref(link).addr(), preview.as_ref().map(|it| std::ptr::from_ref(&it.0).addr()));
        if let Some(preview) = preview {
            self.run_link(preview, first, reach, counts)?;
            let (_, outline) = self.fusions.present().links[version].preview.as_ref()?;
            let mut word = |position: usize| u64::from(*first.scalar_mut(SCALAR_REGISTERS + position));
            let starts: ArrayVec<u64, MOST_PREVIEWED> =
                (0..outline.ranges.len()).map(|range| word(2 * range) | word(2 * range + 1) << 32).collect();
            if !reach.tools.admit(first.id.workgroup, outline, &starts) {
                return Some(Fused::Declined);
            }
        }
        let answer = self.run_link(whole, first, reach, counts)?;
        self.fusions.present().note_hit(version);
        Some(answer)
    }

    #[inline(always)]
    fn run_link(&mut self, pointer: usize, first: &mut Wave, reach: &mut Reach, counts: &mut Counts) -> Option<Fused> {
        let history = (self.working_memory.0.addr() + layout::histories(0)) as u64;
        let header = self.working_memory.header();
        (header.lds, header.lds_bytes) = (reach.lds.as_mut_ptr() as u64, reach.lds.len() as u64);
        let entry = &mut header.entries[0];
        (entry.next, entry.wave, entry.history, entry.pointer) = (null_mut(), first, history, pointer);
        let entry = &raw mut *entry;
        // SAFETY: the link is this epoch's, and was made for the workgroup's key, which includes the size of LDS.
        match unsafe { self.call(entry, reach, counts) } {
            Err((wave, fault)) => Some(Fused::Fault(wave, fault)),
            Ok(Returned { reason: Reason::Declined, .. }) => None,
            Ok(_) => Some(Fused::Ended),
        }
    }

    /// Enters generated code. A fault comes with the number of its wave, if the code is fused.
    ///
    /// # Safety
    /// As for [`Self::drain`].
    #[inline(always)]
    unsafe fn call(
        &mut self,
        head: *mut Entry,
        reach: &mut Reach,
        counts: &mut Counts,
    ) -> Result<Returned, (u32, Box<Fault>)> {
        let mut session = Session {
            reach,
            epoch: &self.epoch,
            open_windows: &mut self.open_windows,
            interpreted_instructions: &mut counts.interpreted_instructions,
            fault: None,
            panic: None,
        };
        self.working_memory.header().session = &raw mut session as usize;
        // SAFETY: each link is the epoch's, for its wave's size and EXEC. Generated code touches only the
        // working memory, the waves, and guest memory that it has checked against mappings which the pin holds.
        let returned = unsafe { (self.enter)(self.working_memory.0, head) };
        if let Some(panic) = session.panic {
            std::panic::resume_unwind(panic);
        }
        session.fault.map_or(Ok(returned), Err)
    }

    /// Runs a queue until it is empty, or says why it stopped short.
    ///
    /// # Safety
    /// Its entries hold this epoch's links, and waves that nothing else uses meanwhile.
    #[inline(always)]
    unsafe fn drain(&mut self, mut head: *mut Entry, reach: &mut Reach, counts: &mut Counts) -> Option<Box<Ending>> {
        loop {
            // SAFETY: the caller's promise.
            let returned = match unsafe { self.call(head, reach, counts) } {
                Err((_, fault)) => return Some(Box::new(Ending::Failed(Outcome::Fault(fault)))),
                Ok(Returned { reason: Reason::Finished, .. }) => return None,
                Ok(returned) => returned,
            };
            // SAFETY: the caller's promise, and generated code has just returned this.
            match unsafe { self.serve(returned, reach, counts) } {
                Ok(next) if next.is_null() => return None,
                Ok(next) => head = next,
                Err(ending) => return Some(Box::new(ending)),
            }
        }
    }

    /// Does what the running wave has left generated code for, and gives the new head of the queue.
    ///
    /// # Safety
    /// As for [`Self::drain`].
    #[inline(never)]
    unsafe fn serve(
        &mut self,
        returned: Returned,
        reach: &mut Reach,
        counts: &mut Counts,
    ) -> Result<*mut Entry, Ending> {
        let (Returned { pointer, reason }, memory) = (returned, reach.memory);
        let failed = |pc, cause| Ending::Failed(fault(pc, cause));
        let &mut Header { running, budget, exit_values: [first, second], lds_bytes, .. } = self.working_memory.header();
        // SAFETY: the running wave is still queued, and generated code has returned.
        let (entry, wave) = unsafe { (&mut *running, &mut *(*running).wave) };
        let mut guest = Guest::of(wave, reach.lds, memory);
        entry.budget = budget;
        if matches!(reason, Reason::Untranslated | Reason::Hot) {
            // SAFETY: with these reasons, the pointer is to one of the epoch's links.
            let link = unsafe { &*(pointer as *const Link) };
            (wave.location, entry.pointer) = (link.variant.location, pointer);
            let mut translator = self.epoch.translations();
            if translator.is_nearly_full() {
                self.epoch.retire();
                return Err(Ending::NewEpoch);
            }
            let waiting = Waiting { wave, guest: &mut guest, lds_bytes };
            if reason == Reason::Hot {
                translator.drop_draft(link);
            }
            let translated = translator.translate(link, self.draft_runs, &self.epoch, waiting, memory);
            return translated.map(|()| running).map_err(|cause| failed(wave.location.pc, cause));
        }
        // SAFETY: with the reason that is left, the pointer is to a `HostExit` that the epoch keeps.
        let &HostExit { ref exit, pc } = unsafe { &*(pointer as *const HostExit) };
        wave.location = match *exit {
            Exit::Yield { event, .. } => {
                (entry.reason, entry.pointer) = (reason, pointer);
                return Err(Ending::Failed(Outcome::Event { event, operand: first, pc }));
            }
            Exit::Stop(ref reason) => return Err(failed(pc, Cause::Instruction(reason.clone()))),
            Exit::Indirect { .. } => Location { pc: first, state: second },
            Exit::Service { service, immediate, next } => {
                counts.interpreted_instructions += 1;
                guest.serve(service, immediate, &wave.scalars).map_err(|cause| failed(pc, cause))?;
                next
            }
            Exit::Jump(_) | Exit::Branch { .. } | Exit::End => unreachable!("generated code takes these itself"),
        };
        entry.pointer = self.link_for(wave);
        entry.budget -= u32::from(matches!(exit, Exit::Indirect { .. }));
        if entry.budget == 0 {
            entry.reason = Reason::BudgetSpent;
            return Ok(null_mut());
        }
        Ok(running)
    }
}

/// Why a queue was not run to its end.
enum Ending {
    NewEpoch,
    /// The running wave has faulted or trapped.
    Failed(Outcome),
}

fn fault(pc: u64, cause: Cause) -> Outcome {
    Outcome::Fault(Box::new(Fault { pc, cause }))
}

/// Moves a wave that hasn't ended to where its entry says that it goes on, and tells why it stopped.
///
/// # Safety
/// The entry's pointer is live, and of the type that its reason names.
#[inline]
unsafe fn outcome_of(entry: &Entry, wave: &mut Wave, is_queued: bool) -> Outcome {
    let operand = entry.operand;
    match entry.reason {
        Reason::HostExit => {
            // SAFETY: the caller's promise.
            let &HostExit { ref exit, pc } = unsafe { &*(entry.pointer as *const HostExit) };
            let &Exit::Yield { event, next, .. } = exit else { unreachable!("only events leave the queue this way") };
            wave.location = next;
            Outcome::Event { event, operand, pc }
        }
        reason => {
            // SAFETY: the caller's promise.
            wave.location = unsafe { &*(entry.pointer as *const Link) }.variant.location;
            if reason == Reason::Turn {
                // Generated code drops the write of a clock that it has no more use for.
                wave.scalars[usize::from(scalar::CLOCK)] = operand as u32;
            }
            if reason == Reason::Turn && !is_queued {
                Outcome::Event { event: Event::Turn, operand, pc: wave.location.pc }
            } else {
                Outcome::BudgetSpent
            }
        }
    }
}

impl JitRunner {
    /// A runner of the code in `cache`.
    pub fn new(cache: Arc<CodeCache<Translator>>, set: InstructionSet, policy: Policy) -> JitRunner {
        JitRunner { cache, set, policy, draft_runs: policy.draft_runs, attached: None, counts: Counts::default() }
    }

    #[inline(always)]
    fn run_seats<'a>(&mut self, seats: &mut [impl BorrowMut<Seat<'a>>], reach: &mut Reach<'_>, reports_turns: bool) {
        let unfinished = match &mut self.attached {
            Some(attached) if !attached.epoch.is_retired() => {
                attached.working_memory.header().reports_turns = reports_turns.into();
                attached.run(seats, reach, &mut self.counts)
            }
            _ => Seats::MAX,
        };
        if unfinished != 0 {
            let chosen = seats.iter_mut().enumerate().filter(|(index, _)| unfinished >> index & 1 != 0);
            self.run_in_new_epoch(chosen.map(|(_, seat)| seat.borrow_mut()).collect(), reach, reports_turns);
        }
    }

    #[cold]
    fn run_in_new_epoch(&mut self, mut seats: Vec<&mut Seat>, reach: &mut Reach, reports_turns: bool) {
        match self.attach() {
            Ok(()) => self.run_seats(&mut seats, reach, reports_turns),
            Err(error) => {
                let cause = Cause::Host(format!("the JIT cannot map its memory: {error}; try --engine interp"));
                seats[0].outcome = fault(seats[0].wave.location.pc, cause);
            }
        }
    }

    #[cold]
    fn attach(&mut self) -> io::Result<()> {
        self.collect_instructions();
        self.attached = Some(Attached::to(&self.cache, self.set, self.draft_runs)?);
        Ok(())
    }

    fn collect_instructions(&mut self) {
        if let Some(attached) = &mut self.attached {
            let total = attached.working_memory.header().instructions;
            self.counts.wave_instructions += total - std::mem::replace(&mut attached.counted, total);
        }
    }
}

impl Runner for JitRunner {
    fn expect(&mut self, waves: u64) {
        self.draft_runs = if waves >= HOT_WAVES { 0 } else { self.policy.draft_runs };
        if let Some(attached) = &mut self.attached {
            attached.draft_runs = self.draft_runs;
        }
    }

    fn run(&mut self, wave: &mut Wave, reach: &mut Reach<'_>, budget: &mut u32) -> Outcome {
        let mut seats = [Seat::new(wave, *budget)];
        self.run_seats(&mut seats, reach, true);
        let [seat] = seats;
        *budget = seat.budget;
        seat.outcome
    }

    fn run_together(&mut self, seats: &mut [Seat<'_>], reach: &mut Reach<'_>) {
        if !seats.is_empty() {
            self.run_seats(seats, reach, false);
        }
    }

    fn run_fused(&mut self, first: &mut Wave, workgroup: &dyn Workgroup, reach: &mut Reach<'_>) -> Fused {
        if self.attached.as_ref().is_none_or(|attached| attached.epoch.is_retired()) && self.attach().is_err() {
            return Fused::Declined;
        }
        let attached = self.attached.as_mut().expect("just attached");
        attached.run_fused(first, workgroup, reach, &mut self.counts, self.policy.fuses_at_once)
    }

    fn take_counts(&mut self) -> Counts {
        self.collect_instructions();
        std::mem::take(&mut self.counts)
    }
}
