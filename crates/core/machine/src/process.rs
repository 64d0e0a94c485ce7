//! Telling a forked child from its parent.

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static KNOWN: AtomicU32 = AtomicU32::new(0);

/// This process's id, without the system call that each dispatch would otherwise make.
#[allow(unsafe_code, reason = "std has no hook for fork")]
pub fn process_id() -> u32 {
    extern "C" fn note() {
        KNOWN.store(std::process::id(), Relaxed);
    }
    static WATCHING: Once = Once::new();
    WATCHING.call_once(|| {
        // SAFETY: the handler only makes a system call and a store, and glibc drops it if this library is unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(note)) };
        note();
    });
    KNOWN.load(Relaxed)
}
