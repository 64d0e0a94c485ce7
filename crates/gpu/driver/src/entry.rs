//! The functions that the preload library calls.
#![allow(unsafe_code, reason = "the C boundary")]

use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char, c_int, c_ulong, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::time::Duration;

use wavetank_preload::{Arguments, Call, Driver, Function};

use crate::host::client::Request;
use crate::host::{crash, os};
use crate::process::{DeviceFile, Process};
use crate::{Errno, Result, Session, drm, kfd, runtime, say, say_once, verdict};

static DRIVER: Driver =
    Driver { open, device_of, ioctl, map, unmapping, yielding, call, allocated, using_kernel, exiting };
static SESSION: OnceLock<Session> = OnceLock::new();
/// Null until a device is opened, and again in a forked child, which has none of its parent's threads.
static PROCESS: AtomicPtr<Process> = AtomicPtr::new(null_mut());
/// In a child that was forked after its parent used the GPU, what is left of the parent's state.
static PARENT: AtomicPtr<Process> = AtomicPtr::new(null_mut());

/// `hipErrorNotInitialized` and `hipErrorNoBinaryForGpu`
const HIP_NOT_INITIALISED: c_int = 3;
const HIP_NO_CODE: c_int = 209;

thread_local! {
    static IN_DRIVER: Cell<bool> = const { Cell::new(false) };
}

/// Starts the driver in this process. The executable exports it as `wavetank_preload::DRIVER_SYMBOL`.
///
/// # Safety
/// `folder` is a C string.
pub unsafe extern "C" fn attach(folder: *const c_char) -> &'static Driver {
    SESSION.get_or_init(|| {
        // SAFETY: the caller's promise.
        let folder = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(folder) }.to_bytes()));
        // SAFETY: the handler only stores to atomics, and this library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
        verdict::FOLDER.get_or_init(|| folder.into());
        Session::read(folder).unwrap_or_else(|error| {
            say(format_args!("wavetank: this process can't read the session in {}: {error}", folder.display()));
            std::process::abort()
        })
    });
    &DRIVER
}

extern "C" fn after_fork() {
    if process().is_some_and(Process::is_in_use) {
        PARENT.store(PROCESS.load(Ordering::Relaxed), Ordering::Relaxed);
    }
    PROCESS.store(null_mut(), Ordering::Relaxed);
}

fn process() -> Option<&'static Process> {
    // SAFETY: it is null, or a process that is never freed.
    unsafe { PROCESS.load(Ordering::Acquire).as_ref() }
}

fn parent() -> Option<&'static Process> {
    // SAFETY: as for `process`.
    unsafe { PARENT.load(Ordering::Relaxed).as_ref() }
}

fn session() -> &'static Session {
    SESSION.get().expect("`attach` came first")
}

/// For a call that needs the GPU: whether this process can have none, which is then explained and counts as a failure.
fn is_refused_after_fork() -> bool {
    if parent().is_some() {
        verdict::note_failure();
        say("error: this process was forked after its parent had used the GPU, so it has no GPU, as on hardware\n  \
             = help: fork before the first GPU call, or exec; in Python, use the `spawn` start method");
    }
    parent().is_some()
}

