//! A panic can't unwind through generated code. It is held here until the runner is back in Rust.

use std::any::Any;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

thread_local! {
    static HELD: RefCell<Option<Box<dyn Any + Send>>> = const { RefCell::new(None) };
}

/// Runs a tool's code, and keeps its first panic.
#[inline]
pub fn hold(work: impl FnOnce()) {
    if let Err(panic) = catch_unwind(AssertUnwindSafe(work)) {
        HELD.with_borrow_mut(|held| _ = held.get_or_insert(panic));
    }
}

/// Goes on with the panic that this thread holds, if any.
pub fn resume() {
    if let Some(panic) = HELD.take() {
        resume_unwind(panic);
    }
}
