//! Running a wave's turn under a [`Stepper`].

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use wavetank_ir::Event;
use wavetank_machine::{Outcome, Wave};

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
    /// Whether each unfinished wave is followed.
    followed: Mutex<BTreeMap<WaveId, bool>>,
}

impl Stepping {
    pub fn new(stepper: Arc<dyn Stepper>, device: &Device, dispatch: &Dispatch, kernel: String) -> Self {
        Self { stepper, device: device.clone(), dispatch: dispatch.clone(), kernel, followed: Mutex::default() }
    }

    /// Stands in for [`Shift::run`].
    pub(super) fn run(
        &self,
        shift: &mut Shift,
        id: WaveId,
        wave: &mut Wave,
        lds: &mut [u8],
        budget: &mut u32,
    ) -> Result<Outcome, Stopped> {
        let follows = || self.stepper.follows(id.workgroup, id.wave);
        let is_followed = *lock(&self.followed).entry(id).or_insert_with(follows);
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
            pause(shift, wave, lds, Point::Before)?;
            let pc = wave.location.pc;
            let outcome = slowly(|| shift.run(wave, lds, &mut 1));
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
