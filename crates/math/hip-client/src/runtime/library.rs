//! Finding HIP's shared libraries and their functions.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::{Error, Result};

/// Declares a table of C functions, and `find_in`, which fills it from a [`Library`].
macro_rules! functions {
    (struct $table:ident { $($name:ident($($parameter:ty),*) -> $result:ty;)* }) => {
        #[allow(non_snake_case, reason = "the fields are named after C functions")]
        struct $table {
            $($name: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        impl $table {
            fn find_in(library: &Library) -> Result<Self> {
                // SAFETY: each field has the signature that HIP's headers give its function.
                unsafe { Ok(Self { $($name: library.function(stringify!($name))?,)* }) }
            }
        }
    };
}
pub(super) use functions;

/// A shared library that is never closed.
#[derive(Clone, Copy)]
pub(super) struct Library(usize);

impl Library {
    /// The HIP runtime that the process has; or else the installed one.
    pub fn runtime() -> Result<&'static Self> {
        static RUNTIME: LazyLock<Result<Library>> = LazyLock::new(|| {
            let mut names = vec![PathBuf::from("libamdhip64.so")];
            names.extend((5..=9).rev().map(|major| format!("libamdhip64.so.{major}").into()));
            let rocm = std::env::var_os("ROCM_PATH").unwrap_or_else(|| "/opt/rocm".into());
            names.push(Path::new(&rocm).join("lib/libamdhip64.so"));
            Library::open_first(loaded("libamdhip64").into_iter().chain(names))
        });
        RUNTIME.as_ref().map_err(Error::clone)
    }

    /// The first of `names` that can be opened.
    pub fn open_first(names: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let mut first_failure = None;
        for name in names.into_iter().filter_map(|name| CString::new(name.as_os_str().as_bytes()).ok()) {
            // SAFETY: the name is a C string, and HIP's libraries are sound to initialise.
            let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
            if !handle.is_null() {
                return Ok(Self(handle as usize));
            }
            // SAFETY: `dlopen` has just failed on this thread, so there is a message.
            let message = unsafe { CStr::from_ptr(libc::dlerror()) };
            first_failure.get_or_insert_with(|| message.to_string_lossy().into_owned());
        }
        Err(Error::NoRuntime(first_failure.unwrap_or_default()))
    }

    /// The function called `name`.
    ///
    /// # Safety
    ///
    /// `F` must be the type of a pointer to it.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        let missing = || Error::NoRuntime(format!("this HIP has no {name}, and HIP 5.2 or later is needed"));
        let symbol = CString::new(name).map_err(|_| missing())?;
        // SAFETY: the handle came from `dlopen` and is never closed.
        let address = unsafe { libc::dlsym(self.0 as *mut c_void, symbol.as_ptr()) };
        // SAFETY: the caller vouches that `F` is a function pointer, and this one isn't null.
        (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) }).ok_or_else(missing)
    }
}

/// The path of the first loaded library that is called `stem`, with any version. Python wheels add a hash to the name.
pub(super) fn loaded(stem: &str) -> Option<PathBuf> {
    unsafe extern "C" fn add(library: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record with a name, and `paths` is the vector below.
        let (name, paths) = unsafe { (CStr::from_ptr((*library).dlpi_name), &mut *paths.cast::<Vec<PathBuf>>()) };
        paths.push(OsStr::from_bytes(name.to_bytes()).into());
        0
    }
    let mut paths = Vec::<PathBuf>::new();
    // SAFETY: `add` runs only during this call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut paths).cast()) };
    paths.into_iter().find(|path| {
        let rest = path.file_name().and_then(OsStr::to_str).and_then(|name| name.strip_prefix(stem));
        rest.is_some_and(|rest| rest.starts_with(['.', '-']) && !rest.starts_with("-builtins"))
    })
}
