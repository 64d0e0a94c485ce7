//! Running a kernel, whichever kind of packet asks for it.

use std::sync::atomic::Ordering;

use wavetank_device::Dispatch;
use wavetank_machine::lock;

use super::halt::Halt;
use super::state::Queue;

impl Queue {
    pub(super) fn dispatch(&self, mut dispatch: Dispatch) -> Result<(), Halt> {
        dispatch.cooperative = self.cooperative.load(Ordering::Relaxed);
        dispatch.cu_mask = lock(&self.cu_mask).clone();
        dispatch.queue = Some(self.read_pointer);
        let device = self.guest().0;
        let _pins = self.services.locks.for_work(|| device.name_in_runtime(&dispatch).is_some());
        device.run_until(&dispatch, &self.cancel).map(drop).map_err(Halt::Kernel)
    }
}
