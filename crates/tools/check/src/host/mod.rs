//! What happens outside the kernels: allocations, and the order of dispatches, copies and the host's own work.

mod allocations;
mod clock;
mod order;

use std::sync::{Arc, Mutex};

use wavetank_device::tool::{Notice, QueueEvent, Toolbox};
use wavetank_device::{Program, Running};
use wavetank_machine::lock;

use self::allocations::is_device_only;
pub use self::allocations::{Validity, holder, is_device_only_at, validity};
pub use self::clock::{Clock, Stamp};
use self::order::Order;
use crate::Checker;

/// The runtime's kernels that wait for, or write, a value that orders streams.
const STREAM_OPERATIONS: [&str; 2] = ["streamOps", "batchMemOp"];

#[derive(Default)]
pub struct Host {
    order: Mutex<Order>,
}

/// A dispatch's place among all other work.
pub struct Turn {
    pub stamp: Stamp,
    /// The work that it follows.
    pub after: Clock,
    /// Set if the kernel is the runtime's own.
    pub runtime_work: Option<RuntimeWork>,
    queue: u64,
    orders_by_memory: bool,
}

/// What a kernel of the runtime's own does for the program.
pub struct RuntimeWork {
    /// The call that asked for a copy or fill, such as "hipMemcpyAsync".
    #[allow(dead_code, reason = "the kernel side has yet to read it")]
    pub label: Option<Arc<str>>,
}

impl Host {
    pub fn begin_dispatch(&self, running: &Running) -> Turn {
        let (dispatch, toolbox) = (&running.dispatch, running.device.toolbox());
        let queue = dispatch.queue.filter(|_| lock(&self.order).has_runtime);
        let own = queue.and_then(|_| running.device.name_in_runtime(dispatch));
        let is_stream_operation = |name: &String| STREAM_OPERATIONS.iter().any(|it| name.starts_with(it));
        let is_pm4 = matches!(dispatch.program, Program::Registers(_));
        let orders_by_memory = queue.is_none() || is_pm4 || own.as_ref().is_some_and(is_stream_operation);

        let (queue, mut order) = (queue.unwrap_or(0), lock(&self.order));
        if orders_by_memory {
            order.follow_all(queue);
            order.meet_all(queue, toolbox);
        }
        let (stamp, after) = order.begin(queue);
        Turn { stamp, after, runtime_work: own.map(|_| RuntimeWork { label: None }), queue, orders_by_memory }
    }

    pub fn end_dispatch(&self, turn: &Turn, toolbox: &Toolbox) {
        if turn.orders_by_memory {
            lock(&self.order).meet_all(turn.queue, toolbox);
        }
    }
}

impl Checker {
    pub(crate) fn hear_of_host(&self, notice: &Notice, toolbox: &Toolbox) {
        match *notice {
            Notice::Allocated(new) => self.shadow.reset(new.range.clone(), is_device_only(new)),
            Notice::Forgotten(range) => self.shadow.forget(range.clone()),
            // A copy carries definedness, unless the host can write to its destination.
            Notice::Copied { from, to, bytes } if is_device_only_at(toolbox, to) => self.shadow.copy(from, to, bytes),
            Notice::Copied { to, bytes, .. } => self.shadow.reset(to..to + bytes, false),
            Notice::Written(ref range) => self.shadow.reset(range.clone(), false),
            Notice::Queue(queue, event) => {
                lock(&self.host.order).queue_event(queue, event, toolbox);
                if let QueueEvent::Releasing(_) | QueueEvent::CopyReleasing(_) = event {
                    self.stall.note_progress();
                }
            }
            Notice::Host(event) => lock(&self.host.order).host_event(event, toolbox),
            Notice::Freed(_) | Notice::Transferred { .. } => {}
        }
    }
}
