//! What is known about the running wave and its workgroup, where probes can reach it.
#![allow(
    unsafe_code,
    reason = "probes run below generated code, so the runner lends them its borrows through a pointer"
)]

use std::cell::Cell;
use std::sync::Arc;

use wavetank_ir::{Event, scalar};
use wavetank_machine::{Pinned, Scratch, Wave};

use crate::memory::{LdsShadow, Lookups};
use crate::{CheckedDispatch, Finding, Kind, Party, WaveName};

const WORKGROUP_BARRIER: i32 = -1;
/// The most waves in a workgroup.
pub const MOST_WAVES: usize = 32;

pub struct WaveWatch {
    pub dispatch: Arc<CheckedDispatch>,
    pub name: WaveName,
    /// What stands for it in global shadow memory.
    pub number: Option<u32>,
    pub lanes: usize,
    /// The lanes that it started with.
    launched: u64,
    /// How often it has signalled the workgroup's barrier, and how often it has got past it.
    pub signals: u32,
    pub waits: u32,
    /// Whether it has read the result of an atomic.
    pub has_acquired: bool,
    /// The lanes that were masked off at a barrier, and the last such barrier.
    absent: (u64, u64),
    /// The shadows of the vector registers below this have been set up.
    pub prepared_vectors: usize,
    /// Its outstanding loads and hazards, as a number in [`PendingStates`](crate::progress::PendingStates).
    pub pending: u32,
    pub scratch: Scratch,
    /// The defined bits of each word of scratch, as far as it has been written.
    pub defined_scratch: Vec<u32>,
}

#[derive(Default)]
pub struct GroupWatch {
    /// The dispatch and the position.
    owner: Option<(u64, [u32; 3])>,
    pub lds: LdsShadow,
    /// For each wave, how many atomics it has made. They order its earlier accesses before whoever acquires later.
    pub releases: [u8; MOST_WAVES],
    /// Whether any of its waves has acquired through global memory. A barrier passes that on to the others.
    pub has_acquired: bool,
    /// Whether it synchronises in ways that the checker does not follow, so that its waves count as ordered.
    pub is_opaque: bool,
}

impl GroupWatch {
    /// Starts afresh, unless it belongs to the wave's workgroup already.
    pub fn adopt(&mut self, wave: WaveName, lds_bytes: usize) {
        let owner = Some((wave.dispatch, wave.workgroup));
        if self.owner != owner {
            *self = GroupWatch { owner, lds: std::mem::take(&mut self.lds), ..GroupWatch::default() };
            self.lds.reset(lds_bytes);
        }
    }
}

impl WaveWatch {
    pub fn new(
        dispatch: Arc<CheckedDispatch>,
        name: WaveName,
        number: Option<u32>,
        wave: &Wave,
        prepared_vectors: usize,
    ) -> WaveWatch {
        let (lanes, launched, scratch) = (wave.lanes(), wave.exec(), wave.scratch);
        let (signals, waits, has_acquired, absent, pending, defined_scratch) = Default::default();
        WaveWatch {
            dispatch,
            name,
            number,
            lanes,
            launched,
            signals,
            waits,
            has_acquired,
            absent,
            prepared_vectors,
            pending,
            scratch,
            defined_scratch,
        }
    }

    /// This wave at an instruction.
    pub fn party(&self, pc: u64, role: impl Into<String>, lane: Option<u32>) -> Party {
        Party { pc, role: role.into(), wave: Some(self.name), lane }
    }
}

/// All that a probe can reach.
pub struct Watch<'a> {
    pub wave: &'a mut WaveWatch,
    pub group: &'a mut GroupWatch,
    pub lookups: &'a mut Lookups,
    pub memory: &'a Pinned<'a>,
}

thread_local! {
    static CURRENT: Cell<*mut ()> = const { Cell::new(std::ptr::null_mut()) };
}

impl Watch<'_> {
    /// Lets probes reach this while `work` runs.
    pub fn lend<T>(&mut self, work: impl FnOnce() -> T) -> T {
        struct Withdraw;
        impl Drop for Withdraw {
            fn drop(&mut self) {
                CURRENT.set(std::ptr::null_mut());
            }
        }
        CURRENT.set(std::ptr::from_mut(self).cast());
        let _withdraw = Withdraw;
        work()
    }

    /// Runs `work` on what has been lent to this thread.
    pub fn with(work: impl FnOnce(&mut Watch<'_>)) {
        let lent = CURRENT.replace(std::ptr::null_mut());
        // SAFETY: the pointer is set only while `lend` borrows the watch, and is taken away while it is in use.
        work(unsafe { lent.cast::<Watch<'_>>().as_mut() }.expect("probes run only under a checked runner"));
        CURRENT.set(lent);
    }

    /// Orders the wave's earlier accesses before those of whoever acquires later.
    pub fn release(&mut self, global: bool) {
        let count = &mut self.group.releases[self.wave.name.wave as usize];
        *count = count.saturating_add(1);
        if let Some(number) = self.wave.number.filter(|_| global) {
            self.wave.dispatch.record.release(number);
        }
    }

    pub fn acquire(&mut self, global: bool) {
        self.wave.has_acquired = true;
        self.group.has_acquired |= global;
    }

    /// Follows what the wave asks of the device.
    pub fn event(&mut self, event: Event, operand: u64, pc: u64, wave: &mut Wave) {
        let of_workgroup = event == Event::Barrier || operand as i32 == WORKGROUP_BARRIER;
        if matches!(event, Event::Barrier | Event::BarrierSignal) && of_workgroup {
            self.check_absent(wave.exec(), pc, "barrier");
            let absent = self.wave.launched & !wave.exec();
            if absent != 0 {
                self.wave.absent = (self.wave.absent.0 | absent, pc);
            }
            self.wave.signals += 1;
        }
        match event {
            Event::Barrier | Event::BarrierWait if of_workgroup => self.wave.waits += 1,
            Event::BarrierSignal if of_workgroup => {}
            Event::BarrierSignal | Event::BarrierWait | Event::Gws(_) => {
                self.group.is_opaque |= !matches!(event, Event::Gws(_));
                self.release(true);
                self.acquire(true);
            }
            _ => {}
        }
        wave.tool_registers().0[usize::from(scalar::REPLY)] = 0;
    }

    /// Lanes that miss a barrier have merely returned early, unless they go on to do something.
    pub fn check_absent(&mut self, active: u64, pc: u64, role: &str) {
        let (absent, barrier) = self.wave.absent;
        if active & absent == 0 {
            return;
        }
        self.wave.absent.0 &= !active;
        let (wave, lane) = (&*self.wave, (active & absent).trailing_zeros());
        wave.dispatch.report(Kind::BarrierDivergence, [barrier, 0], || Finding {
            notes: vec![format!(
                "the lanes {:#x} were masked off at the barrier, and had not returned",
                active & absent
            )],
            ..Finding::new(
                Kind::BarrierDivergence,
                "a barrier is reached by only some of a wave's live lanes",
                vec![
                    wave.party(barrier, "barrier", None),
                    wave.party(pc, format!("later {role} by a lane that missed it"), Some(lane)),
                ],
                "move the barrier out of the branch or loop whose condition differs between work-items",
            )
        });
    }
}
