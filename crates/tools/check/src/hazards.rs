//! Follows the hazard rules from block to block.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use wavetank_hazards::{self as hazards, Hazard, HazardKind, Pending};
use wavetank_ir::Location;
use wavetank_isa::Target;
use wavetank_machine::lock;

use crate::Kind;
use crate::watch::Watch;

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

/// One block's code, and what it makes of the states that it has been entered in.
#[derive(Debug)]
pub struct BlockHazards {
    target: Target,
    location: Location,
    code: Box<[u8]>,
    /// Hazards do not depend on data, so a block is examined once for each state.
    transitions: Mutex<FxHashMap<u32, Arc<Transition>>>,
    /// Some of the transitions that have no hazards, as the state before plus 1 and the state after, to spare the lock.
    harmless: [AtomicU64; 8],
}

impl BlockHazards {
    pub fn new(target: Target, location: Location, code: &[u8]) -> BlockHazards {
        BlockHazards {
            target,
            location,
            code: code.into(),
            transitions: Mutex::default(),
            harmless: Default::default(),
        }
    }

    /// Gives the state after the block, and whether that is known to be all there is to it.
    #[inline(always)]
    pub fn check(&self, watch: &Watch, pending: u32) -> (u32, bool) {
        let known = self.harmless[pending as usize % self.harmless.len()].load(Relaxed);
        if known >> 32 == u64::from(pending) + 1 { (known as u32, true) } else { (self.examine(watch, pending), false) }
    }

    #[inline(never)]
    fn examine(&self, watch: &Watch, pending: u32) -> u32 {
        let states = &watch.dispatch.checker.pending_states;
        let advance = || {
            let mut state = lock(states).states[pending as usize].clone();
            let hazards = hazards::advance(self.target, self.location, &self.code, &mut state);
            Arc::new(Transition { next: lock(states).number(state), hazards })
        };
        let transition = lock(&self.transitions).entry(pending).or_insert_with(advance).clone();
        if transition.hazards.is_empty() {
            let both = (u64::from(pending) + 1) << 32 | u64::from(transition.next);
            self.harmless[pending as usize % self.harmless.len()].store(both, Relaxed);
        }
        for hazard in &transition.hazards {
            let kind = match hazard.kind {
                HazardKind::Wait => Kind::MissingWait,
                HazardKind::Nop => Kind::MissingNop,
                HazardKind::Register => Kind::RegisterOverrun,
            };
            watch.dispatch.report(kind, [hazard.pc, hazard.earlier_pc], || {
                let parties = [(hazard.pc, &hazard.role), (hazard.earlier_pc, &hazard.earlier_role)]
                    .into_iter()
                    .filter(|party| !party.1.is_empty())
                    .map(|(pc, role)| watch.wave.party(pc, role, None))
                    .collect();
                kind.bug(&hazard.summary, parties, &hazard.help)
            });
        }
        transition.next
    }
}
