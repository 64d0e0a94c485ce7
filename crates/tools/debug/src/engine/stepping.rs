//! The debugger as a tool: it sets the pace of each wave, and hears where they pause and what they store.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use wavetank_device::tool::{
    AccessKind, Accessed, Accesses, Annotator, DispatchTool, EveryAccess, Lifting, Needs, Paused, Probed, Resume, Tool,
    ToolContext, ToolRegisters,
};
use wavetank_device::{Abort, Ending, Running, Standstill, WaveId};
use wavetank_findings::Journal;
use wavetank_ir::{Event, Location, Pace};
use wavetank_machine::{Cause, Outcome, Pinned, Wave, each_lane, lock};

use super::control::{Goal, Pacing};
use super::session::{Session, Settings, State};
use super::stop::Hit;
use super::triggers::Met;
use super::watch::Store;
use crate::code::Code;
use crate::interrupt;
use crate::wave::View;

pub struct Debugger {
    session: Arc<Session>,
    is_live: bool,
    dispatches: AtomicU64,
}

impl Debugger {
    pub fn new(settings: Settings) -> Self {
        Self { is_live: settings.is_live, session: Session::new(settings).into(), dispatches: AtomicU64::new(0) }
    }
}

impl Tool for Debugger {
    fn needs(&self) -> Needs {
        let (scalars, vector_words) = (Accesses::SCALARS, Accesses::VECTOR_WORDS);
        // Checkpoints need the allocations.
        Needs { waves: Some("--debug"), scalars, vector_words, pauses: true, allocations: true, ..Needs::default() }
    }

    fn annotator(&self, lifting: &Lifting) -> Option<Box<dyn Annotator + '_>> {
        match lifting.builder.location().pace() {
            Pace::Full => None,
            Pace::Precise => Some(Box::new(Marks(lock(&self.session.marks).clone()))),
            Pace::Stepping => Some(Box::new(EveryAccess(Accesses(lifting.registers), note_stores))),
        }
    }

    fn begin(self: Arc<Self>, running: &Arc<Running>, _: ToolRegisters) -> Option<Arc<dyn DispatchTool>> {
        let is_wanted = if self.is_live { running.is_the_programs() } else { !running.is_constructor() };
        let code = (is_wanted && running.plan.is_some()).then(|| self.session.meet(running))??;
        Some(Arc::new(Followed {
            session: self.session.clone(),
            number: self.dispatches.fetch_add(1, Relaxed),
            is_alone: running.device.toolbox().count_wave_followers() == 1,
            running: running.clone(),
            code,
            pacing: Pacing::FREE.into(),
            version: AtomicU64::new(0),
        }))
    }
}

/// One dispatch.
struct Followed {
    session: Arc<Session>,
    number: u64,
    running: Arc<Running>,
    code: Arc<Code>,
    /// Other tools would lose what they know of the waves in a regrouping, so beside them it always pauses.
    is_alone: bool,
    /// As of this version of the session. Threads that hold a pin may not wait for the session's state.
    pacing: Mutex<Pacing>,
    version: AtomicU64,
}

impl Followed {
    /// Catches up with the session.
    fn review(&self, state: &mut State) -> Pacing {
        self.version.store(self.session.version.load(Relaxed), Relaxed);
        if interrupt::is_pending() && !matches!(state.control.goal, Goal::Detached | Goal::Quit) {
            state.control.goal = Goal::AnyWave("pause", "interrupted");
        }
        self.session.mark(state, &self.running);
        let pacing = state.control.pacing(self.number, &self.running, &self.code);
        let pacing = Pacing { pauses: pacing.pauses || !self.is_alone, ..pacing };
        *lock(&self.pacing) = pacing;
        pacing
    }

    fn is_behind(&self) -> bool {
        self.version.load(Relaxed) != self.session.version.load(Relaxed)
    }
}

impl DispatchTool for Followed {
    fn pauses(&self) -> bool {
        self.review(&mut self.session.turn()).pauses
    }

    fn context(self: Arc<Self>) -> Option<Box<dyn ToolContext>> {
        let Pacing { pauses, pace, .. } = *lock(&self.pacing);
        let (waves, stores, hits) = Default::default();
        (pauses || pace != Pace::Full)
            .then(|| Box::new(Stepper { of: self, pauses, waves, stores, hits, is_due: false }) as _)
    }

    fn next_followed(&self, cluster: u64) -> u64 {
        let Some(workgroup) = lock(&self.pacing).workgroup else { return cluster };
        self.running.planned().grid.cluster_of(workgroup).filter(|&own| own >= cluster).unwrap_or(u64::MAX)
    }

    fn keeps_waves(&self) -> bool {
        true
    }

