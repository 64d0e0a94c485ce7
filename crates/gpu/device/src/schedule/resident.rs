//! A cluster that stays for a while, because its waves have parted or one of them has met a long loop.

use std::ops::Range;

use arrayvec::ArrayVec;
use wavetank_ir::{Event, Gws as GwsOperation, Location, scalar};
use wavetank_machine::{MOST_WAVES, Outcome, Seat};

use super::activity::{Activity, Watch};
use super::barrier::{Barriers, Member, WORKGROUP};
use super::executor::{Executor, Slot, Stopped};
use super::gws::{Gws, Ticket};
use super::meetings::Meetings;
use super::tools::abort_of;
use super::{Job, Shuffle};
use crate::plan::{Plan, WorkgroupStart};
use crate::{Abort, Standing, WaveId, WaveReport};

/// Reading the clock after every barrier would show in short kernels.
const RUNS_BETWEEN_POLLS: u32 = 8;

/// The LDS of a cluster's workgroups. It is reused without clearing, as on hardware.
#[derive(Default)]
pub(super) struct Lds(Vec<u8>);

impl Lds {
    const ALIGNMENT: usize = 64;

    pub fn fit(&mut self, plan: &Plan) {
        let size = plan.lds_bytes * plan.grid.cluster_size() as usize + Self::ALIGNMENT;
        if self.0.len() < size {
            self.0 = vec![0; size];
        }
    }

    #[inline]
    fn range(&self, plan: &Plan, workgroup: usize) -> Range<usize> {
        let start = self.0.as_ptr().addr().wrapping_neg() % Self::ALIGNMENT + workgroup * plan.lds_bytes;
        start..start + plan.lds_bytes
    }

    pub fn of(&mut self, plan: &Plan, workgroup: usize) -> &mut [u8] {
        let range = self.range(plan, workgroup);
        &mut self.0[range]
    }

    pub fn shown(&self, plan: &Plan, workgroup: usize) -> &[u8] {
        &self.0[self.range(plan, workgroup)]
    }
}

#[derive(Clone, Copy)]
pub(super) enum State {
    Ready,
    /// It has had its turn.
    Resting,
    AtBarrier(i32),
    AtGws(Ticket),
    Ended,
}

pub(super) struct Occupant {
    pub who: Member,
    /// Absent before the wave starts and after it ends.
    pub slot: Option<Slot>,
    pub state: State,
    /// Whether a tool keeps it from running.
    pub is_held: bool,
    /// The address of its last event.
    pub event_pc: u64,
    /// What is left of its slice. Events count as branches do, or a loop around a barrier might never end its turn.
    budget: u32,
    watch: Watch,
    /// Whether it has met the others at a barrier during this slice.
    has_met: bool,
    /// Whether it has done nothing since it signalled a barrier. Its wait for that mostly comes next.
    has_just_signalled: bool,
}

/// Why each of some waves stopped, and the budget that it has left. It is large, so it is filled in place.
pub(super) type Results = ArrayVec<(Outcome, u32), MOST_WAVES>;

/// How a turn ended.
pub(super) enum Turn {
    Finished,
    Unfinished(Activity),
}

#[derive(Default)]
pub(super) struct Resident {
    pub lds: Lds,
    /// Its place among the grid's clusters.
    pub position: [u32; 3],
    pub workgroups: Vec<WorkgroupStart>,
    pub waves: Vec<Occupant>,
    pub barriers: Barriers,
    pub live: usize,
    /// The wave that is to run next, whatever its clock says.
    pub first: Option<usize>,
    /// A bit for each workgroup whose turn is over.
    resting_workgroups: u32,
    /// The order of the waves in the last pass, under `--shuffle`.
    shuffle: Option<Shuffle>,
}

impl Resident {
    /// Becomes the cluster at `position`, with no wave started.
    pub fn reset(&mut self, plan: &Plan, position: [u32; 3], slice: u32) {
        self.workgroups.clear();
        self.workgroups.extend((0..plan.grid.cluster_size()).map(|index| plan.workgroup(position, index)));
        let sizes = self.workgroups.iter().map(|workgroup| plan.waves_of(workgroup).len() as u32);
        self.waves.clear();
        for (workgroup, size) in sizes.clone().enumerate() {
            self.waves.extend((0..size).map(|wave| Occupant {
                who: Member { workgroup, wave },
                slot: None,
                state: State::Ready,
                is_held: false,
                event_pc: 0,
                budget: slice,
                watch: Watch::new(slice),
                has_met: false,
                has_just_signalled: false,
            }));
        }
        self.barriers.reset(sizes, plan.named_barriers);
        self.live = self.waves.len();
        (self.position, self.first, self.shuffle) = (position, None, None);
    }

