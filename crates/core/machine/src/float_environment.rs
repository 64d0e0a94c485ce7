//! The host's rounding mode, flushing of denormals and floating-point traps, none of which may reach a kernel.
#![allow(unsafe_code, reason = "std has no interface to the floating-point environment")]

use std::marker::PhantomData;

/// While it lives, this thread has the default environment, which Rust and generated code both count on.
pub struct DefaultFloats {
    host: environment::Saved,
    /// It must be dropped on the thread that made it.
    thread: PhantomData<*const ()>,
}

impl DefaultFloats {
    /// Puts the thread's own environment aside, exception flags included.
    #[must_use]
    pub fn enter() -> Self {
        Self { host: environment::take(), thread: PhantomData }
    }
}

impl Drop for DefaultFloats {
    fn drop(&mut self) {
        environment::restore(&self.host);
    }
}

/// Only MXCSR matters here. `fenv.h` also saves the x87 state, which would slow every dispatch.
#[cfg(target_arch = "x86_64")]
mod environment {
    use std::arch::asm;

    pub type Saved = u32;

    pub fn take() -> Saved {
        let mut host = 0;
        // SAFETY: it only fills `host`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut host, options(nostack, preserves_flags)) };
        restore(&0x1f80);
        host
    }

    pub fn restore(saved: &Saved) {
        // SAFETY: it is the default, or what this thread had.
        unsafe { asm!("ldmxcsr [{}]", in(reg) saved, options(nostack)) };
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod environment {
    use std::ffi::c_int;

    /// Room for any platform's `fenv_t`.
    pub type Saved = [u64; 8];

    /// `FE_DFL_ENV`
    const DEFAULT: *const Saved = std::ptr::without_provenance(usize::MAX);

    #[link(name = "m")]
    unsafe extern "C" {
        fn fegetenv(environment: *mut Saved) -> c_int;
        fn fesetenv(environment: *const Saved) -> c_int;
    }

    pub fn take() -> Saved {
        let mut host = Saved::default();
        // SAFETY: `host` has room for the result, and the default is the environment that Rust assumes.
        unsafe {
            fegetenv(&mut host);
            fesetenv(DEFAULT);
        }
        host
    }

    pub fn restore(saved: &Saved) {
        // SAFETY: it is what `fegetenv` gave on this thread.
        unsafe { fesetenv(saved) };
    }
}
