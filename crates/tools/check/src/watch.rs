//! What is known about the running wave, its workgroup and its thread, where probes can reach it.

use std::ops::Range;
use std::sync::Arc;

use wavetank_findings::{Bug, Party};
use wavetank_ir::Event;
use wavetank_machine::{Pinned, Wave, WaveId, lock};

use crate::Kind;
use crate::agents::Agent;
use crate::dispatch::CheckedDispatch;
use crate::instrument::Studied;
use crate::memory::{
    Access, Bounds, LdsMark, LdsShadow, Question, Reading, Reads, Regions, Running, Searches, Suspect,
};
use crate::order::{Habit, Time, Workgroup, sets_lanes_outright};
use crate::sites::Site;
use crate::undefined::{Bits, Origins, Registers};

const WORKGROUP_BARRIER: i32 = -1;

/// It passes from one wave to the next.
#[derive(Default)]
pub struct WaveWatch {
    pub id: WaveId,
    /// The numbers that stand for its workgroup's waves in global shadow memory.
    pub workgroup: Range<u64>,
    pub lanes: usize,
    /// The lanes that it started with.
    launched: u64,
    /// The lanes that were masked off at a barrier, and the last such barrier.
    absent: (u64, u64),
    pub registers: Registers,
    /// All of its scratch, and a lane's share.
    pub scratch_range: Range<u64>,
    pub scratch_bytes: u32,
    scratch: Bits,
    has_used_scratch: bool,
    pub strides: crate::memory::Strides,
    pub carried: crate::instrument::Carried,
    pub swept: crate::memory::Swept,
    pub spare: crate::memory::Spare,
    pub reads: Reads,
    /// The acquires of its last block, which had yet to read memory.
    pub acquiring: Vec<Reading>,
    /// Whether it has made a plain access to global memory since it last released.
    pub has_worked: bool,
    /// When it last fenced or released, and last wrote or met a barrier.
    pub last_fence: Time,
    pub last_write: Time,
    /// The instruction of its last store to global memory, until it writes the L2 cache back.
    pub last_store: Option<u64>,
    /// The instructions by which one lane has stored undefined bits since its last atomic store or fence.
    pub unannounced: arrayvec::ArrayVec<u64, 16>,
}

impl WaveWatch {
    pub fn reset(&mut self, dispatch: &CheckedDispatch, wave: &Wave) {
        let (scratch, (scalars, vectors)) = (wave.scratch, dispatch.running.planned().defined_registers());
        (self.id, self.workgroup, self.lanes) = (wave.id, dispatch.agent.waves_at(wave.id.workgroup), wave.lanes());
        (self.launched, self.absent) = (wave.exec(), (0, 0));
        self.registers.reset(self.lanes, scalars, vectors);
        self.scratch_range = scratch.base..scratch.base + u64::from(scratch.bytes_per_lane) * self.lanes as u64;
        (self.scratch_bytes, self.has_used_scratch, self.has_worked) = (scratch.bytes_per_lane, false, false);
        (self.reads, self.last_fence, self.last_write, self.last_store) = Default::default();
        self.spare = Default::default();
        self.unannounced.clear();
        self.acquiring.clear();
        self.carried.clear();
        self.swept.clear();
        if dispatch.arrays.is_some() {
            self.strides = Default::default();
        }
    }

    /// Its number within its workgroup.
    #[inline(always)]
    pub fn index(&self) -> usize {
        self.id.wave as usize
    }

    /// What stands for it in global shadow memory.
    #[inline(always)]
    pub fn number(&self) -> u64 {
        self.workgroup.start + u64::from(self.id.wave)
    }

    /// Those of its scratch, which is laid out as in memory.
    pub fn scratch_bits(&mut self) -> &mut Bits {
        if !std::mem::replace(&mut self.has_used_scratch, true) {
            self.scratch.reset(self.scratch_bytes as usize * self.lanes);
        }
        &mut self.scratch
    }

    /// This wave at an instruction.
    pub fn party(&self, pc: u64, role: impl Into<String>, lane: Option<u32>) -> Party {
        Party { pc, role: role.into(), wave: self.id, lane, ..Party::default() }
    }
}

/// What one thread keeps, to spare it locks and allocations.
#[derive(Default)]
pub struct ThreadWatch {
    pub running: Arc<Running>,
    pub bounds: Bounds,
    pub regions: Regions,
    sites: Vec<Site>,
    /// How many blocks have run in their shadowed stage.
    pub shadowed_blocks: u64,

    // For one dispatch.
    pub followed_waves: Range<u64>,
    pub followed_outsider: Option<Arc<Agent>>,
    pub searches: Searches,
    pub spent: crate::memory::Spent,
    /// The last sites that it has told the dispatch of.
    pub update_starter: u32,
    pub undefined_reader: u32,

