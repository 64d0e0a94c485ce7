//! The process's one logger.

use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use wavetank_tensor::hip::lock;

use crate::boundary::{FileName, current_function};
use crate::codes::one_of;
use crate::status::Status;

/// With its newline.
const LONGEST_LINE: usize = 2047;

/// A bit of the mask.
#[derive(Clone, Copy)]
pub enum Level {
    Error = 1,
    Performance = 2,
    Hint = 4,
    Heuristics = 8,
    Api = 16,
}

pub type Callback = unsafe extern "C" fn(i32, *const c_char, *const c_char);

/// An open `FILE`, or null.
#[repr(transparent)]
pub struct File(pub *mut libc::FILE);

// SAFETY: C's streams may be used from any thread.
unsafe impl Send for File {}

struct Outputs {
    /// Null stands for stdout.
    file: File,
    owns_file: bool,
    callback: Option<Callback>,
}

static MASK: AtomicI32 = AtomicI32::new(0);
static IS_DISABLED: AtomicBool = AtomicBool::new(false);
static OUTPUTS: Mutex<Outputs> = Mutex::new(Outputs { file: File(null_mut()), owns_file: false, callback: None });

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
}

impl Outputs {
    fn redirect(&mut self, file: File, owns_file: bool) {
        let old = std::mem::replace(&mut self.file, file);
        if std::mem::replace(&mut self.owns_file, owns_file) {
            // SAFETY: we opened it, and nothing refers to it any more.
            unsafe { libc::fclose(old.0) };
        }
    }
}

pub fn wants(level: Level) -> bool {
    MASK.load(Relaxed) & level as i32 != 0 && !IS_DISABLED.load(Relaxed)
}

/// Logs a line for the exported function that this thread is in.
pub fn log(level: Level, message: impl FnOnce() -> String) {
    if !wants(level) {
        return;
    }
    let category = match level {
        Level::Error => "Error",
        Level::Performance => "Performance",
        Level::Hint => "Performance Hint",
        Level::Heuristics => "Heuristics Trace",
        Level::Api => "API",
    };
    let (process, function, message) = (std::process::id(), current_function(), message().replace(['\n', '\0'], " "));
    let mut line = format!("[{process}][{}][hipTensor][{category}][{function}] {message}", local_time());
    line.truncate(line.floor_char_boundary(LONGEST_LINE - 1));
    let [line, function] = [line + "\n", function.into()].map(|text| CString::new(text).unwrap_or_default());

    let outputs = lock(&OUTPUTS);
    // SAFETY: the file is open: ours is closed only under this lock, and the header asks callers to keep theirs so.
    unsafe {
        let file = if outputs.file.0.is_null() { stdout } else { outputs.file.0 };
        libc::fputs(line.as_ptr(), file);
        libc::fflush(file);
    }
    // The callback runs without the lock, so that it may call the library.
    let callback = { outputs }.callback;
    if let Some(callback) = callback {
        // SAFETY: it has the header's type, and both strings outlive the call.
        unsafe { callback(level as i32, function.as_ptr(), line.as_ptr()) };
    }
}

fn local_time() -> String {
    let mut text = [0u8; 32];
    // SAFETY: a `tm` of zeros is valid, the pointers are to locals, and `strftime` is told the size of `text`.
    unsafe {
        let mut parts = std::mem::zeroed();
        libc::localtime_r(&libc::time(null_mut()), &mut parts);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), c"%F %T".as_ptr(), &parts);
    }
    CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned()
}

entries! {
    fn hiptensorLoggerSetCallback(callback: Option<Callback>) {
        lock(&OUTPUTS).callback = callback;
        Ok(())
    }

    fn hiptensorLoggerSetFile(file: File) {
        if file.0.is_null() {
            return Err(Status::IoError.because("file is null"));
        }
        lock(&OUTPUTS).redirect(file, false);
        Ok(())
    }

    fn hiptensorLoggerOpenFile(logFile: FileName) {
        let mut outputs = lock(&OUTPUTS);
        outputs.redirect(File(null_mut()), false);
        let path = logFile.get()?;
        // SAFETY: both are C strings.
        let file = unsafe { libc::fopen(logFile.c_str().unwrap_or_default().as_ptr(), c"we".as_ptr()) };
        if file.is_null() {
            let error = std::io::Error::last_os_error();
            return Err(Status::IoError.because(format!("cannot open {}: {error}", path.display())));
        }
        outputs.redirect(File(file), true);
        Ok(())
    }

    fn hiptensorLoggerSetLevel(level: i32) {
        MASK.store(one_of(&[0, 1, 2, 4, 8, 16], "hiptensorLogLevel_t", level)?, Relaxed);
        Ok(())
    }

    fn hiptensorLoggerSetMask(mask: i32) {
        if !(0..32).contains(&mask) {
            return Err(Status::InvalidValue.because(format!("the mask is {mask}, but must be from 0 to 31")));
        }
        MASK.store(mask, Relaxed);
        Ok(())
    }

    fn hiptensorLoggerForceDisable() {
        IS_DISABLED.store(true, Relaxed);
        Ok(())
    }
}
