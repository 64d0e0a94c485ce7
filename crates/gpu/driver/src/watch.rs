//! Notices the host's accesses to pages that the tools name, by taking away the right to make them.
//!
//! GPUs reach memory through the same mappings. When one meets a closed page, or the runtime does, the pages around
//! that are opened until the watch is resumed. The program's own access is announced, and then made in a single step.
#![allow(unsafe_code, reason = "a signal handler reads and changes the registers of its thread")]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex};

use rangemap::{RangeMap, RangeSet};
use rustix::thread::{Pid, gettid};
use wavetank_device::tool::{Notice, Toolbox, Watch};
use wavetank_machine::lock;

use crate::host::pages::{self, Access, PAGE};
use crate::host::reentry::in_driver;

/// A huge page, which stays whole this way.
const OPENED_AT_ONCE: u64 = 2 << 20;
/// How many of the program's accesses are made in single steps before a page is left open, at first and at least.
const MOST_STEPS: u32 = 4096;
const FEWEST_STEPS: u32 = 32;
const TRAP_FLAG: i64 = 1 << 8;
/// In a page fault's error code.
const WRITE: i64 = 1 << 1;
const FETCH: i64 = 1 << 4;
const SEGV_ACCERR: c_int = 2;

#[derive(Default)]
struct State {
    watched: RangeMap<u64, Watch>,
    /// The watched pages that are open for now.
    open: RangeSet<u64>,
    /// Those that a thread has handed to a system call, or is stepping through.
    lent: Vec<(Pid, Range<u64>)>,
    steps: u32,
    /// Each time that the steps run out, there are half as many next time.
    shortfalls: u32,
}

/// It outlives a fork, as the pages' protection does.
static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
static IS_USED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_STEPPING: Cell<bool> = const { Cell::new(false) };
}

impl State {
    fn pieces(&self, range: &Range<u64>) -> Vec<(Range<u64>, Watch)> {
        let within =
            |(piece, &watch): (&Range<u64>, _)| (piece.start.max(range.start)..piece.end.min(range.end), watch);
        self.watched.overlapping(range).map(within).collect()
    }

    fn open(&mut self, range: &Range<u64>) {
        for (piece, _) in self.pieces(range) {
            for closed in Vec::from_iter(self.open.gaps(&piece)) {
                // A process has only so many mappings. Opening a whole range makes no new one.
                let opened = if pages::protect(&closed, Access::Write) {
                    None
                } else {
                    self.watched.get_key_value(&closed.start)
                };
                let opened = opened.map(|(whole, _)| whole.clone()).inspect(|it| _ = pages::protect(it, Access::Write));
                self.open.insert(opened.unwrap_or(closed));
            }
        }
    }

    fn close(&mut self, range: &Range<u64>) {
        let lent = RangeSet::from_iter(self.lent.iter().map(|(_, pages)| pages.clone()));
        for (piece, watch) in lent.gaps(range).flat_map(|free| self.pieces(&free)).collect::<Vec<_>>() {
            pages::protect(&piece, if watch == Watch::Writes { Access::Read } else { Access::None });
            self.open.remove(piece);
        }
    }

    fn lend(&mut self, pages: Range<u64>) {
        self.open(&pages);
        self.lent.push((gettid(), pages));
    }

    /// Whether the program may have another single step.
    fn take_step(&mut self) -> bool {
        let most = (MOST_STEPS >> self.shortfalls.min(16)).max(FEWEST_STEPS);
        self.steps = self.steps.saturating_add(1);
        self.shortfalls += u32::from(self.steps == most);
        self.steps < most
    }
}

pub(crate) fn is_used() -> bool {
    IS_USED.load(Ordering::Relaxed)
}

pub(crate) fn set(pages: Range<u64>, watch: Watch) {
    if pages.is_empty() || watch == Watch::Nothing && !is_used() {
        return;
    }
    IS_USED.store(true, Ordering::Relaxed);
    let mut state = lock(&STATE);
    state.open(&pages);
    if watch == Watch::Nothing {
        state.watched.remove(pages.clone());
        state.open.remove(pages);
    } else if pages::access_at(pages.start) == Access::Write {
        state.watched.insert(pages.clone(), watch);
        state.open.insert(pages);
        state.steps = 0;
    }
}