    /// Shows the tools a cluster that has just been reset, and shuffles it.
    pub fn prepare(&mut self, executor: &mut Executor) {
        let job = executor.job;
        for (index, workgroup) in self.workgroups.iter().enumerate() {
            for tool in executor.tools.each() {
                tool.start_workgroup(workgroup.position, self.lds.of(&job.plan, index));
            }
        }
        self.choose_order(job);
    }

    fn choose_order(&mut self, job: &Job) {
        let position = self.workgroups[0].position;
        self.shuffle = job.scheduler.shuffle.map(|seed| position.iter().fold(seed, |seed, &at| seed.with(at.into())));
    }

    /// The same for one that goes on from a standstill. The tools also hear of the barriers that its waves are at.
    pub fn prepare_again(&mut self, executor: &mut Executor) {
        for (index, workgroup) in self.workgroups.iter().enumerate() {
            let waves = self.waves.iter_mut().filter(|it| it.who.workgroup == index && it.slot.is_some());
            let mut waves = Vec::from_iter(waves);
            let live = waves.iter().fold(0, |live, it| live | 1 << it.who.wave);
            for tool in executor.tools.each().filter(|_| live != 0) {
                tool.resume_workgroup(workgroup.position, self.lds.of(&executor.job.plan, index), live);
            }
            for wave in waves.iter_mut().filter_map(|it| Some(&mut it.slot.as_mut()?.wave)) {
                // One that was just let go from a break must not stop at that again, or its step goes nowhere.
                let resuming = if executor.job.pauses { wave.location.state & Location::RESUMING } else { 0 };
                wave.location = wave.location.without_tools();
                wave.location.state |= resuming;
                executor.announce_again(wave);
            }
            for (number, Occupant { who, slot, state, is_held, event_pc, .. }) in waves.into_iter().enumerate() {
                *is_held = false;
                let awaited = if let State::AtBarrier(id) = *state { Some(id) } else { None };
                let mut events = self.barriers.history(*who, number == 0, awaited);
                if let State::AtGws(Ticket::Barrier { id, .. } | Ticket::Semaphore { id }) = *state {
                    events.push((Event::Gws(GwsOperation::Barrier), id.into()));
                }
                let wave = &mut slot.as_mut().expect("it is live").wave;
                for (event, operand) in events {
                    executor.announce_stop(wave, &Outcome::Event { event, operand, pc: *event_pc });
                }
            }
        }
        self.choose_order(executor.job);
    }

    /// Starts the waves that have yet to have a turn.
    pub fn start_all(&mut self, executor: &mut Executor) -> Result<(), Stopped> {
        (0..self.waves.len()).try_for_each(|index| {
            if let State::Ended = self.waves[index].state { Ok(()) } else { self.start(executor, index) }
        })
    }

    pub fn count_held(&self) -> usize {
        self.waves.iter().filter(|wave| wave.is_held).count()
    }

    /// Takes over from a straight run, whose waves have just had these outcomes, with so much budget left.
    pub fn adopt(
        &mut self,
        executor: &mut Executor,
        slots: impl Iterator<Item = Slot>,
        outcomes: impl IntoIterator<Item = (Outcome, u32)>,
        meetings: Meetings,
    ) -> Result<(), Stopped> {
        for (index, mut slot) in slots.enumerate() {
            slot.wave.id = self.id(index);
            let wave = &mut self.waves[index];
            (wave.slot, wave.has_met) = (Some(slot), meetings.has_met);
            if meetings.has_signalled {
                self.barriers.signal(wave.who, WORKGROUP, 0);
                wave.has_just_signalled = true;
            }
        }
        // All are settled, so that an abort leaves none half way through an instruction.
        let mut going_on = Ok(());
        for (index, result) in outcomes.into_iter().enumerate() {
            going_on = going_on.and(self.settle(executor, index, result).map(drop));
        }
        going_on
    }

