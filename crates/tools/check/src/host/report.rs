//! Findings that name the host's code.

use std::sync::Arc;

use wavetank_device::Running;
use wavetank_device::tool::{Frame, Toolbox};
use wavetank_findings::{HostBug, Party};

use crate::{Checker, Kind};

/// The earlier of two accesses that conflict.
pub(super) enum Other {
    /// A call, by its stack and what it does.
    Call(Vec<Frame>, String),
    Kernel(Arc<Running>, Party),
}

impl Checker {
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
