//! What the executable needs in order to be the driver's shared library too. See `build.rs`.
#![allow(unsafe_code, reason = "an exported symbol, and a section that the linker leaves out of libraries")]

use std::ffi::c_char;

use wavetank_preload::Driver;

/// The dynamic linker, at the path that the x86-64 ABI fixes.
#[used]
#[unsafe(link_section = ".interp")]
static INTERPRETER: [u8; 28] = *b"/lib64/ld-linux-x86-64.so.2\0";

/// `wavetank_preload::DRIVER_SYMBOL`
#[unsafe(no_mangle)]
unsafe extern "C" fn wavetank_attach(session: *const c_char) -> &'static Driver {
    // SAFETY: the preload library passes a C string.
    unsafe { wavetank_driver::attach(session) }
}
