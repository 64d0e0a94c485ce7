//! Calling a runtime's functions.

use std::ffi::CStr;

use wavetank_preload::Function;

use crate::host::reentry::in_driver;

/// `HSA_STATUS_SUCCESS` and `hipSuccess`
pub(super) const SUCCESS: u32 = 0;

/// Calls a runtime's function.
///
/// # Safety
/// `arguments` keep its contract.
pub(crate) unsafe fn invoke(function: Function, arguments: &[usize]) -> usize {
    let [a, b, c, d, e, f, g, h] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    // SAFETY: the caller's promise.
    unsafe { function(a, b, c, d, e, f, g, h) }
}

/// A function of the same library as `function`, or of one that it depends on.
pub(super) fn neighbour(function: Function, name: &CStr) -> Option<Function> {
    // SAFETY: `dladdr` fills `info` with the path of a loaded library, which stays loaded while its function runs.
    unsafe {
        let mut info = std::mem::zeroed();
        (libc::dladdr(function as *const _, &mut info) != 0).then_some(())?;
        let library = std::ptr::NonNull::new(libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD))?;
        let found = in_driver(|| libc::dlsym(library.as_ptr(), name.as_ptr()));
        libc::dlclose(library.as_ptr());
        std::mem::transmute::<*mut libc::c_void, Option<Function>>(found)
    }
}
