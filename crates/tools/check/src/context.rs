//! The checker on one thread: the workgroups and waves that it is watching there.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetank_device::tool::{Paused, Probed, Resume, ToolContext};
use wavetank_ir::scalar;
use wavetank_machine::{Outcome, Pinned, Wave, lock};

use crate::Kind;
use crate::dispatch::CheckedDispatch;
use crate::instrument::{self, slot};
use crate::memory::Lookups;
use crate::stall::Watcher;
use crate::watch::{GroupWatch, Watch, WaveWatch};

/// What is worth keeping for the next dispatch.
#[derive(Default)]
pub struct Caches {
    /// Each workgroup has a place here, which its waves hold in [`slot::GROUP`].
    groups: Vec<(GroupWatch, Vec<Option<WaveWatch>>)>,
    lookups: Lookups,
}

pub struct Context {
    dispatch: Arc<CheckedDispatch>,
    caches: Caches,
    places: FxHashMap<[u32; 3], usize>,
    free_places: Vec<usize>,
    watcher: Option<Watcher>,
}

impl Context {
    pub fn new(dispatch: Arc<CheckedDispatch>) -> Self {
        let checker = &dispatch.checker;
        let caches = lock(&checker.idle_caches).pop().unwrap_or_default();
        let watcher = checker.wants(Kind::Deadlock).then(|| checker.stall.watch());
        let free_places = (0..caches.groups.len()).rev().collect();
        Self { dispatch, caches, places: FxHashMap::default(), free_places, watcher }
    }

    /// Runs a probe's work with all that it can reach, and with the tool's scalars and vector words.
    #[inline(always)]
    pub fn probe(probed: Probed, work: impl FnOnce(&mut Watch, &mut [u32], &mut [u32])) {
        let Probed { wave, scalars, vectors, memory, mut context, .. } = probed;
        let Caches { groups, lookups } = &mut context.get::<Self>().expect("every dispatch is checked").caches;
        let (group, waves) = &mut groups[scalars[slot::scalar(slot::GROUP)] as usize];
        let wave = waves[wave.wave as usize].as_mut().expect("it has started");
        work(&mut Watch { wave, group, lookups, memory }, scalars, vectors);
    }
}

impl ToolContext for Context {
    fn start_workgroup(&mut self, position: [u32; 3], _: &mut [u8]) {
        let (groups, plan) = (&mut self.caches.groups, self.dispatch.running.planned());
        let place = self.free_places.pop().unwrap_or(groups.len());
        groups.resize_with(groups.len().max(place + 1), Default::default);
        groups[place].0.reset(plan.lds_asked as usize);
        groups[place].1.resize_with(plan.waves_per_workgroup() as usize, || None);
        self.places.insert(position, place);
    }

    fn start_wave(&mut self, wave: &mut Wave, _: &Pinned) {
        let (place, (scalars, vectors)) =
            (self.places[&wave.id.workgroup], self.dispatch.running.planned().defined_registers());
        instrument::define_inputs(self.dispatch.registers, wave, scalars as usize, vectors as usize);
        self.dispatch.registers.of(wave).0[slot::scalar(slot::GROUP)] = place as u32;
        let watch = WaveWatch::new(self.dispatch.clone(), wave, vectors as usize);
        self.caches.groups[place].1[wave.id.wave as usize] = Some(watch);
    }

    fn wave_stopped(&mut self, wave: &mut Wave, outcome: &Outcome) {
        let &Outcome::Event { event, operand, pc } = outcome else { return };
        let (index, exec, (scalars, _)) = (wave.id.wave as usize, wave.exec(), self.dispatch.registers.of(wave));
        let (group, waves) = &mut self.caches.groups[scalars[slot::scalar(slot::GROUP)] as usize];
        waves[index].as_mut().expect("it has started").event(group, event, operand, pc, exec);
        scalars[usize::from(scalar::REPLY)] = 0;
    }

    fn end_workgroup(&mut self, position: [u32; 3]) {
        self.free_places.extend(self.places.remove(&position));
    }

    fn pause(&mut self, paused: &mut Paused) -> Resume {
        // At a fault that is left to the end of the dispatch, which knows more.
        if !matches!(paused.outcome, Outcome::Fault(_)) {
            self.dispatch.flush();
        }
        Resume::Go
    }

    fn is_stalled(&mut self, all_are_idle: bool) -> bool {
        let host_may_write = || self.dispatch.toolbox().host().is_some_and(|host| host.may_write());
        self.watcher.as_mut().is_some_and(|watcher| watcher.is_hopeless(all_are_idle, host_may_write))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        for (_, waves) in &mut self.caches.groups {
            waves.clear();
        }
        lock(&self.dispatch.checker.idle_caches).push(std::mem::take(&mut self.caches));
    }
}
