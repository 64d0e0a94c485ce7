//! hiprtc.

use std::ffi::{CStr, CString, c_char, c_int};
use std::fmt::Write;
use std::os::unix::fs::MetadataExt;
use std::ptr::{null, null_mut};
use std::sync::{LazyLock, Mutex};

use super::library::{Library, functions, loaded};
use super::{Handle, runtime_version};
use crate::{Error, Result, Source, lock};

functions! {
    struct Hiprtc {
        hiprtcGetErrorString(c_int) -> *const c_char;
        hiprtcCreateProgram(
            *mut Handle, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char
        ) -> c_int;
        hiprtcCompileProgram(Handle, c_int, *const *const c_char) -> c_int;
        hiprtcGetProgramLogSize(Handle, *mut usize) -> c_int;
        hiprtcGetProgramLog(Handle, *mut u8) -> c_int;
        hiprtcGetCodeSize(Handle, *mut usize) -> c_int;
        hiprtcGetCode(Handle, *mut u8) -> c_int;
        hiprtcDestroyProgram(*mut Handle) -> c_int;
    }
}

/// The runtime holds hiprtc up to HIP 6. Later it is only in a library of its own, of the same major version.
fn hiprtc() -> Result<&'static Hiprtc> {
    static HIPRTC: LazyLock<Result<Hiprtc>> = LazyLock::new(|| {
        Hiprtc::find_in(Library::runtime()?).or_else(|_| {
            let names = [format!("libhiprtc.so.{}", runtime_version()? / 10_000_000), "libhiprtc.so".into()];
            let runtime = loaded("libamdhip64").unwrap_or_default();
            let places = names.iter().flat_map(|name| [runtime.with_file_name(name), name.into()]);
            Hiprtc::find_in(&Library::open_first(loaded("libhiprtc").into_iter().chain(places))?)
        })
    });
    HIPRTC.as_ref().map_err(Error::clone)
}

/// Text that changes whenever the compiler does. `hiprtcVersion` would not do: it stays the same across releases.
/// HIP must have been initialised, as that loads the library with LLVM in it.
pub(crate) fn compiler_identity() -> Result<&'static str> {
    static IDENTITY: LazyLock<Result<String>> = LazyLock::new(|| {
        let mut identity = format!("HIP {}", runtime_version()?);
        for stem in ["libamdhip64", "libamd_comgr"] {
            if let Some(file) = loaded(stem).and_then(|path| path.metadata().ok()) {
                let _ = write!(identity, ", {stem} of {} bytes from {}", file.len(), file.mtime());
            }
        }
        for variable in ["HIPRTC_COMPILE_OPTIONS_APPEND", "HIPRTC_LINK_OPTIONS_APPEND"] {
            if let Some(options) = std::env::var_os(variable) {
                let _ = write!(identity, ", {variable}={}", options.display());
            }
        }
        Ok(identity)
    });
    IDENTITY.as_deref().map_err(Error::clone)
}

/// The code object of `source`.
pub(crate) fn compile(source: &Source, target: &str, options: &[String]) -> Result<Vec<u8>> {
    // Older compilers keep their options in globals.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

    let rtc = hiprtc()?;
    let failure = |log: String| Error::Compile { kernel: source.name.clone(), target: target.into(), log };
    let c_string = |text: &str| CString::new(text).map_err(|error| failure(error.to_string()));
    let text = c_string(&source.text)?;
    let options = options.iter().map(|option| c_string(option)).collect::<Result<Vec<_>>>()?;
    let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();

    let _turn = lock(&ONE_AT_A_TIME);
    let mut program = null_mut();
    // SAFETY: the strings outlive the program, which is used only between its creation and destruction.
    // Each buffer has the size that hiprtc asked for.
    unsafe {
        let reason = |status| CStr::from_ptr((rtc.hiprtcGetErrorString)(status)).to_string_lossy().into_owned();
        let status = (rtc.hiprtcCreateProgram)(&mut program, text.as_ptr(), c"kernel.hip".as_ptr(), 0, null(), null());
        if status != 0 {
            return Err(failure(reason(status)));
        }
        let status = (rtc.hiprtcCompileProgram)(program, options.len() as c_int, options.as_ptr());
        let (get_size, get) = match status {
            0 => (rtc.hiprtcGetCodeSize, rtc.hiprtcGetCode),
            _ => (rtc.hiprtcGetProgramLogSize, rtc.hiprtcGetProgramLog),
        };
        let mut size = 0;
        get_size(program, &mut size);
        // The log's size leaves out its terminator.
        let mut output = vec![0; size + 1];
        let fetched = get(program, output.as_mut_ptr());
        output.truncate(size);
        (rtc.hiprtcDestroyProgram)(&mut program);
        match (status, fetched) {
            (0, 0) => Ok(output),
            (0, _) => Err(failure(reason(fetched))),
            _ => Err(failure(format!("{}{}", String::from_utf8_lossy(&output).replace('\0', ""), reason(status)))),
        }
    }
}
