//! The debugger as a tool: it has the waves that it follows step, and learns where they store.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use wavetank_device::tool::{
    AccessKind, Accessed, Accesses, Annotator, DispatchTool, Lifting, Needs, Paused, Probed, Resume, Tool, ToolContext,
    ToolRegisters,
};
use wavetank_device::{Running, WaveId};
use wavetank_findings::Journal;
use wavetank_ir::{Builder, Event, Exit, Location, Pace};
use wavetank_isa::Instruction;
use wavetank_machine::{Outcome, Pinned, Wave, each_lane};

use crate::control::Point;
use crate::session::Session;
use crate::watch::Store;

pub struct Debugger;

impl Tool for Debugger {
    fn needs(&self) -> Needs {
        let (scalars, vector_words) = (Accesses::SCALARS, Accesses::VECTOR_WORDS);
        Needs { waves: Some("--debug"), scalars, vector_words, pauses: true, ..Needs::default() }
    }

    fn annotator(&self, lifting: &Lifting) -> Option<Box<dyn Annotator + '_>> {
        let is_stepping = lifting.builder.location().pace() == Pace::Stepping;
        is_stepping.then(|| Box::new(StoreProbes(Accesses(lifting.registers))) as _)
    }

    fn begin(self: Arc<Self>, running: &Arc<Running>, _: ToolRegisters) -> Option<Arc<dyn DispatchTool>> {
        (!running.is_constructor()).then_some(self)
    }
}

impl DispatchTool for Debugger {
    /// Waves that pause all run on one thread.
    fn context(self: Arc<Self>) -> Option<Box<dyn ToolContext>> {
        Some(Box::new(Stepper::default()))
    }
}

#[derive(Default)]
struct Stepper {
    session: Session,
    /// The instruction that each wave has been let go to run.
    let_go_at: HashMap<WaveId, u64>,
    /// Since the last pause.
    stores: Vec<Store>,
}

impl ToolContext for Stepper {
    fn start_wave(&mut self, wave: &mut Wave, _: &Pinned) {
        if self.session.control.follows(wave.id.workgroup) {
            wave.location = wave.location.at_pace(Pace::Stepping);
        }
    }

    fn pause(&mut self, paused: &mut Paused) -> Resume {
        let journal = paused.running.device.toolbox().find::<Journal>();
        let findings = &journal.map(|journal| journal.take_recent_kinds()).unwrap_or_default();
        let (id, stores) = (paused.wave.id, &std::mem::take(&mut self.stores));
        let (pc, event) = match *paused.outcome {
            _ if paused.wave.location.pace() != Pace::Stepping => return Resume::Go,
            // A turn comes before the instruction.
            Outcome::Event { event: Event::Turn, .. } => return Resume::Go,
            Outcome::Event { event, .. } => (self.let_go_at.remove(&id), Some(event)),
            _ => (self.let_go_at.remove(&id), None),
        };
        if let Some(failure) = paused.failure {
            // The dispatch ends with this failure, whatever the answer.
            _ = self.session.reach(paused, Point::Failed { pc: pc.unwrap_or(paused.wave.location.pc), failure });
            return Resume::Go;
        }
        let after = pc.map(|pc| Point::After { pc, has_ended: *paused.outcome == Outcome::Ended, findings, stores });
        let before = (event == Some(Event::Break)).then_some(Point::Before);
        self.let_go_at.extend(before.map(|_| (id, paused.wave.location.pc)));
        let flow = after.into_iter().chain(before).try_for_each(|point| self.session.reach(paused, point));
        if flow.is_break() { Resume::Cancel } else { Resume::Go }
    }
}

struct StoreProbes(Accesses);

impl Annotator for StoreProbes {
    fn after(&mut self, b: &mut Builder, instruction: &Instruction, _: Location, nodes: Range<usize>) {
        self.0.after(b, instruction, nodes, note_stores);
    }

    fn end(&mut self, b: &mut Builder, exit: &Exit) {
        self.0.at_exit(b, exit, note_stores);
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
