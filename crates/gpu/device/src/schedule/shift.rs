//! One thread's time on one job: its hold on guest memory, and the checks that it makes between waves.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use wavetank_machine::{Outcome, Pinned, Runner, Seat, TimeLimit, Wave};

use super::{Crew, Job, Stop};
use crate::buffer::Buffer;
use crate::lock;

/// Waking a helper costs about this much, so shorter dispatches stay on their own thread.
const ALONE: Duration = Duration::from_micros(30);

/// The job has stopped, for a reason that it already knows.
pub(super) struct Stopped;

/// A wave's storage, which passes from one wave to the next without being cleared.
#[derive(Default)]
pub(super) struct Slot {
    pub wave: Box<Wave>,
    scratch: Option<Buffer>,
}

impl Slot {
    /// The address of its scratch.
    #[inline]
    pub fn scratch(&self) -> u64 {
        self.scratch.as_ref().map_or(0, Buffer::address)
    }
}

pub(super) struct Shift<'a> {
    pub job: &'a Arc<Job>,
    pub runner: &'a mut dyn Runner,
    pub free_slots: &'a mut Vec<Slot>,
    /// The helpers, until this thread has invited them.
    pub crew: Option<&'a Crew>,
    pin: Option<Pinned<'a>>,
    pub waves_started: u64,
}

impl<'a> Shift<'a> {
    pub fn new(
        job: &'a Arc<Job>,
        runner: &'a mut dyn Runner,
        free_slots: &'a mut Vec<Slot>,
        crew: Option<&'a Crew>,
    ) -> Self {
        Self { job, runner, free_slots, crew, pin: None, waves_started: 0 }
    }

    #[inline]
    pub fn run(&mut self, wave: &mut Wave, lds: &mut [u8], budget: &mut u32) -> Outcome {
        let job = self.job;
        self.runner.run(wave, lds, self.pin.get_or_insert_with(|| job.machine.memory.pin()), budget)
    }

    #[inline]
    pub fn run_together(&mut self, seats: &mut [Seat], lds: &mut [u8]) {
        let job = self.job;
        self.runner.run_together(seats, lds, self.pin.get_or_insert_with(|| job.machine.memory.pin()));
    }

    /// Lets go of guest memory, as anything must that blocks or changes mappings.
    pub fn unpin(&mut self) {
        self.pin = None;
    }

    /// Storage for a wave, with enough scratch.
    pub fn take_slot(&mut self) -> Result<Slot, Stopped> {
        let (mut slot, plan) = (self.free_slots.pop().unwrap_or_default(), &self.job.plan);
        let size = u64::from(plan.scratch_per_lane) * u64::from(plan.wave_size.lanes());
        if size == 0 {
            return Ok(slot);
        }
        if slot.scratch.as_ref().is_none_or(|scratch| scratch.size() < size) {
            self.unpin();
            let scratch = Buffer::for_scratch(&self.job.machine.memory, size);
            let scratch = scratch.map_err(|error| self.stop(Stop::NoScratch(error.to_string())))?;
            if let Some((checking, _)) = &self.job.tools.check {
                checking.heap.reused(&scratch.mapped());
            }
            slot.scratch = Some(scratch);
        }
        if let Some(scratch) = slot.scratch.as_ref().filter(|_| self.job.tools.poison) {
            let (mut bytes, job) = (vec![0; size as usize], self.job);
            job.tools.start_memory(&mut bytes);
            let memory = self.pin.get_or_insert_with(|| job.machine.memory.pin());
            memory.write(scratch.address(), &bytes).expect("scratch stays mapped");
        }
        Ok(slot)
    }

    /// Ends the job. Memory is let go at once, because slots that are dropped on the way out unmap their scratch.
    pub fn stop(&mut self, reason: Stop) -> Stopped {
        self.unpin();
        self.job.stop(reason);
        Stopped
    }

    pub fn interrupt(&mut self, data: u32) {
        self.unpin();
        let handler = lock(&self.job.machine.interrupt).clone();
        if let Some(handler) = handler {
            handler(data);
        }
    }

    /// The checks that are cheap enough for every workgroup.
    #[inline]
    pub fn give_way(&mut self) -> Result<(), Stopped> {
        let is_stopped = self.job.is_stopped();
        if is_stopped || self.pin.as_ref().is_some_and(Pinned::is_in_the_way) {
            self.unpin();
        }
        if is_stopped { Err(Stopped) } else { Ok(()) }
    }

    /// All checks, with those that read the clock.
    pub fn poll(&mut self) -> Result<(), Stopped> {
        if self.job.is_cancelled() {
            return Err(self.stop(Stop::Cancelled));
        }
        if self.job.time_limit.as_ref().is_some_and(TimeLimit::has_passed) {
            return Err(self.stop(Stop::Timeout));
        }
        if let Some(crew) = self.crew.take_if(|_| self.job.began.elapsed() >= ALONE)
            && self.job.has_unclaimed_work()
        {
            self.unpin();
            crew.invite(self.job, self.job.unclaimed());
        }
        if let Some(progress) = self.job.tools.progress.as_ref().filter(|it| it.is_due(self.job.began.elapsed())) {
            self.unpin();
            let (total, running) = (self.job.plan.grid.cluster_count, self.job.threads.load(Relaxed));
            progress.draw(self.job.began.elapsed(), total.saturating_sub(self.job.unclaimed() + running), total);
        }
        self.give_way()
    }
}
