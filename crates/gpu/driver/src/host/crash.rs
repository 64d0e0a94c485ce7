//! Says why a process is about to die of a bad address, where the GPU has to do with it.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];

static EXPLAIN: OnceLock<fn(u64)> = OnceLock::new();

/// Has `explain` called with the address of a bad access, on the thread that made it. A program that has a handler of
/// its own, as a JVM or a sanitizer does, is left alone.
pub fn watch(explain: fn(u64)) {
    EXPLAIN.get_or_init(|| explain);
    for signal in SIGNALS {
        // SAFETY: an action of zeros is valid, and `handle` has the signature that `SA_SIGINFO` asks for.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            if libc::sigaction(signal, null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL {
                (action.sa_sigaction, action.sa_flags) = (handle as *const () as usize, libc::SA_SIGINFO);
                libc::sigaction(signal, &action, null_mut());
            }
        }
    }
}

unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    // SAFETY: the kernel has filled `info`. The calls only bring back the default action, and bring it about.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        match (info.as_ref().filter(|info| info.si_code > 0), EXPLAIN.get()) {
            // On return, the access is made again.
            (Some(info), Some(explain)) => explain(info.si_addr() as u64),
            _ => _ = libc::raise(signal),
        }
    }
}
