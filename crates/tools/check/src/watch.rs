//! What is known about the running wave and its workgroup, where probes can reach it.

use std::sync::Arc;

use wavetank_findings::{Bug, Party};
use wavetank_ir::Event;
use wavetank_machine::{MOST_WAVES, Pinned, Scratch, Wave, WaveId};

use crate::Kind;
use crate::dispatch::CheckedDispatch;
use crate::memory::{LdsShadow, Lookups};

const WORKGROUP_BARRIER: i32 = -1;

pub struct WaveWatch {
    pub dispatch: Arc<CheckedDispatch>,
    pub id: WaveId,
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
    /// Its outstanding loads and hazards, as a number in [`PendingStates`](crate::control_flow::PendingStates).
    pub pending: u32,
    pub scratch: Scratch,
    /// The defined bits of each word of scratch, as far as it has been written.
    pub defined_scratch: Vec<u32>,
}

#[derive(Default)]
pub struct GroupWatch {
    pub lds: LdsShadow,
    /// For each wave, how many atomics it has made. They order its earlier accesses before whoever acquires later.
    pub releases: [u8; MOST_WAVES],
    /// Whether any of its waves has acquired through global memory. A barrier passes that on to the others.
    pub has_acquired: bool,
    /// Whether it synchronises in ways that the checker does not follow, so that its waves count as ordered.
    pub is_opaque: bool,
}

impl GroupWatch {
    pub fn reset(&mut self, lds_bytes: usize) {
        *self = GroupWatch { lds: std::mem::take(&mut self.lds), ..GroupWatch::default() };
        self.lds.reset(lds_bytes);
    }
}

impl WaveWatch {
    pub fn new(dispatch: Arc<CheckedDispatch>, wave: &Wave, prepared_vectors: usize) -> WaveWatch {
        WaveWatch {
            number: dispatch.record.number_of(wave.id),
            pending: dispatch.pending_at_entry,
            dispatch,
            id: wave.id,
            lanes: wave.lanes(),
            launched: wave.exec(),
            signals: 0,
            waits: 0,
            has_acquired: false,
            absent: (0, 0),
            prepared_vectors,
            scratch: wave.scratch,
            defined_scratch: Vec::new(),
        }
    }

    /// This wave at an instruction.
    pub fn party(&self, pc: u64, role: impl Into<String>, lane: Option<u32>) -> Party {
        Party { pc, role: role.into(), wave: self.id, lane, ..Party::default() }
    }

    /// Orders the wave's earlier accesses before those of whoever acquires later.
    pub fn release(&mut self, group: &mut GroupWatch, global: bool) {
        let count = &mut group.releases[self.id.wave as usize];
        *count = count.saturating_add(1);
        if let Some(number) = self.number.filter(|_| global) {
            self.dispatch.record.release(number);
        }
    }

    pub fn acquire(&mut self, group: &mut GroupWatch, global: bool) {
        self.has_acquired = true;
        group.has_acquired |= global;
    }

    /// Follows what the wave asks of the device.
    pub fn event(&mut self, group: &mut GroupWatch, event: Event, operand: u64, pc: u64, exec: u64) {
        let of_workgroup = event == Event::Barrier || operand as i32 == WORKGROUP_BARRIER;
        if matches!(event, Event::Barrier | Event::BarrierSignal) && of_workgroup {
            self.check_absent(exec, pc, "barrier");
            let absent = self.launched & !exec;
            if absent != 0 {
                self.absent = (self.absent.0 | absent, pc);
            }
            self.signals += 1;
        }
        match event {
            Event::Barrier | Event::BarrierWait if of_workgroup => self.waits += 1,
            Event::BarrierSignal if of_workgroup => {}
            Event::BarrierSignal | Event::BarrierWait | Event::Gws(_) => {
                group.is_opaque |= !matches!(event, Event::Gws(_));
                self.release(group, true);
                self.acquire(group, true);
            }
            _ => {}
        }
    }

    /// Lanes that miss a barrier have merely returned early, unless they go on to do something.
    pub fn check_absent(&mut self, active: u64, pc: u64, role: &str) {
        let (absent, barrier) = self.absent;
        if active & absent == 0 {
            return;
        }
        self.absent.0 &= !active;
        let (wave, lane) = (&*self, (active & absent).trailing_zeros());
        wave.dispatch.report(Kind::BarrierDivergence, [barrier, 0], || Bug {
            notes: vec![format!(
                "the lanes {:#x} were masked off at the barrier, and had not returned",
                active & absent
            )],
            ..Kind::BarrierDivergence.bug(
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

/// All that a probe can reach.
pub struct Watch<'a> {
    pub wave: &'a mut WaveWatch,
    pub group: &'a mut GroupWatch,
    pub lookups: &'a mut Lookups,
    pub memory: &'a Pinned<'a>,
}