pub(crate) fn suspend(range: Range<u64>) {
    lock(&STATE).open(&(range.start / OPENED_AT_ONCE * OPENED_AT_ONCE..range.end.next_multiple_of(OPENED_AT_ONCE)));
}

pub(crate) fn resume() {
    let mut state = lock(&STATE);
    for range in Vec::from_iter(state.open.iter().cloned()) {
        state.close(&range);
    }
}

/// A system call is about to use these bytes. Tells whether [`take_back`] must follow it.
pub(crate) fn lend(toolbox: &Toolbox, range: Range<u64>, is_write: bool) -> bool {
    if range.is_empty() {
        return false;
    }
    // Pages that aren't watched yet may be before the call returns.
    let pages = range.start / PAGE * PAGE..range.end.saturating_add(PAGE - 1) / PAGE * PAGE;
    let is_watched = lock(&STATE).watched.overlaps(&pages);
    if !is_watched && toolbox.allocations().innermost(range.start).is_none() {
        return false;
    }
    if is_watched {
        toolbox.announce(Notice::Accessing { range, is_write });
    }
    lock(&STATE).lend(pages);
    true
}

/// Closes the pages that were opened for this thread.
pub(crate) fn take_back() {
    let (mut state, me) = (lock(&STATE), gettid());
    for (_, pages) in Vec::from_iter(state.lent.extract_if(.., |(thread, _)| *thread == me)) {
        state.close(&pages);
    }
}

/// Tells whether a signal was the watch's. There is a `toolbox` if the thread is running the program's own code.
///
/// # Safety
/// These are the arguments of a signal handler.
pub(crate) unsafe fn signalled(
    toolbox: Option<&Toolbox>,
    signal: c_int,
    info: *mut c_void,
    context: *mut c_void,
) -> bool {
    // SAFETY: the caller's promise.
    let (info, context) = unsafe { (&*info.cast::<libc::siginfo_t>(), &mut *context.cast::<libc::ucontext_t>()) };
    let registers = &mut context.uc_mcontext.gregs;
    let error = registers[libc::REG_ERR as usize];
    let flags = &mut registers[libc::REG_EFL as usize];
    if signal == libc::SIGTRAP {
        let is_ours = info.si_code == libc::TRAP_TRACE && IS_STEPPING.replace(false);
        if is_ours {
            *flags &= !TRAP_FLAG;
            in_driver(take_back);
        }
        return is_ours;
    }
    if info.si_code != SEGV_ACCERR || error & FETCH != 0 || !is_used() {
        return false;
    }
    // SAFETY: a fault has an address.
    let (address, is_write) = (unsafe { info.si_addr() } as u64, error & WRITE != 0);
    let is_closed = |state: &State| state.watched.contains_key(&address) && !state.open.contains(&address);
    let page = address / PAGE * PAGE..(address / PAGE + 1) * PAGE;
    in_driver(|| {
        let state = lock(&STATE);
        if !is_closed(&state) {
            // Another thread may just have opened it.
            let access = pages::access_at(address);
            return access == Access::Write || access == Access::Read && !is_write;
        }
        drop(state);
        let Some(toolbox) = toolbox else {
            suspend(address..address + 1);
            return true;
        };
        toolbox.announce(Notice::Accessing { range: address..address + 1, is_write });
        let mut state = lock(&STATE);
        if is_closed(&state) && state.take_step() {
            state.lend(page);
            IS_STEPPING.set(true);
            *flags |= TRAP_FLAG;
        } else {
            state.open(&page);
        }
        true
    })
}

/// Opens every page for good, in a forked child. Another thread may have held the lock, and then they stay closed.
pub(crate) fn end_after_fork() {
    if IS_USED.swap(false, Ordering::Relaxed)
        && let Ok(state) = STATE.try_lock()
    {
        for (range, _) in state.watched.iter() {
            pages::protect(range, Access::Write);
        }
    }
}
