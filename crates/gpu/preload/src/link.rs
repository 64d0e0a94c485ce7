//! Finds the session, the driver, and the functions that the hooks hide.

use crate::{Attach, DRIVER_LINKS, DRIVER_SYMBOL, Driver, SESSION_VARIABLE};
use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering};

pub const RTLD_NEXT: *mut c_void = -1isize as *mut c_void;
pub const RTLD_LAZY: c_int = 1;
const RTLD_NOW: c_int = 2;
pub const RTLD_NOLOAD: c_int = 4;

/// The start of `struct dl_phdr_info`.
#[repr(C)]
struct LoadedObject {
    base: usize,
    path: *const c_char,
}

#[link(name = "c")]
#[link(name = "dl")]
unsafe extern "C" {
    safe fn __errno_location() -> *mut c_int;
    safe fn abort() -> !;
    safe fn dlerror() -> *const c_char;
    #[allow(improper_ctypes, reason = "C only passes `search` on")]
    fn dl_iterate_phdr(visit: extern "C" fn(&LoadedObject, usize, &mut Search) -> c_int, search: &mut Search) -> c_int;
    pub fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlvsym(library: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void;
    fn dprintf(fd: c_int, format: *const c_char, ...) -> c_int;
    fn getenv(name: *const c_char) -> *mut c_char;
}

/// The definition of `$name` in `$library` that would have been called without this library, or null.
macro_rules! hidden {
    ($name:ident in $library:literal) => {{
        static FOUND: core::sync::atomic::AtomicPtr<core::ffi::c_void> =
            core::sync::atomic::AtomicPtr::new(core::ptr::null_mut());
        crate::link::find(&FOUND, concat!(stringify!($name), "\0"), $library)
    }};
}

/// The C library's own `$name`, as a `$type`.
macro_rules! real {
    ($name:ident: $type:ty) => {
        match hidden!($name in "libc.so") {
            none if none.is_null() => crate::link::fail(c"the C library lacks a function that was called".as_ptr()),
            address => core::mem::transmute::<*mut core::ffi::c_void, $type>(address),
        }
    };
}

/// A GPU runtime's own `$name`. A program that has found the hook with `dlsym`, and has no runtime, gets an error.
macro_rules! runtime {
    ($name:ident in $library:literal: $type:ty) => {
        match hidden!($name in $library) {
            none if none.is_null() => return crate::link::no_runtime(concat!(stringify!($name), "\0")),
            address => core::mem::transmute::<*mut core::ffi::c_void, $type>(address),
        }
    };
}

/// The C library's `dlsym`, which this library may hide.
pub fn real_dlsym() -> unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void {
    static FOUND: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    // SAFETY: every glibc for x86-64 has this version of it.
    unsafe {
        if FOUND.load(Ordering::Relaxed).is_null() {
            FOUND.store(dlvsym(RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()), Ordering::Relaxed);
        }
        core::mem::transmute(FOUND.load(Ordering::Relaxed))
    }
}

/// Looks a symbol up once. `name` ends in a zero byte; `library` is part of its library's file name.
pub fn find(found: &AtomicPtr<c_void>, name: &str, library: &'static str) -> *mut c_void {
    let mut address = found.load(Ordering::Relaxed);
    if address.is_null() {
        let name = name.as_ptr().cast();
        // SAFETY: `name` and the path of a loaded object are C strings, and `search` outlives the walk.
        unsafe {
            address = real_dlsym()(RTLD_NEXT, name);
            if address.is_null() {
                // Python and OpenCL load the runtime outside the global scope, where RTLD_NEXT doesn't look.
                let mut search = Search { library, path: c"".as_ptr() };
                dl_iterate_phdr(match_library, &mut search);
                let handle = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
                address = if *search.path == 0 || handle.is_null() { null_mut() } else { real_dlsym()(handle, name) };
            }
        }
        found.store(address, Ordering::Relaxed);
    }
    address
}

/// The result of a call whose runtime isn't loaded. `name` ends in a zero byte.
pub fn no_runtime(name: &str) -> usize {
    const HIP_NO_DEVICE: usize = 100;
    const HSA_NOT_INITIALISED: usize = 0x100b;
    let format = c"wavetank: the program called %s, which none of its libraries defines\n";
    // SAFETY: the format takes one C string.
    unsafe { dprintf(2, format.as_ptr(), name.as_ptr()) };
    if name.starts_with("hip") { HIP_NO_DEVICE } else { HSA_NOT_INITIALISED }
}

#[repr(C)]
struct Search {
    library: &'static str,
    path: *const c_char,
}

extern "C" fn match_library(object: &LoadedObject, _size: usize, search: &mut Search) -> c_int {
    // SAFETY: the dynamic linker gives a C string.
    let path = unsafe { CStr::from_ptr(object.path) }.to_bytes();
    let found = path.windows(search.library.len()).any(|part| part == search.library.as_bytes());
    if found {
        search.path = object.path;
    }
    found.into()
}

/// The session's folder; `None` outside `wavetank run`.
pub fn session() -> Option<&'static CStr> {
    static SESSION: AtomicPtr<c_char> = AtomicPtr::new(null_mut());
    let mut folder = SESSION.load(Ordering::Relaxed);
    // SAFETY: the strings of a process's first environment stay in place, whatever it does with `environ`.
    unsafe {
        if folder.is_null() {
            folder = getenv(SESSION_VARIABLE.as_ptr());
            SESSION.store(folder, Ordering::Relaxed);
        }
        (!folder.is_null()).then(|| CStr::from_ptr(folder))
    }
}

