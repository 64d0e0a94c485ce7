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
        let _pins = self.services.locks.for_work(|| self.name_in_runtime(&dispatch).is_some());
        self.run(&dispatch).map(drop).map_err(Halt::Kernel)
    }
}