    fn tick(&self, running: &Running, _: Duration, _: u64) {
        let before = *lock(&self.pacing);
        if !before.pauses && (self.is_behind() || interrupt::is_pending()) {
            let now = self.review(&mut self.session.turn());
            if now.pauses || now.pace != before.pace {
                running.regroup();
            }
        }
    }

    /// A dispatch that has failed stops once more, as it stood.
    fn end(&self, _: &Running, ending: &mut Ending) {
        let mut state = self.session.turn();
        if matches!(state.control.goal, Goal::Step { dispatch, .. } if dispatch == self.number) {
            state.control.goal = Goal::AnyWave("step", "stopped");
        }
        let is_shown = !matches!(
            (&state.control.goal, &ending.abort),
            (Goal::Detached | Goal::Quit, _) | (_, Some(Abort::Cancelled))
        );
        let Some(failure) = ending.failure.as_ref().filter(|_| is_shown) else { return };
        let Some(mut standstill) = ending.standstill.take() else { return };
        let is_exact = |wave| standstill.wave(wave).is_some_and(|it| it.wave.location.pace() != Pace::Full);
        let (wave, lane, remark) = match ending.abort {
            Some(Abort::Fault(wave, ref fault)) if is_exact(wave) => {
                let lane = if let Cause::Memory { lane, .. } = fault.cause { lane } else { None };
                (Some(wave), lane.map(|lane| lane as usize), "the wave cannot go on")
            }
            Some(Abort::Fault(..)) => (None, None, INEXACT),
            Some(Abort::Trap { wave, .. }) => (Some(wave), None, "the wave cannot go on"),
            _ => (standstill.first(), None, "the kernel cannot go on"),
        };
        wave.into_iter().for_each(|wave| standstill.put_first(wave));
        let hit = Hit { wave, lane, ..Hit::new(WaveId::default(), "exception", &format!("{failure}\n{remark}")) };
        ending.standstill = Some(self.session.stop(state, standstill, (self.number, &self.code), hit).1);
    }
}

const INEXACT: &str =
    "the wave ran at full speed, so its state is lost; run it again with `break fault`, and no other focus";

#[derive(Default)]
struct Progress {
    /// The instruction that it has been let go to run.
    let_go_at: Option<u64>,
    met: Met,
}

/// Waves that pause all run on one thread.
struct Stepper {
    of: Arc<Followed>,
    pauses: bool,
    waves: HashMap<WaveId, Progress>,
    /// Since the last pause.
    stores: Vec<Store>,
    /// Their waves are held. While one wave steps, the others' hits wait.
    hits: VecDeque<Hit>,
    /// Whether the first of them is to be shown now.
    is_due: bool,
}

impl Stepper {
    fn reason_to_stop(&mut self, state: &mut State, paused: &Paused) -> Option<Hit> {
        let (wave, control) = (&*paused.wave, &mut state.control);
        let view = View { running: paused.running, code: &self.of.code, wave, lds: paused.lds };
        let journal = paused.running.device.toolbox().find::<Journal>();
        let findings = &journal.map(|journal| journal.take_recent_kinds()).unwrap_or_default();
        let (stores, is_in_focus) = (&std::mem::take(&mut self.stores), control.is_in_focus(wave.id));
        let progress = self.waves.entry(wave.id).or_default();
        let event = if let Outcome::Event { event, .. } = *paused.outcome { Some(event) } else { None };
        // A turn comes before the instruction.
        let has_run = progress.let_go_at.take_if(|_| event != Some(Event::Turn)).filter(|_| is_in_focus);
        let after = has_run.and_then(|pc| control.triggers.after(view, pc, findings, stores));
        if wave.location.pace() == Pace::Stepping {
            control.triggers.remember_watched(view);
        }
        if event != Some(Event::Break) {
            return after;
        }
        progress.let_go_at = (wave.location.pace() == Pace::Stepping).then_some(view.pc());
        let arrival = match &mut control.goal {
            Goal::AnyWave(reason, text) => Some(Hit::new(wave.id, reason, text)),
            Goal::Step { dispatch, wave: id, stride } if (*dispatch, *id) == (self.of.number, wave.id) => {
                stride.advance(view)
            }
            _ => None,
        };
        let before = is_in_focus.then(|| control.triggers.before(view, &mut progress.met)).flatten();
        match (after, before) {
            (Some(mut after), Some(before)) => {
                after.breakpoints.extend(before.breakpoints);
                Some(Hit { text: format!("{}\n{}", after.text, before.text), ..after })
            }
            (after, before) => after.or(before).or(arrival),
        }
    }