#[cfg_attr(standalone, used, unsafe(link_section = ".init_array"))]
static INITIALISER: extern "C" fn() = {
    extern "C" fn initialise() {
        // Before the program can clear its environment.
        session();
        crate::descriptors::find_mapping_functions();
        crate::system::find_next();
        crate::exit::watch();
        #[cfg(observing)]
        crate::observing::initialise();
    }
    initialise
};

static DRIVER: AtomicPtr<Driver> = AtomicPtr::new(null_mut());

/// The driver, if this process has opened a GPU.
pub fn loaded_driver() -> Option<&'static Driver> {
    // SAFETY: it is null or came from a `&'static Driver`.
    unsafe { DRIVER.load(Ordering::Acquire).as_ref() }
}

/// The driver, loaded now if need be.
pub fn load_driver(session: &CStr) -> &'static Driver {
    if let Some(driver) = loaded_driver() {
        return driver;
    }
    let open = |link: &str| match crate::place::Text::of(&[session.to_bytes(), b"/", link.as_bytes()]) {
        // SAFETY: the path is a C string.
        Some(path) => Some(unsafe { dlopen(path.path(), RTLD_NOW) }).filter(|library| !library.is_null()),
        None => fail(c"the path of the temporary folder is too long".as_ptr()),
    };
    let Some(library) = DRIVER_LINKS.into_iter().find_map(open) else {
        let help =
            c"help: `wavetank run` must still be running, and this process's user must be able to read its executable";
        // SAFETY: the format takes two C strings.
        unsafe { dprintf(2, c"wavetank: cannot load the driver: %s\n%s\n".as_ptr(), dlerror(), help.as_ptr()) };
        abort()
    };
    // SAFETY: the link leads to the `wavetank` executable, which exports an `Attach` by this name.
    let driver = unsafe {
        let attach = real_dlsym()(library, DRIVER_SYMBOL.as_ptr());
        if attach.is_null() {
            fail(dlerror());
        }
        core::mem::transmute::<*mut c_void, Attach>(attach)(session.as_ptr())
    };
    DRIVER.store(core::ptr::from_ref(driver).cast_mut(), Ordering::Release);
    driver
}

/// Ends the process. `reason` is a C string.
pub fn fail(reason: *const c_char) -> ! {
    // SAFETY: the format takes one C string.
    unsafe { dprintf(2, c"wavetank: cannot load the driver: %s\n".as_ptr(), reason) };
    abort()
}

pub fn errno() -> c_int {
    // SAFETY: libc gives this thread's own `errno`.
    unsafe { *__errno_location() }
}

/// Sets `errno` and returns -1.
pub fn failure(errno: c_int) -> c_int {
    // SAFETY: libc gives this thread's own `errno`.
    unsafe { *__errno_location() = errno };
    -1
}
