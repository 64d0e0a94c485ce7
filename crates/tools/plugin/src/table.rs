//! `wavetank_plugin` of `plugin.h`, and how a [`Plugin`] fills it. Plugins need only [`export!`](crate::export).
#![allow(unsafe_code, reason = "the C boundary")]

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{Access, Allocation, Dispatch, Instruction, Plugin, Text, Watch, Wave, c_string};

/// `WAVETANK_PLUGIN_VERSION`
pub const VERSION: u32 = 1;

/// How a plugin gives up.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Exit {
    fail: unsafe extern "C" fn(host: *const c_void, message: Text),
    host: *const c_void,
}

impl Exit {
    /// # Safety
    /// `fail` may be called with `host` at any time, on any thread.
    pub unsafe fn new(fail: unsafe extern "C" fn(*const c_void, Text), host: *const c_void) -> Self {
        Self { fail, host }
    }

    fn fail(self, message: &str) {
        // SAFETY: whoever made it has vouched for that.
        unsafe { (self.fail)(self.host, (&*c_string(message)).into()) };
    }

    /// A panic must not unwind into wavetank.
    fn guard<T>(self, during: &str, work: impl FnOnce() -> T) -> Option<T> {
        let result = catch_unwind(AssertUnwindSafe(work)).inspect_err(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            self.fail(&format!("it panicked in `{during}`: {}", text.unwrap_or("no message")));
        });
        result.ok()
    }
}

macro_rules! table {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        /// A plugin's callbacks.
        #[repr(C)]
        pub struct Table {
            exit: Exit,
            pub data: *mut c_void,
            $(pub $name: Option<unsafe extern "C" fn(*mut c_void, $($type),*) $(-> $result)?>,)*
        }

        impl Table {
            /// One with no callbacks.
            pub fn new(exit: Exit) -> Self {
                Self { exit, data: std::ptr::null_mut(), $($name: None,)* }
            }

            /// Makes a plugin, which then lasts as long as the process.
            pub fn fill<P: Plugin>(&mut self, options: &str) {
                let plugin = match self.exit.guard("new", || P::new(options)) {
                    Some(Ok(plugin)) => plugin,
                    Some(Err(refusal)) => return self.exit.fail(&refusal),
                    None => return,
                };
                self.data = Box::into_raw(Box::new((plugin, self.exit))).cast();
                $(
                    unsafe extern "C" fn $name<P: Plugin>(data: *mut c_void, $($argument: $type),*) $(-> $result)? {
                        // SAFETY: the host passes the table's data.
                        let (plugin, exit) = unsafe { &*data.cast::<(P, Exit)>() };
                        exit.guard(stringify!($name), || plugin.$name($($argument),*)).unwrap_or_default()
                    }
                    self.$name = Some($name::<P>);
                )*
            }
        }
    };
}

table! {
    select(instruction: &Instruction) -> Watch;
    instruction(wave: &Wave, instruction: &Instruction);
    access(wave: &Wave, instruction: &Instruction, access: &Access);
    barrier(wave: &Wave, pc: u64);
    dispatch_begin(dispatch: &Dispatch);
    dispatch_end(dispatch: &Dispatch);
    workgroup_begin(dispatch: &Dispatch, position: &[u32; 3]);
    workgroup_end(dispatch: &Dispatch, position: &[u32; 3]);
    wave_begin(wave: &Wave);
    wave_end(wave: &Wave);
    allocated(allocation: &Allocation);
    freed(allocation: &Allocation);
    finish();
}
