//! Findings that name the host's code.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetank_device::Running;
use wavetank_device::tool::{Frame, Host, Toolbox};
use wavetank_findings::{HostBug, Party};
use wavetank_machine::lock;

use super::Stamp;
use super::transfers::verb;
use crate::agents::Agent;
use crate::{Checker, Kind};

/// The earlier of two accesses that conflict.
pub(super) enum Other {
    /// A call, by its stack and what it does.
    Call(Vec<Frame>, String),
    Kernel(Arc<Running>, Party),
}

/// An earlier access that the present one doesn't follow.
pub(super) struct Conflict {
    pub address: u64,
    /// Such as "kernel that writes".
    pub what: String,
    pub stamp: Stamp,
    pub other: Option<Other>,
}

/// What it takes to name work that has ended.
#[derive(Default)]
pub(super) struct Names {
    /// Any dispatch of each kernel, by its address, and that for each dispatch.
    kernels: FxHashMap<u64, Arc<Running>>,
    dispatches: FxHashMap<Stamp, Arc<Running>>,
    /// The label of the call that each stack makes, and the reverse.
    labels: FxHashMap<Vec<Frame>, Arc<str>>,
    stacks: FxHashMap<Arc<str>, Vec<Frame>>,
}

impl Names {
    pub fn add_dispatch(&mut self, stamp: Stamp, running: &Arc<Running>) {
        let like = self.kernels.entry(running.dispatch.program.code_address()).or_insert_with(|| running.clone());
        self.dispatches.insert(stamp, like.clone());
    }

    /// Some dispatch of the same kernel, on the same GPU.
    pub fn running(&self, stamp: Stamp) -> Option<Arc<Running>> {
        self.dispatches.get(&stamp).cloned()
    }

    pub fn kernel(&self, stamp: Stamp, party: Party) -> Option<Other> {
        Some(Other::Kernel(self.running(stamp)?, party))
    }

    pub fn forget_kernels(&mut self) {
        self.kernels.clear();
    }

    /// Finds out where a call is made, for [`Self::label`].
    pub fn locate(&mut self, name: &str, stack: &[Frame], host: &dyn Host) {
        if !self.labels.contains_key(stack) {
            let (spot, _) = host.spot(stack, String::new());
            let place = spot.lines.last().map_or(spot.instruction, |(line, _)| format!("{}:{}", line.file, line.line));
            let label: Arc<str> = format!("{name} at {place}").into();
            self.stacks.insert(label.clone(), stack.to_vec());
            self.labels.insert(stack.to_vec(), label);
        }
    }

    pub fn label(&self, name: &str, stack: &[Frame]) -> Arc<str> {
        self.labels.get(stack).cloned().unwrap_or_else(|| name.into())
    }
}

impl Checker {
    /// Records an access, and gives the first that it races with.
    pub(super) fn access(&self, agent: &Arc<Agent>, range: Range<u64>, is_write: bool) -> Option<Conflict> {
        let earlier = self.touch(agent, range, is_write)?;
        let (names, stamp, verb) = (lock(&self.host.names), earlier.agent.stamp, verb(earlier.is_write));
        let name = earlier.agent.label.as_ref().and_then(|label| label.split(' ').next()).unwrap_or("kernel");
        let other = match &earlier.agent.label {
            Some(label) => names.stacks.get(label).map(|stack| Other::Call(stack.clone(), format!("{name} {verb}"))),
            None => earlier.party.and_then(|party| names.kernel(stamp, party)),
        };
        Some(Conflict { address: earlier.address, what: format!("{name} that {verb}"), stamp, other })
    }

    /// Counts a bug at a stack, where the program has this role. `describe` needn't name any code.
    pub(super) fn report_on_host(
        &self,
        kind: Kind,
        toolbox: &Toolbox,
        (stack, role): (&[Frame], &str),
        other: Option<&Other>,
        count: u64,
        describe: impl FnOnce() -> HostBug + Send,
    ) {
        let Some(host) = toolbox.host().filter(|_| self.wants(kind)) else { return };
        let mut addresses = stack.to_vec();
        match other {
            Some(Other::Call(stack, _)) => addresses.extend(stack),
            Some(Other::Kernel(_, party)) => addresses.push(party.pc),
            None => {}
        }
        let describe = || {
            let (spot, mut subject) = host.spot(stack, role.into());
            let mut spots = vec![(spot, None)];
            match other {
                Some(Other::Call(stack, role)) => spots.push((host.spot(stack, role.clone()).0, None)),
                Some(Other::Kernel(running, party)) => {
                    let label = format!("{}, by {} of {}", party.role, party.wave, running.kernel_in_words());
                    spots.push((running.spot(party.pc, party.line_reach, label), Some(party.clone())));
                    subject = running.kernel().into();
                }
                None => {}
            }
            HostBug { subject, spots, ..describe() }
        };
        // This may be a signal handler, on a stack too small for reading debug information.
        std::thread::scope(|scope| {
            _ = scope.spawn(|| self.journal.add_of_host(kind.name(), addresses, count, describe))
        });
    }
}
