//! The functions of `include/wavetank.h`, which documents them. Each is a thin layer over [`wavetank_api::Module`].
#![allow(unsafe_code, reason = "it is the C boundary")]
#![allow(clippy::missing_safety_doc, reason = "the header has each function's contract")]

mod stdio;
mod types;

use std::cell::RefCell;
use std::ffi::{CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use wavetank_api::{Error, Settings};

use self::types::{Argument, Options, Problem, Shape, Stats, Status, c_string, slice, text};

/// `wavetank_module`.
pub struct Module {
    inner: wavetank_api::Module,
    names: Vec<CString>,
}

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

fn for_c(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).expect("no zero byte is left")
}

/// Runs a call's body, and keeps its message. No panic gets through to C.
fn guarded(body: impl FnOnce() -> Result<(), Problem>) -> Status {
    let bug = |_| Err(Problem(Status::Internal, "wavetank itself failed; its message is on the standard error".into()));
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(bug);
    let Problem(status, message) = result.err().unwrap_or(Problem(Status::Ok, String::new()));
    MESSAGE.set(for_c(&message));
    status
}

/// # Safety
/// Each pointer is null or valid.
unsafe fn create(
    options: *const Options,
    result: *mut *mut Module,
    load: impl FnOnce(&Settings) -> Result<wavetank_api::Module, Problem>,
) -> Status {
    guarded(|| {
        // SAFETY: the caller's promise.
        let result = unsafe { result.as_mut() }.ok_or_else(|| Problem::null("module"))?;
        *result = ptr::null_mut();
        // SAFETY: the caller's promise, which covers the strings in the options.
        let settings = unsafe { options.as_ref().map(|options| options.settings()) }.transpose()?;
        let inner = load(&settings.unwrap_or_default())?;
        inner.on_print(stdio::print);
        let names = inner.kernels().map(|kernel| for_c(&kernel.name)).collect();
        *result = Box::into_raw(Box::new(Module { inner, names }));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn wavetank_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[unsafe(no_mangle)]
pub extern "C" fn wavetank_message() -> *const c_char {
    MESSAGE.with_borrow(|message| message.as_ptr())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetank_open(
    path: *const c_char,
    options: *const Options,
    module: *mut *mut Module,
) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        create(options, module, |settings| {
            let path = c_string(path).ok_or_else(|| Problem::null("path"))?;
            Ok(wavetank_api::Module::open(OsStr::from_bytes(path.to_bytes()), settings)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetank_load(
    bytes: *const c_void,
    size: usize,
    options: *const Options,
    module: *mut *mut Module,
) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        create(options, module, |settings| {
            Ok(wavetank_api::Module::from_bytes(slice(bytes.cast(), size, "bytes")?, settings)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetank_close(module: *mut Module) {
    if !module.is_null() {
        // SAFETY: `create` made it, and the caller has finished with it.
        let module = unsafe { Box::from_raw(module) };
        _ = catch_unwind(AssertUnwindSafe(|| drop(module)));
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetank_kernel_name(module: *const Module, index: usize) -> *const c_char {
    // SAFETY: it is null, or `create` made it.
    unsafe { module.as_ref() }.and_then(|module| module.names.get(index)).map_or(ptr::null(), |name| name.as_ptr())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetank_launch(
    module: *const Module,
    kernel: *const c_char,
    shape: *const Shape,
    arguments: *const Argument,
    count: usize,
    stats: *mut Stats,
) -> Status {
    let mut figures = Stats::default();
    let status = guarded(|| {
        // SAFETY: the header's contract: each pointer is null or valid, and buffers stay so during the call.
        let (module, shape, kernel, arguments) = unsafe {
            let lent = slice(arguments, count, "args")?.iter().enumerate().map(|(index, it)| it.lend(index));
            (module.as_ref(), shape.as_ref(), text(kernel), lent.collect::<Result<Vec<_>, _>>()?)
        };
        let (module, shape) =
            (module.ok_or_else(|| Problem::null("module"))?, shape.ok_or_else(|| Problem::null("shape"))?);
        let run = module.inner.launch(kernel.as_deref(), &shape.checked()?, &arguments)?;
        figures = Stats::from(&run);
        let messages: Vec<&str> = run.findings.iter().map(|finding| finding.message.as_str()).collect();
        if messages.is_empty() { Ok(()) } else { Err(Problem(Status::Findings, messages.join("\n\n"))) }
    });
    if !stats.is_null() {
        // SAFETY: the header's contract.
        unsafe { stats.write(figures) };
    }
    status
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self(if matches!(error, Error::Fault { .. }) { Status::Fault } else { Status::BadInput }, error.to_string())
    }
}
