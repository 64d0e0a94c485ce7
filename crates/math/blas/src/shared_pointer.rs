//! libstdc++'s `std::shared_ptr<void>`, whose layout is part of that library's ABI.
#![allow(unsafe_code, reason = "it follows a C++ caller's pointers")]

use std::ptr::NonNull;
use std::sync::atomic::{AtomicI32, Ordering};

/// One owner of a C++ object, or of nothing.
#[repr(C)]
#[derive(Default)]
pub struct SharedPointer {
    object: usize,
    counts: Option<NonNull<Counts>>,
}

#[repr(C)]
struct Counts {
    methods: &'static Methods,
    owners: AtomicI32,
    /// The weak pointers, and one for all the owners.
    observers: AtomicI32,
}

#[repr(C)]
struct Methods {
    destructors: [usize; 2],
    destroy_object: unsafe extern "C" fn(NonNull<Counts>),
    destroy_counts: unsafe extern "C" fn(NonNull<Counts>),
}

impl Clone for SharedPointer {
    fn clone(&self) -> Self {
        if let Some(counts) = self.counts {
            // SAFETY: the counts live as long as any owner.
            unsafe { counts.as_ref() }.owners.fetch_add(1, Ordering::Relaxed);
        }
        Self { object: self.object, counts: self.counts }
    }
}

impl Drop for SharedPointer {
    fn drop(&mut self) {
        let Some(counts) = self.counts else { return };
        // SAFETY: whoever takes a count to 0 is the last to use what it counts.
        unsafe {
            let methods = counts.as_ref().methods;
            if counts.as_ref().owners.fetch_sub(1, Ordering::AcqRel) == 1 {
                (methods.destroy_object)(counts);
                if counts.as_ref().observers.fetch_sub(1, Ordering::AcqRel) == 1 {
                    (methods.destroy_counts)(counts);
                }
            }
        }
    }
}
