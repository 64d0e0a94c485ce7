//! Follows the program's calls of HIP, and reports those that fail and the memory that none frees.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use wavetank_device::tool::{Allocation, Call, Frame, Status, Step, Toolbox, Work};
use wavetank_findings::HostBug;
use wavetank_machine::lock;

use super::holder;
use crate::{Checker, Kind};

/// The allocations that the program has to free, by address, each with the stack that made it.
pub(super) type Owned = BTreeMap<u64, (Allocation, Vec<Frame>)>;

impl Checker {
    pub(super) fn calling(&self, call: &Call, toolbox: &Toolbox) {
        self.host.has_calls.store(true, Relaxed);
        let Some(host) = toolbox.host().filter(|_| !call.steps.is_empty()) else { return };
        let may_be_named =
            |step: &Step| matches!(step, Step::Enqueue(_, Work::Transfer(_) | Work::Free(_) | Work::Graph(_)));
        let stack = if call.steps.iter().any(may_be_named) { host.stack() } else { Vec::new() };
        // Later work can race only with what the host doesn't wait for.
        if !stack.is_empty()
            && self.wants(Kind::GlobalRace)
            && !call.steps.iter().any(|it| matches!(it, Step::Await(_)))
        {
            lock(&self.host.names).locate(call.name, &stack, host);
        }
        self.host.pace.look(host);
        self.hear_signals();
        lock(&self.host.streams).calling(call, &stack);
    }

    pub(super) fn called(&self, call: &Call, status: Status, toolbox: &Toolbox) {
        let Some(host) = toolbox.host() else { return };
        let operation = self.in_order(toolbox, |streams| streams.called(call, status));
        if let Some(operation) = &operation {
            self.check_bounds_of(operation, toolbox);
            self.watch_transfers(operation, toolbox);
            if self.wants(Kind::HostAccess) || self.wants(Kind::UninitializedCopy) {
                self.wait_for_gpu(toolbox);
            }
        }
        let own = |allocation: Option<Allocation>| {
            if let Some(allocation) = allocation.filter(|_| self.wants(Kind::Leak)) {
                lock(&self.host.owned).insert(allocation.range.start, (allocation, host.stack()));
            }
        };
        for step in &call.steps {
            match *step {
                // The memory of a graph's nodes is the graph's.
                Step::Carve(Some(stream), _) | Step::Return(Some(stream), _)
                    if lock(&self.host.streams).is_capturing(stream) => {}
                Step::Carve(stream, ref block) => {
                    own(stream.map(|_| block.clone()));
                    self.carve(stream, block.clone(), toolbox);
                }
                Step::Return(stream, start) => self.take_back(start, stream.is_none(), toolbox),
                Step::Own(start) => own(holder(toolbox, start)),
                Step::Disown(start) => _ = lock(&self.host.owned).remove(&start),
                Step::Reset => lock(&self.host.owned).clear(),
                Step::Unload => {
                    lock(&self.host.names).forget_kernels();
                    self.forget_variables(toolbox);
                }
                _ => {}
            }
        }
        if let (Status::Error(error), true) = (status, self.wants(Kind::ApiError)) {
            self.report_on_host(Kind::ApiError, toolbox, (&host.stack(), call.name), None, 1, || HostBug {
                summary: format!("{} fails with {error}", call.name),
                help: "check each call's status, and hipGetLastError() after a launch".into(),
                ..HostBug::default()
            });
        }
        self.resume_watch(toolbox);
    }

    /// Lets the GPU catch up with the host, and tells whether it has.
    pub(super) fn wait_for_gpu(&self, toolbox: &Toolbox) -> bool {
        let streams = lock(&self.host.streams);
        let (returned, submits_later) = (streams.returned(), streams.submits_later);
        drop(streams);
        let is_idle = !submits_later && toolbox.host().is_some_and(|host| self.host.pace.wait(host, &self.stall));
        if is_idle {
            self.in_order(toolbox, |streams| ((), streams.due_when_idle(&returned)));
        }
        is_idle
    }

    pub(super) fn report_leaks(&self, toolbox: &Toolbox) {
        let mut by_stack = BTreeMap::<_, Vec<_>>::new();
        for (allocation, stack) in std::mem::take(&mut *lock(&self.host.owned)).into_values() {
            by_stack.entry(stack).or_default().push(allocation);
        }
        for (stack, leaks) in by_stack {
            let bytes: u64 = leaks.iter().map(|it| it.range.end - it.range.start).sum();
            let (label, count) = (&leaks[0].label, leaks.len());
            self.report_on_host(Kind::Leak, toolbox, (&stack, "allocated"), None, count as u64, || HostBug {
                summary: format!("{label} is never freed"),
                notes: Vec::from_iter(
                    (count > 1).then(|| format!("this call leaks {count} allocations, of {bytes} bytes in all")),
                ),
                help: "free it before the program ends".into(),
                ..HostBug::default()
            });
        }
    }
}
