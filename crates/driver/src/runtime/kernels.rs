//! Whether the program or library that a HIP kernel belongs to has code for this GPU.
//!
//! Without it, HIP crashes, or returns an error that a launch with `<<<>>>` drops.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Mutex;

use rustc_hash::FxHashMap;

use crate::{Session, lock};

#[derive(Default)]
pub(crate) struct KernelFiles(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// The kernels that have code. Those that lack it are asked about anew, as their library may be unloaded.
    fit: rustc_hash::FxHashSet<usize>,
    files: FxHashMap<PathBuf, Result<(), String>>,
}

impl KernelFiles {
    /// `kernel` is the host address by which HIP knows it.
    pub fn check(&self, session: &Session, kernel: usize) -> Result<(), String> {
        if lock(&self.0).fit.contains(&kernel) {
            return Ok(());
        }
        // With this, the runtime takes the GPU for another.
        let file = file_around(kernel).filter(|_| std::env::var_os("HSA_OVERRIDE_GFX_VERSION").is_none());
        let mut known = lock(&self.0);
        if let Some(file) = file {
            known.files.entry(file).or_insert_with_key(|file| session.check_program(file)).clone()?;
        }
        known.fit.insert(kernel);
        Ok(())
    }
}

/// The executable or library that is loaded at an address. `dladdr` would also search all of its symbols.
fn file_around(address: usize) -> Option<PathBuf> {
    type Search = (u64, Option<PathBuf>);
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _size: usize, search: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker describes a loaded object, and passes on our own `search`.
        unsafe {
            let (object, (address, found)) = (&*object, &mut *search.cast::<Search>());
            let mut segments = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()).iter();
            let offset = address.wrapping_sub(object.dlpi_addr);
            if segments.any(|it| it.p_type == libc::PT_LOAD && offset.wrapping_sub(it.p_vaddr) < it.p_memsz) {
                *found = Some(OsStr::from_bytes(CStr::from_ptr(object.dlpi_name).to_bytes()).into());
            }
            found.is_some().into()
        }
    }
    let mut search: Search = (address as u64, None);
    // SAFETY: `search` outlives the walk.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1.and_then(|path| if path.as_os_str().is_empty() { std::env::current_exe().ok() } else { Some(path) })
}
