//! The one [`Process`]: how it starts, what a fork leaves of it, and how it ends.
#![allow(unsafe_code, reason = "a forked child drops its pointer to the process without taking a lock")]

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::time::Duration;

use wavetank_device::tool::{Frame, Host, Watch};
use wavetank_device::{Spot, say};

use crate::errno::{Errno, Result};
use crate::host::reentry::in_driver;
use crate::host::{crash, os, stack};
use crate::host_threads::host_may_write;
use crate::memory::Guest;
use crate::process::Process;
use crate::session::{MakeDevices, Session};
use crate::{observer, runtime, verdict, watch};

/// Null until a device is opened, and again in a forked child, which has none of its parent's threads.
static PROCESS: AtomicPtr<Process> = AtomicPtr::new(null_mut());
/// In a child that was forked after its parent used the GPU, what is left of the parent's state.
static PARENT: AtomicPtr<Process> = AtomicPtr::new(null_mut());

pub(crate) extern "C" fn after_fork() {
    if process().is_some_and(Process::is_in_use) {
        PARENT.store(PROCESS.load(Ordering::Relaxed), Ordering::Relaxed);
    }
    PROCESS.store(null_mut(), Ordering::Relaxed);
    watch::end_after_fork();
}

/// Whether this process was forked after its parent had used the GPU.
pub(crate) fn is_forked() -> bool {
    parent().is_some()
}

pub(crate) fn process() -> Option<&'static Process> {
    // SAFETY: it is null, or a process that is never freed.
    unsafe { PROCESS.load(Ordering::Acquire).as_ref() }
}

fn parent() -> Option<&'static Process> {
    // SAFETY: as for `process`.
    unsafe { PARENT.load(Ordering::Relaxed).as_ref() }
}

/// For a call that needs the GPU: whether this process can have none, which is then explained and counts as a failure.
pub(crate) fn is_refused_after_fork() -> bool {
    if parent().is_some() {
        verdict::note_failure();
        say("error: this process was forked after its parent had used the GPU, so it has no GPU, as on hardware\n  \
             = help: fork before the first GPU call, or exec; in Python, use the `spawn` start method");
    }
    parent().is_some()
}

/// Sees to the ways in which a process that has used the GPU can end.
fn watch_ending() {
    /// Hardware would finish most kernels before the process was gone, and report their faults.
    extern "C" fn let_work_end() {
        const LONGEST_WAIT: Duration = Duration::from_secs(1);
        if let Some(process) = process() {
            in_driver(|| {
                process.queues.nudge();
                process.events.progress.wait_until(LONGEST_WAIT, || !process.queues.are_busy());
            });
        }
    }
    fn explain(address: u64) {
        if parent().is_some_and(|parent| parent.has_buffer_now(address)) {
            is_refused_after_fork();
        } else if os::is_gpu_thread() && process().is_some_and(|process| process.space.is_reachable_now(address)) {
            say(format_args!(
                "error: GPU memory fault: a kernel or a copy touched {address:#x}, in host memory that was freed, \
                 unmapped or made read-only while the GPU could use it\n  \
                 = help: keep it until the GPU's work has ended, and unregister it first"
            ));
        }
    }
    os::at_exit(let_work_end);
    crash::watch(explain);
}

pub(crate) fn start_process(session: &'static Session, make_devices: MakeDevices) -> Result<&'static Process> {
    if is_refused_after_fork() {
        return Err(Errno(libc::ENODEV));
    }
    if process().is_none() {
        let new =
            Box::into_raw(Box::new(Process::new(session, make_devices).inspect_err(|_| verdict::note_failure())?));
        // The loser of a race leaves a few idle pages behind.
        let _ = PROCESS.compare_exchange(null_mut(), new, Ordering::AcqRel, Ordering::Acquire);
    }
    let process = process().expect("it has just been set");
    process.toolbox().set_host(process);
    Ok(process)
}

/// Called when the client takes a GPU's address space. Until then it has only looked.
pub(crate) fn begin_use(process: &'static Process) {
    process.in_use.call_once(|| {
        // `run` has checked its own program, but not those that a launcher starts.
        process.kernel_files.warn_of_loaded(process.session, process.xnack());
        runtime::openmp::note_runtime();
        watch_ending();
        for device in process.devices.iter() {
            device.on_interrupt(move |event| in_driver(|| process.events.interrupt(&process.devices, event)));
        }
    });
}

impl Host for &'static Process {
    fn may_write(&self) -> bool {
        let start = std::ptr::from_ref(*self).addr() as u64;
        in_driver(|| host_may_write(&(start..start + size_of::<Process>() as u64), &self.space))
    }

    fn allows_faults(&self) -> bool {
        self.session.allows_faults
    }

    fn fill(&self, range: Range<u64>, word: u32) {
        _ = self
            .devices
            .iter()
            .find(|it| Guest(it).fill(range.start, word.to_le_bytes(), range.end - range.start).is_ok());
    }

    fn submitted(&self) -> Vec<(u64, u64)> {
        self.queues.submitted()
    }

    fn wait_for_queues(&self, longest: Duration) -> bool {
        self.queues.wait_until_idle(longest)
    }

    fn watch(&self, pages: Range<u64>, watch: Watch) {
        if watch == Watch::Nothing || observer::watches_host() {
            watch::set(pages, watch);
        }
    }

    fn resume_watch(&self) {
        watch::resume();
    }

    fn suspend_watch(&self, range: Range<u64>) {
        watch::suspend(range);
    }

    fn is_runtime(&self, stack: &[Frame]) -> bool {
        stack::is_runtime(stack)
    }

    fn stack(&self) -> Vec<Frame> {
        stack::capture()
    }

    fn spot(&self, stack: &[Frame], label: String) -> (Spot, String) {
        stack::spot(stack, label)
    }
}
