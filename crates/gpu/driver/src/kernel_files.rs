//! Whether the program or library that a HIP kernel belongs to has code for this GPU.
//!
//! Without it, HIP crashes, or returns an error that a launch with `<<<>>>` drops.
#![allow(unsafe_code, reason = "asking the dynamic linker")]

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Mutex;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetank_device::say_once;
use wavetank_machine::lock;

use crate::session::Session;

#[derive(Default)]
pub(crate) struct KernelFiles(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// The kernels that have code. Those that lack it are asked about anew, as their library may be unloaded.
    fit: FxHashSet<usize>,
    files: FxHashMap<PathBuf, Result<(), String>>,
}

impl KernelFiles {
    /// `kernel` is the host address by which HIP knows it.
    pub fn check(&self, session: &Session, kernel: usize) -> Result<(), String> {
        if lock(&self.0).fit.contains(&kernel) {
            return Ok(());
        }
        let file = loaded_files().into_iter().find(|(_, range)| range.contains(&(kernel as u64)));
        file.map_or(Ok(()), |(path, _)| self.check_file(session, path))?;
        lock(&self.0).fit.insert(kernel);
        Ok(())
    }

    /// Warns of a program that lacks code. HIP 5.2 aborts for any library that does, used or not, so there those too.
    pub fn warn_of_loaded(&self, session: &Session) {
        let files = loaded_files();
        let is_hip_5 = files.iter().any(|(path, _)| path.to_string_lossy().contains("libamdhip64.so.5"));
        for (path, _) in files.into_iter().take(if is_hip_5 { usize::MAX } else { 1 }) {
            self.check_file(session, path).unwrap_or_else(|mismatch| say_once(format!("warning: {mismatch}")));
        }
    }

    fn check_file(&self, session: &Session, path: PathBuf) -> Result<(), String> {
        // With this, the runtime takes the GPU for another.
        if std::env::var_os("HSA_OVERRIDE_GFX_VERSION").is_some() {
            return Ok(());
        }
        lock(&self.0).files.entry(path).or_insert_with_key(|path| session.check_program(path)).clone()
    }
}

/// The executable and then its libraries, with their addresses. `dladdr` would also search all of their symbols.
fn loaded_files() -> Vec<(PathBuf, Range<u64>)> {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _size: usize, files: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker describes a loaded object, and passes on our own list.
        unsafe {
            let (object, files) = (&*object, &mut *files.cast::<Vec<(PathBuf, Range<u64>)>>());
            let segments = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()).iter();
            let loaded = segments.filter(|it| it.p_type == libc::PT_LOAD).map(|it| it.p_vaddr..it.p_vaddr + it.p_memsz);
            let Range { start, end } = loaded.reduce(|first, last| first.start..last.end).unwrap_or_default();
            let path = OsStr::from_bytes(CStr::from_ptr(object.dlpi_name).to_bytes());
            files.push((path.into(), object.dlpi_addr.wrapping_add(start)..object.dlpi_addr.wrapping_add(end)));
        }
        0
    }
    let mut files: Vec<(PathBuf, Range<u64>)> = Vec::new();
    // SAFETY: `files` outlives the walk.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut files).cast()) };
    if let Some((executable, _)) = files.first_mut() {
        *executable = std::env::current_exe().unwrap_or_default();
    }
    files
}
