//! Running a wave's turn under a [`Stepper`].

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use wavetank_ir::Event;
use wavetank_machine::{Outcome, Seat, Wave, take_turns};

use super::resident::DEBUG_TRAP;
use super::shift::{Shift, Stopped};
use super::{Job, Stop, WaveId};
use crate::diagnostic::Subject;
use crate::step::slowly;
use crate::{Device, Dispatch, Kind, Paused, Point, Stepper, lock};

/// One dispatch under a stepper.
pub(crate) struct Stepping {
    stepper: Arc<dyn Stepper>,
    device: Device,
    dispatch: Dispatch,
    kernel: String,
    /// For each unfinished wave.
    followed: Mutex<BTreeMap<WaveId, Followed>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Followed {
    No,
    Yes,
    /// The stepper has been told of its next instruction, before which it then took a turn.
    Announced,
}

impl Stepping {
    pub fn new(stepper: Arc<dyn Stepper>, device: &Device, dispatch: &Dispatch, kernel: String) -> Self {
        Self { stepper, device: device.clone(), dispatch: dispatch.clone(), kernel, followed: Mutex::default() }
    }

    /// Stands in for [`Shift::run_together`]. `numbers` are those of the waves within their workgroup.
    pub(super) fn run(
        &self,
        shift: &mut Shift,
        workgroup: [u32; 3],
        numbers: &[u32],
        seats: &mut [Seat],
        lds: &mut [u8],
    ) -> Result<(), Stopped> {
        take_turns(seats, |seat, wave, budget| {
            self.run_wave(shift, WaveId { workgroup, wave: numbers[seat] }, wave, lds, budget)
        })
    }

    fn run_wave(
        &self,
        shift: &mut Shift,
        id: WaveId,
        wave: &mut Wave,
        lds: &mut [u8],
        budget: &mut u32,
    ) -> Result<Outcome, Stopped> {
        let follows = || if self.stepper.follows(id.workgroup, id.wave) { Followed::Yes } else { Followed::No };
        let is_followed = *lock(&self.followed).entry(id).or_insert_with(follows) != Followed::No;
        let outcome = if is_followed {
            self.step_through(shift, id, wave, lds, budget)?
        } else {
            let outcome = shift.run(wave, lds, budget);
            self.findings(shift, &outcome);
            outcome
        };
        if outcome == Outcome::Ended {
            lock(&self.followed).remove(&id);
        }
        Ok(outcome)
    }

    fn step_through(
        &self,
        shift: &mut Shift,
        id: WaveId,
        wave: &mut Wave,
        lds: &mut [u8],
        budget: &mut u32,
    ) -> Result<Outcome, Stopped> {
        let tell = |wave: &Wave, lds: &[u8], point: Point| {
            let Self { device, dispatch, .. } = self;
            self.stepper.pause(&Paused { device, dispatch, workgroup: id.workgroup, index: id.wave, wave, lds }, point)
        };
        let pause = |shift: &mut Shift, wave: &Wave, lds: &[u8], point: Point| {
            shift.unpin();
            tell(wave, lds, point).continue_value().ok_or_else(|| shift.stop(Stop::Cancelled))
        };
        loop {
            if lock(&self.followed).insert(id, Followed::Yes) != Some(Followed::Announced) {
                pause(shift, wave, lds, Point::Before)?;
            }
            let pc = wave.location.pc;
            let outcome = slowly(|| shift.run(wave, lds, &mut 1));
            if let Outcome::Event { event: Event::Turn, .. } = outcome {
                lock(&self.followed).insert(id, Followed::Announced);
                return Ok(outcome);
            }
            if let Some(stop) = fatal(&outcome, id, wave) {
                shift.unpin();
                let message = self.subject(shift.job).explain(stop, &[], 0).message;
                // The dispatch ends with this failure, whatever the answer.
                _ = tell(wave, lds, Point::Failed { pc, message: &message });
                return Ok(outcome);
            }
            let (findings, stores) = (&self.findings(shift, &outcome), &wavetank_interp::take_stores());
            pause(shift, wave, lds, Point::After { pc, has_ended: outcome == Outcome::Ended, findings, stores })?;
            // The scheduler must see the same turns as it would without a stepper.
            *budget -= u32::from(outcome == Outcome::BudgetSpent && wave.location.pc <= pc);
            if outcome != Outcome::BudgetSpent || *budget == 0 {
                return Ok(outcome);
            }
        }
    }

    /// Reports what the checker has just found. At a fault that is left to the end of the dispatch, which knows more.
    fn findings(&self, shift: &mut Shift, outcome: &Outcome) -> Vec<Kind> {
        let job = shift.job;
        shift.unpin();
        match &job.tools.check {
            Some((checking, checked)) if !matches!(outcome, Outcome::Fault(_)) => {
                checking.report_so_far(checked, &self.subject(job))
            }
            _ => Vec::new(),
        }
    }

    fn subject<'a>(&'a self, job: &'a Job) -> Subject<'a> {
        let Self { device, kernel, .. } = self;
        let (target, memory, code) = (device.gpu().target, &**device.memory(), device.code_map());
        Subject { kernel, target, plan: &job.plan, memory, code, timeout: None }
    }
}

fn fatal(outcome: &Outcome, id: WaveId, wave: &Wave) -> Option<Stop> {
    match *outcome {
        Outcome::Fault(ref fault) => Some(Stop::Fault(id, fault.clone())),
        Outcome::Event { event: Event::Trap, operand, pc } if operand != DEBUG_TRAP => {
            Some(Stop::Trap { wave: id, pc, exec: wave.exec() })
        }
        _ => None,
    }
}