    /// The hit to show at this standstill, if any.
    fn next_hit(&mut self, state: &State, standstill: &Standstill) -> Option<Hit> {
        let control = &state.control;
        let still_counts = |hit: &Hit| {
            hit.breakpoints.iter().any(|&it| control.triggers.has(it))
                && hit.wave.is_some_and(|it| control.is_in_focus(it))
        };
        if !std::mem::take(&mut self.is_due) {
            self.hits.retain(still_counts);
            if matches!(control.goal, Goal::Step { .. }) && !standstill.is_stuck {
                return None;
            }
        }
        let interruption = match control.goal {
            Goal::AnyWave(reason @ "pause", text) => standstill.first().map(|wave| Hit::new(wave, reason, text)),
            _ => None,
        };
        self.hits.pop_front().or(interruption)
    }
}

impl ToolContext for Stepper {
    fn start_wave(&mut self, wave: &mut Wave, _: &Pinned) {
        wave.location = wave.location.at_pace(wave.location.pace().max(lock(&self.of.pacing).pace_of(wave.id)));
    }

    /// Another dispatch may have marked a new breakpoint before this one has heard of it.
    fn wave_stopped(&mut self, _: &mut Wave, outcome: &Outcome, _: &Pinned) {
        if !self.pauses && matches!(outcome, Outcome::Event { event: Event::Break, .. }) {
            self.of.running.regroup();
        }
    }

    fn pause(&mut self, paused: &mut Paused) -> Resume {
        let (id, session) = (paused.wave.id, self.of.session.clone());
        if paused.wave.location.pace() == Pace::Full || paused.abort.is_some() {
            return Resume::Go;
        }
        let mut state = session.turn();
        let hit = self.reason_to_stop(&mut state, paused);
        let stepped = lock(&self.of.pacing).stepped;
        if *paused.outcome == Outcome::Ended && self.waves.remove(&id).is_some() && stepped == Some(id) {
            state.control.goal = Goal::AnyWave("step", "stopped");
            session.version.fetch_add(1, Relaxed);
        }
        let Some(hit) = hit else { return Resume::Go };
        let is_break = matches!(paused.outcome, Outcome::Event { event: Event::Break, .. });
        if is_break && stepped.is_some_and(|stepped| stepped != id) {
            self.hits.push_back(hit);
        } else {
            self.hits.push_front(hit);
            self.is_due = true;
        }
        if is_break { Resume::Hold } else { Resume::Go }
    }

    fn wants_standstill(&self) -> bool {
        self.is_due || self.of.is_behind() || interrupt::is_pending() && lock(&self.of.pacing).pace != Pace::Stepping
    }

    fn stand_still(&mut self, mut standstill: Standstill) -> Standstill {
        let of = self.of.clone();
        let mut state = of.session.turn();
        of.review(&mut state);
        while let Some(hit) = self.next_hit(&state, &standstill) {
            let (shown, is_first) = (hit.wave, hit.reason == "entry");
            (state, standstill) = of.session.stop(state, standstill, (of.number, &of.code), hit);
            standstill.is_stuck = false;
            let (wave, is_stepped) = match state.control.goal {
                Goal::Step { wave, .. } => (Some(wave), true),
                _ => (shown, false),
            };
            let Some(id) = wave else { continue };
            self.hits.retain(|hit| hit.wave != wave);
            standstill.put_first(id);
            // A step begins with the wave's next instruction. Breakpoints have yet to see a kernel's first.
            match standstill.wave_mut(id) {
                Some((wave, _)) if is_stepped => wave.location.state |= Location::RESUMING,
                Some((wave, _)) if is_first => wave.location.state &= !Location::RESUMING,
                _ => {}
            }
        }
        let pacing = of.review(&mut state);
        standstill.update(|wave, _, is_held| {
            wave.location = wave.location.at_pace(pacing.pace_of(wave.id));
            *is_held = self.hits.iter().any(|hit| hit.wave == Some(wave.id));
            let is_let_go = wave.location.state & Location::RESUMING != 0 && wave.location.pace() == Pace::Stepping;
            self.waves.entry(wave.id).or_default().let_go_at = is_let_go.then_some(wave.location.pc);
        });
        if matches!(state.control.goal, Goal::Quit) {
            standstill.abort = Some(Abort::Cancelled);
        } else if !pacing.pauses {
            standstill.running.regroup();
        }
        standstill
    }
}

struct Marks(Arc<BTreeSet<u64>>);

impl Annotator for Marks {
    fn breaks_at(&self, pc: u64) -> bool {
        self.0.contains(&pc)
    }
}

fn note_stores(probed: &mut Probed, access: &Accessed) {
    let Some(stepper) = probed.context.get::<Stepper>().filter(|_| access.kind != AccessKind::Load) else { return };
    let mut lanes = each_lane(access.lanes.unwrap_or(0));
    for (&start, &bytes) in access.addresses.iter().zip(access.fitting) {
        let range = start..start.saturating_add(bytes.into());
        stepper.stores.push(Store { space: access.space, range, lane: lanes.next() });
    }
}