    // For one block.
    /// Whether definedness is followed, and the survey has met no undefined bit so far.
    pub is_defined: bool,
    /// The position of the access from which the shadowed stage takes that over.
    pub first_undefined: u32,
    pub questions: Vec<Question>,
    pub studies: Vec<Studied>,
    pub origins: Origins,
    /// The lanes of registers that it leaves undefined.
    pub blanks: Vec<(wavetank_ir::Reg, u64)>,

    // For one access.
    pub suspects: Vec<Suspect>,
    pub met_in_lds: Vec<(usize, LdsMark)>,
}

impl ThreadWatch {
    pub fn end_dispatch(&mut self) {
        self.running.set(0);
        self.spent.clear();
        (self.regions, self.followed_waves, self.followed_outsider, self.searches) = Default::default();
        (self.update_starter, self.undefined_reader) = (0, 0);
    }
}

/// All that a probe can reach.
pub struct Watch<'a> {
    pub dispatch: &'a CheckedDispatch,
    pub thread: &'a mut ThreadWatch,
    pub order: &'a mut Workgroup,
    pub lds: &'a mut LdsShadow,
    pub lds_bits: &'a mut Bits,
    pub wave: &'a mut WaveWatch,
    pub memory: &'a Pinned<'a>,
}

impl Watch<'_> {
    pub fn site(&mut self, number: u32) -> Option<Site> {
        let (index, known) = (number.checked_sub(1)? as usize, &mut self.thread.sites);
        if index >= known.len() {
            known.extend_from_slice(&lock(&self.dispatch.checker.sites).all()[known.len()..]);
        }
        known.get(index).copied()
    }

    pub fn party(&self, access: &Access, lane: Option<usize>) -> Party {
        self.wave.party(access.site.pc, access.site.role(), lane.filter(|_| access.has_lanes).map(|lane| lane as u32))
    }

    /// Catches up with what the wave has done since its last probe.
    #[inline(always)]
    pub fn begin_block(&mut self) {
        self.thread.running.set(self.wave.number());
        self.thread.questions.clear();
        if !self.wave.acquiring.is_empty() {
            self.finish_acquires();
        }
        if self.order.is_waiting(self.wave.index())
            && let Some(meeting) = self.order.pass(self.wave.index())
        {
            self.meet(meeting, true);
        }
    }

    #[inline(always)]
    pub fn note_definedness(&mut self, access: &Access, is_defined: bool) {
        if !is_defined {
            (self.thread.is_defined, self.thread.first_undefined) = (false, access.position);
        }
    }

    /// Follows what the wave asks of the device.
    pub fn event(&mut self, event: Event, operand: u64, pc: u64, exec: u64) {
        if matches!(event, Event::Barrier | Event::BarrierSignal) && operand as i32 == WORKGROUP_BARRIER {
            self.check_absent(exec, pc, "barrier");
            let absent = self.wave.launched & !exec;
            if exec == 0 {
                // A barrier ignores EXEC, so compilers may restore that only after it.
                self.dispatch.habits.note(pc, Habit::IsUnguarded);
            } else if absent != 0 {
                self.wave.absent = (self.wave.absent.0 | absent, pc);
            }
        }
        if matches!(event, Event::Barrier | Event::BarrierSignal | Event::BarrierWait | Event::Gws(_)) {
            (self.wave.last_fence, self.wave.last_write, self.wave.has_worked) = (self.order.now, self.order.now, true);
        }
        if let Some(meeting) = self.order.event(self.wave.index(), event, operand) {
            self.meet(meeting, false);
        }
    }

    /// Lanes that miss a barrier have merely returned early, unless they go on to do something.
    #[inline(always)]
    pub fn check_absent(&mut self, active: u64, pc: u64, role: &str) {
        if active & self.wave.absent.0 != 0 {
            self.report_absent(active, pc, role);
        }
    }

    #[cold]
    fn report_absent(&mut self, active: u64, pc: u64, role: &str) {
        let (absent, barrier) = (self.wave.absent.0 & active, self.wave.absent.1);
        self.wave.absent.0 &= !active;
        if sets_lanes_outright(barrier, self.dispatch.caches.target, self.wave.lanes, self.memory) {
            return;
        }
        self.dispatch.report_unless(&[(barrier, Habit::IsUnguarded)], Kind::BarrierDivergence, [barrier, 0], || Bug {
            notes: vec![format!("the lanes {absent:#x} were masked off at the barrier, and had not returned")],
            ..Kind::BarrierDivergence.bug(
                "a barrier is reached by only some of a wave's live lanes",
                vec![
                    self.wave.party(barrier, "barrier", None),
                    self.wave.party(
                        pc,
                        format!("later {role} by a lane that missed it"),
                        Some(absent.trailing_zeros()),
                    ),
                ],
                "move the barrier out of the branch or loop whose condition differs between work-items",
            )
        });
    }
}