/// Sees to the ways in which a process that has used the GPU can end.
pub(crate) fn watch_ending() {
    /// Hardware would finish most kernels before the process was gone, and report their faults.
    extern "C" fn let_work_end() {
        const LONGEST_WAIT: Duration = Duration::from_secs(1);
        if let Some(process) = process() {
            in_driver(|| {
                process.queues.nudge();
                process.progress.wait_until(LONGEST_WAIT, || !process.queues.are_busy());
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

fn start_process() -> Result<&'static Process> {
    if is_refused_after_fork() {
        return Err(Errno(libc::ENODEV));
    }
    if process().is_none() {
        let new = Box::into_raw(Box::new(Process::new(session()).inspect_err(|_| verdict::note_failure())?));
        // The loser of a race leaves a few idle pages behind.
        let _ = PROCESS.compare_exchange(null_mut(), new, Ordering::AcqRel, Ordering::Acquire);
    }
    Ok(process().expect("it has just been set"))
}

/// Runs driver code that may take locks. The program's allocator can call `munmap` or `sched_yield` underneath it,
/// and those hooks must then do nothing.
pub(crate) fn in_driver<T>(work: impl FnOnce() -> T) -> T {
    let before = IN_DRIVER.replace(true);
    let result = work();
    IN_DRIVER.set(before);
    result
}

extern "C" fn open(device: u64, flags: c_int) -> c_int {
    in_driver(|| start_process()?.open(device, flags)).unwrap_or_else(|Errno(errno)| -errno)
}

extern "C" fn device_of(file_system: u64, inode: u64) -> u64 {
    process().and_then(|process| process.device_file((file_system, inode))).map_or(0, DeviceFile::number)
}

fn device_behind(fd: c_int) -> Option<(&'static Process, DeviceFile)> {
    let process = process()?;
    Some((process, process.device_file(os::file_id(fd)?)?))
}

unsafe extern "C" fn ioctl(fd: c_int, code: c_ulong, argument: *mut c_void) -> c_int {
    // SAFETY: the client keeps `ioctl`'s contract.
    let request = unsafe { Request::new(code, argument) };
    if ![kfd::KIND, drm::KIND].contains(&request.kind()) {
        return -1;
    }
    let result = match device_behind(fd) {
        Some((process, DeviceFile::Kfd)) if request.kind() == kfd::KIND => in_driver(|| kfd::answer(process, request)),
        Some((process, DeviceFile::Render(node))) if request.kind() == drm::KIND => {
            in_driver(|| drm::answer(process, node, request))
        }
        _ => return -1,
    };
    result.map_or_else(|Errno(errno)| errno, |()| 0)
}

unsafe extern "C" fn map(address: usize, length: usize, flags: c_int, fd: c_int, offset: i64) -> usize {
    let Some((process, DeviceFile::Render(_))) = device_behind(fd) else { return 0 };
    let Some(end) = address.checked_add(length) else { return 0 };
    match in_driver(|| process.buffers().map_for_host(address as u64..end as u64, flags, offset as u64)) {
        Ok(address) => address as usize,
        Err(Errno(errno)) => {
            // SAFETY: libc gives this thread's own `errno`.
            unsafe { *libc::__errno_location() = errno };
            libc::MAP_FAILED as usize
        }
    }
}

extern "C" fn unmapping(address: usize, length: usize) {
    if let Some(process) = process().filter(|_| !IN_DRIVER.get()) {
        let range = address as u64..address.saturating_add(length) as u64;
        in_driver(|| {
            process.memory_is_gone(&range);
            process.space.host_unmapping(range);
        });
    }
}

extern "C" fn yielding() {
    match process().filter(|_| !IN_DRIVER.get()) {
        Some(process) => in_driver(|| runtime::yielding(process)),
        None => os::yield_now(),
    }
}

unsafe extern "C" fn allocated(name: *const c_char, arguments: &Arguments) {
    let Some(process) = process() else { return };
    // SAFETY: the hook gives its own name.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    if name == "hipHostRegister" {
        in_driver(|| process.locks.note_registered(arguments[0] as u64));
    } else if process.checking().is_some() || process.recorder().is_some() {
        // SAFETY: the hook gives its own arguments.
        in_driver(|| unsafe { runtime::hip_allocated(process, &name, arguments) });
    }
}

extern "C" fn using_kernel(kernel: usize, is_launch: bool) -> c_int {
    if is_refused_after_fork() {
        return HIP_NOT_INITIALISED;
    }
    let Some(Err(mismatch)) = process().map(|it| in_driver(|| it.kernel_files.check(it.session, kernel))) else {
        return 0;
    };
    if is_launch {
        verdict::note_failure();
    }
    say_once(format!("{}: {mismatch}", if is_launch { "error: cannot launch a kernel" } else { "warning" }));
    HIP_NO_CODE
}

extern "C" fn exiting(status: c_int) -> c_int {
    verdict::amend(status, session(), process())
}

unsafe extern "C" fn call(call: Call, real: Function, arguments: &Arguments) -> usize {
    // SAFETY: the program has called this function with these arguments.
    unsafe {
        match process() {
            Some(process) => runtime::call(process, call, real, arguments),
            None if matches!(call, Call::Copy) && is_refused_after_fork() => HIP_NOT_INITIALISED as usize,
            None => runtime::invoke(real, arguments),
        }
    }
}