    /// Runs waves until each has ended, is blocked, or has had its turn.
    pub fn take_turn(&mut self, executor: &mut Executor) -> Result<Turn, Stopped> {
        let (mut activity, mut runs) = (Activity::Idle, 0);
        self.resting_workgroups = 0;
        'passes: loop {
            let runs_before = runs;
            self.shuffle = self.shuffle.map(|shuffle| shuffle.with(1));
            let mut turn = 0;
            while turn < self.waves.len() {
                let together = self.waves_of_turn(executor.job, turn);
                turn += together.len();
                while let Some(is_long) = self.run(executor, together.clone(), &mut activity)? {
                    runs += 1;
                    let is_poll_due = runs % RUNS_BETWEEN_POLLS == 0 || is_long || executor.pool.is_some();
                    if is_poll_due { executor.poll() } else { executor.give_way() }?;
                    if executor.must_stand_still && self.live != 0 {
                        break 'passes;
                    }
                }
            }
            if self.live == 0 {
                return Ok(Turn::Finished);
            }
            if runs == runs_before {
                break;
            }
        }
        let is_blocked = |wave: &Occupant| matches!(wave.state, State::AtBarrier(_) | State::Ended) && !wave.is_held;
        if self.waves.iter().all(is_blocked) && !executor.must_stand_still {
            return Err(executor.stop(Abort::Deadlock));
        }
        for wave in self.waves.iter_mut().filter(|wave| matches!(wave.state, State::Resting)) {
            wave.state = State::Ready;
        }
        Ok(Turn::Unfinished(activity))
    }

    fn is_ready(&mut self, gws: &Gws, index: usize) -> bool {
        let wave = &mut self.waves[index];
        let may_run = match wave.state {
            _ if wave.is_held => false,
            State::Ready => true,
            State::AtBarrier(id) => self.barriers.pass(wave.who, id),
            State::AtGws(ticket) => gws.pass(ticket),
            State::Resting | State::Ended => false,
        };
        if may_run {
            wave.state = State::Ready;
        }
        may_run
    }

    /// The waves that run together from this turn on: a whole workgroup, or under `--shuffle` any single wave.
    fn waves_of_turn(&self, job: &Job, turn: usize) -> Range<usize> {
        match self.shuffle {
            Some(shuffle) => {
                let index = shuffle.pick(turn as u64, self.waves.len() as u64) as usize;
                index..index + 1
            }
            None => turn..turn + job.plan.waves_of(&self.workgroups[self.waves[turn].who.workgroup]).len(),
        }
    }

    /// Runs those of one workgroup's waves that are ready, if any, and tells whether one of them spent its budget.
    fn run(
        &mut self,
        executor: &mut Executor,
        waves: Range<usize>,
        most: &mut Activity,
    ) -> Result<Option<bool>, Stopped> {
        let (job, workgroup) = (executor.job, self.waves[waves.start].who.workgroup);
        if self.resting_workgroups >> workgroup & 1 != 0 {
            return Ok(None);
        }
        // The last to signal a split barrier gets to its wait first, so that all leave together.
        let is_arriving = self.waves[waves.clone()].iter().any(|wave| wave.has_just_signalled && !wave.is_held);
        for index in waves.clone().filter(|_| !is_arriving) {
            if self.is_ready(job.running.device.gws(), index) {
                self.start(executor, index)?;
            }
        }
        let first = waves.start - self.waves[waves.start].who.wave as usize;
        let (mut seats, mut numbers) = (ArrayVec::<Seat, MOST_WAVES>::new(), ArrayVec::<u32, MOST_WAVES>::new());
        for wave in &mut self.waves[waves.clone()] {
            if let (State::Ready, Some(slot), false) = (wave.state, &mut wave.slot, wave.is_held) {
                seats.push(Seat::new(&mut slot.wave, wave.budget));
                numbers.push(wave.who.wave);
                // They go in the order of their clocks, which is mostly the one that they come in.
                let mut place = seats.len() - 1;
                while place > 0 && seats[place - 1].wave.clock() > seats[place].wave.clock() {
                    seats.swap(place - 1, place);
                    numbers.swap(place - 1, place);
                    place -= 1;
                }
            }
        }
        if seats.is_empty() {
            return Ok(None);
        }
        if let Some(chosen) = self.first.take_if(|chosen| waves.contains(chosen))
            && let Some(place) = numbers.iter().position(|&number| first + number as usize == chosen)
        {
            seats[..=place].rotate_right(1);
            numbers[..=place].rotate_right(1);
        }
        let lds = self.lds.of(&job.plan, workgroup);
        if executor.tools.is_empty() {
            executor.run_together(&mut seats, lds);
        } else {
            executor.run_with_tools(&mut seats, lds);
        }
        let mut results = Results::new();
        for Seat { outcome, budget, .. } in seats.drain(..) {
            results.push((outcome, budget));
        }
        drop(seats);

        let (mut is_long, mut all_rest, mut going_on) = (false, false, Ok(()));
        for (index, result) in numbers.iter().map(|&number| first + number as usize).zip(results.drain(..)) {
            is_long |= matches!(result, (Outcome::BudgetSpent, 0));
            match self.settle(executor, index, result) {
                Ok(must_rest) => all_rest |= must_rest,
                Err(stopped) => going_on = Err(stopped),
            }
            if !matches!(self.waves[index].state, State::Ready) {
                *most = self.waves[index].watch.activity.max(*most);
            }
        }
        if all_rest && waves.len() > 1 {
            self.resting_workgroups |= 1 << workgroup;
            let held_back = self.waves[waves].iter().filter(|wave| matches!(wave.state, State::Ready));
            *most = held_back.fold(*most, |most, wave| most.max(wave.watch.activity));
        }
        going_on.map(|()| Some(is_long))
    }

    /// Starts a wave, unless it has begun already.
    fn start(&mut self, executor: &mut Executor, index: usize) -> Result<(), Stopped> {
        let (plan, occupant) = (&executor.job.plan, &mut self.waves[index]);
        if occupant.slot.is_none() {
            let slot = occupant.slot.insert(executor.take_slot()?);
            let workgroup = &self.workgroups[occupant.who.workgroup];
            let id = WaveId { workgroup: workgroup.position, wave: occupant.who.wave };
            let lent = executor.job.pauses.then(|| executor.tools.each().find_map(|tool| tool.lend_scratch(id)));
            let scratch = lent.flatten().unwrap_or(slot.scratch());
            plan.start(&mut slot.wave, workgroup, &plan.waves_of(workgroup)[occupant.who.wave as usize], scratch);
            slot.wave.id = id;
            // Running one wave after another, with no turns, is what makes a shuffle show races.
            if self.shuffle.is_some() {
                slot.wave.location = plan.entry;
            }
            executor.announce(&mut slot.wave);
            executor.stats.waves += 1;
        }
        Ok(())
    }

    /// Tells whether the wave's turn is over while the others must not get ahead of it. They may only if it spins by
    /// itself, since it may be waiting for them.
    fn settle(
        &mut self,
        executor: &mut Executor,
        index: usize,
        (outcome, budget): (Outcome, u32),
    ) -> Result<bool, Stopped> {
        let wave = &mut self.waves[index];
        wave.budget = budget;
        if !matches!((&outcome, budget), (Outcome::BudgetSpent, 1..)) {
            wave.has_just_signalled = matches!(outcome, Outcome::Event { event: Event::BarrierSignal, .. });
        }
        if let Some(slot) = &mut wave.slot
            && let Some(abort) = abort_of(&outcome, &slot.wave)
        {
            slot.wave.rewind(&outcome);
            return Err(executor.stop(abort));
        }
        match outcome {
            Outcome::Ended => self.end(executor, index),
            Outcome::BudgetSpent if budget != 0 => {}
            Outcome::BudgetSpent => {
                let has_met = wave.has_met;
                wave.end_slice(executor.job, false);
                return Ok(
                    matches!(wave.state, State::Resting) && (has_met || wave.watch.activity == Activity::Working)
                );
            }
            Outcome::Fault(_) => unreachable!("it aborts the dispatch"),
            Outcome::Event { event, operand, pc } => self.serve(executor, index, event, operand, pc),
        }
        Ok(false)
    }

    fn end(&mut self, executor: &mut Executor, index: usize) {
        let wave = &mut self.waves[index];
        (wave.state, wave.watch.activity) = (State::Ended, Activity::Working);
        executor.free_slots.extend(wave.slot.take());
        let who = wave.who;
        self.barriers.end(who);
        self.live -= 1;
        let is_live = |wave: &Occupant| wave.who.workgroup == who.workgroup && !matches!(wave.state, State::Ended);
        if !executor.tools.is_empty()
            && (self.live == 0 || self.workgroups.len() > 1 && !self.waves.iter().any(is_live))
        {
            for tool in executor.tools.each().rev() {
                tool.end_workgroup(self.workgroups[who.workgroup].position);
            }
        }
    }

    fn serve(&mut self, executor: &mut Executor, index: usize, event: Event, operand: u64, pc: u64) {
        let (wave, barriers) = (&mut self.waves[index], &mut self.barriers);
        let (who, id, data) = (wave.who, operand as i32, (operand >> 32) as u32);
        wave.event_pc = pc;
        wave.budget = wave.budget.saturating_sub(1).max(1);
        wave.has_met |= matches!(event, Event::Barrier | Event::BarrierWait);
        match event {
            Event::Barrier => {
                barriers.signal(who, WORKGROUP, 0);
                wave.state = State::AtBarrier(WORKGROUP);
            }
            Event::BarrierSignal => wave.reply(barriers.signal(who, id, data).into()),
            Event::BarrierWait => wave.state = State::AtBarrier(id),
            Event::BarrierInit => barriers.init(who, id, data),
            Event::BarrierJoin => barriers.join(who, id),
            Event::BarrierLeave => wave.reply(barriers.leave(who).into()),
            Event::BarrierState => wave.reply(barriers.state(who, id)),
            Event::Sleep => wave.end_slice(executor.job, true),
            Event::Interrupt => executor.interrupt(operand as u32, self.id(index), pc),
            Event::Gws(operation) => {
                let (gws, id) = (executor.job.running.device.gws(), id as u32);
                match operation {
                    GwsOperation::Init => gws.init(id, data),
                    GwsOperation::Barrier => wave.state = State::AtGws(gws.arrive(id, data)),
                    GwsOperation::Release => gws.release(id, 1),
                    GwsOperation::ReleaseMany => gws.release(id, data),
                    GwsOperation::ReleaseAll => gws.release_all(id),
                    GwsOperation::Acquire => wave.state = State::AtGws(gws.acquire(id)),
                }
            }
            Event::Turn => unreachable!("turns are taken among the waves that run together"),
            Event::Break => (wave.is_held, self.first) = (true, Some(index)),
            Event::Trap => {}
        }
    }

    pub fn id(&self, index: usize) -> WaveId {
        let who = self.waves[index].who;
        WaveId { workgroup: self.workgroups[who.workgroup].position, wave: who.wave }
    }

    /// Says where the waves of a stopped job stand.
    pub fn report(&self, reports: &mut Vec<WaveReport>) {
        for (index, wave) in self.waves.iter().enumerate() {
            let (Some(slot), standing) = (&wave.slot, wave.standing()) else { continue };
            let pc = if standing >= Standing::AtBarrier { wave.event_pc } else { slot.wave.location.pc };
            reports.push(WaveReport { id: self.id(index), pc, standing });
        }
    }
}

impl Occupant {
    pub fn standing(&self) -> Standing {
        match self.state {
            State::AtBarrier(_) => Standing::AtBarrier,
            State::AtGws(_) => Standing::AtGlobalSync,
            _ if self.watch.activity == Activity::Working => Standing::Running,
            _ => Standing::Spinning,
        }
    }

    fn end_slice(&mut self, job: &Job, slept: bool) {
        if self.slot.as_ref().is_some_and(|slot| self.watch.observe(&slot.wave, job.plan.vgprs, slept, job.is_serial)) {
            self.state = State::Resting;
        }
        (self.budget, self.has_met) = (self.watch.slice, false);
    }

    fn reply(&mut self, answer: u32) {
        if let Some(slot) = &mut self.slot {
            slot.wave.scalars[usize::from(scalar::REPLY)] = answer;
        }
    }
}
