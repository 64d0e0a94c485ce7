//! The probes that follow a wave from block to block.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use wavetank_device::tool::Probed;
use wavetank_hazards::{self as hazards, Hazard, HazardKind, Pending};
use wavetank_ir::Location;
use wavetank_isa::Target;
use wavetank_machine::lock;

use crate::Kind;
use crate::context::Context;
use crate::instrument::slot;
use crate::watch::{Watch, WaveWatch};

/// Numbers the states of outstanding loads and hazards, so that a wave carries only a number. 0 has none.
pub struct PendingStates {
    states: Vec<Pending>,
    numbers: FxHashMap<Pending, u32>,
}

impl Default for PendingStates {
    fn default() -> Self {
        PendingStates { states: vec![Pending::default()], numbers: [(Pending::default(), 0)].into_iter().collect() }
    }
}

impl PendingStates {
    pub fn number(&mut self, state: Pending) -> u32 {
        *self.numbers.entry(state).or_insert_with_key(|state| {
            self.states.push(state.clone());
            self.states.len() as u32 - 1
        })
    }
}

/// What a block makes of one pending state.
#[derive(Debug)]
struct Transition {
    next: u32,
    hazards: Vec<Hazard>,
}

/// Runs at a block's start.
#[derive(Debug)]
pub struct BlockStart {
    target: Target,
    location: Location,
    /// Absent if hazards are not wanted.
    code: Option<Box<[u8]>>,
    /// The block names no vector register from this one up.
    vectors: usize,
    /// Hazards do not depend on data, so a block is examined once for each state that it is entered in.
    transitions: Mutex<FxHashMap<u32, Arc<Transition>>>,
    /// Some of the transitions that have no hazards, as the state before plus 1 and the state after, to spare the lock.
    harmless: [AtomicU64; 8],
}

impl BlockStart {
    pub fn new(target: Target, location: Location, code: Option<&[u8]>, vectors: usize) -> BlockStart {
        BlockStart {
            target,
            location,
            code: code.map(Box::from),
            vectors,
            transitions: Mutex::default(),
            harmless: Default::default(),
        }
    }

    fn transition(&self, wave: &WaveWatch, code: &[u8]) -> Arc<Transition> {
        let examine = || {
            let states = &wave.dispatch.checker.pending_states;
            let mut state = lock(states).states[wave.pending as usize].clone();
            let hazards = hazards::advance(self.target, self.location, code, &mut state);
            Arc::new(Transition { next: lock(states).number(state), hazards })
        };
        lock(&self.transitions).entry(wave.pending).or_insert_with(examine).clone()
    }
}

/// Marks the vector registers below `end` that the wave has not met yet as undefined.
fn prepare_vectors(wave: &mut WaveWatch, shadows: &mut [u32], end: usize) {
    if wave.prepared_vectors < end {
        shadows[wave.prepared_vectors * wave.lanes..end * wave.lanes].fill(!0);
        wave.prepared_vectors = end;
    }
}

impl BlockStart {
    pub fn run(&self, probed: Probed) {
        Context::probe(probed, |Watch { wave, .. }, _, vectors| {
            prepare_vectors(wave, vectors, self.vectors);
            let Some(code) = &self.code else { return };
            let (way, key) = (&self.harmless[wave.pending as usize % self.harmless.len()], u64::from(wave.pending) + 1);
            let known = way.load(Relaxed);
            if known >> 32 == key {
                return wave.pending = known as u32;
            }
            let transition = self.transition(wave, code);
            if transition.hazards.is_empty() {
                way.store(key << 32 | u64::from(transition.next), Relaxed);
            }
            wave.pending = transition.next;
            for hazard in &transition.hazards {
                let kind = match hazard.kind {
                    HazardKind::Wait => Kind::MissingWait,
                    HazardKind::Nop => Kind::MissingNop,
                    HazardKind::Register => Kind::RegisterOverrun,
                };
                wave.dispatch.report(kind, [hazard.pc, hazard.earlier_pc], || {
                    let parties = [(hazard.pc, &hazard.role), (hazard.earlier_pc, &hazard.earlier_role)]
                        .into_iter()
                        .filter(|party| !party.1.is_empty())
                        .map(|(pc, role)| wave.party(pc, role, None))
                        .collect();
                    kind.bug(&hazard.summary, parties, &hazard.help)
                });
            }
        });
    }
}

/// Runs where a value steers the wave: a branch, or a change of EXEC. [`slot::UNDEFINED`] has its undefined bits.
#[derive(Debug)]
pub struct Steering {
    pub pc: u64,
    pub is_exec: bool,
}

impl Steering {
    pub fn run(&self, probed: Probed) {
        let undefined = slot::pair(probed.scalars, slot::UNDEFINED);
        if undefined != 0 {
            Context::probe(probed, |Watch { wave, .. }, _, _| {
                wave.dispatch.report(Kind::Uninitialized, [self.pc, 0], || {
                    let party = wave.party(self.pc, "branch", self.is_exec.then(|| undefined.trailing_zeros()));
                    let help = "write the memory, LDS or register that the condition comes from before reading it";
                    Kind::Uninitialized.bug("a branch depends on a value that was never written", vec![party], help)
                });
            });
        }
    }
}

/// Runs after a write that the checker does not follow, and takes what it wrote to be defined.
#[derive(Debug)]
pub enum Unfollowed {
    /// To the register that [`slot::STEP`] names.
    Scalar,
    Vector,
    /// To anywhere in LDS.
    Lds,
}

impl Unfollowed {
    pub fn run(&self, probed: Probed) {
        let number = probed.scalars[slot::scalar(slot::STEP)] as usize;
        Context::probe(probed, |Watch { wave, group, .. }, scalars, vectors| match self {
            Unfollowed::Scalar if number < wavetank_ir::SCALAR_REGISTERS => scalars[number] = 0,
            Unfollowed::Vector if number < wavetank_ir::VECTOR_WORDS / wave.lanes => {
                prepare_vectors(wave, vectors, number + 1);
                vectors[number * wave.lanes..][..wave.lanes].fill(0);
            }
            Unfollowed::Lds => group.lds.define_all(),
            _ => {}
        });
    }
}
