//! A queue's part in the order of dispatches. Without `--check` it does nothing.

use wavetank_device::{Checking, Dispatch, Failure, Order, Program, Stats};

use super::state::{Format, Queue};

/// HIP's and OpenCL's runtime gives its own kernels this prefix.
const RUNTIME_PREFIX: &str = "__amd_rocclr_";
/// Those of them that wait for, or write, a value that orders streams.
const STREAM_OPERATIONS: [&str; 2] = ["streamOps", "batchMemOp"];

impl Queue {
    fn checking(&self) -> Option<&Checking> {
        self.services.devices[0].checking().map(|checking| &**checking)
    }

    pub(super) fn begin_packet(&self, index: u64) {
        if self.checking().is_some() {
            self.order.begin_packet(self.services.order, index);
        }
    }

    /// A wait for the signal value at this address has ended.
    pub(super) fn acquire(&self, value: u64) {
        if let Some(checking) = self.checking() {
            self.order.follow(&self.services.order.announced_by(value).unwrap_or_else(|| checking.everything()));
        }
    }

    /// The packet is about to change the signal value at this address.
    pub(super) fn release(&self, value: u64) {
        if let Some(checking) = self.checking() {
            let host = self.services.order;
            // The runtime leaves out a copy's wait for any signal that it finds complete.
            let clock = if self.format == Format::Sdma { host.signalled() } else { self.order.clock() };
            host.complete(value & !7, &clock);
            checking.note_progress();
        }
    }

    /// The name, less its prefix, of one of the runtime's own kernels; `None` for any other.
    pub(super) fn name_in_runtime(&self, dispatch: &Dispatch) -> Option<String> {
        let Program::Descriptor(call) = &dispatch.program else { return None };
        match self.guest().0.kernel_symbol(call.descriptor) {
            Some(name) => name.strip_prefix(RUNTIME_PREFIX).map(String::from),
            // The HSA runtime's copy and fill kernels are bare code, in no code object.
            None => Some(String::new()),
        }
    }

    pub(super) fn run(&self, dispatch: &Dispatch) -> Result<Stats, Failure> {
        let (device, host) = (self.guest().0, self.services.order);
        let Some(checking) = self.checking().filter(|_| host.has_runtime()) else {
            return device.run_until(dispatch, &self.cancel);
        };
        let own = self.name_in_runtime(dispatch);
        let orders_by_memory = self.format == Format::Pm4
            || own.as_ref().is_some_and(|name| STREAM_OPERATIONS.iter().any(|operation| name.starts_with(operation)));
        if orders_by_memory {
            self.order.follow(&checking.everything());
            host.host_learns(&self.order.clock());
        }
        let mut order = Order { queue: self.read_pointer, clock: self.order.clock(), quiet: own.is_some() };
        let result = device.run_in_order(dispatch, &self.cancel, &mut order);
        self.order.follow(&order.clock);
        if orders_by_memory {
            self.order.follow(&checking.everything());
            host.host_learns(&order.clock);
        }
        result
    }
}
