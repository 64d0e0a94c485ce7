//! A plugin in a shared library.
#![allow(unsafe_code, reason = "the C boundary; whoever loads a plugin trusts it to follow the header")]

use std::ffi::c_void;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::{io, process};

use anyhow::{Context, Result, anyhow, bail, ensure};
use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};
use wavetank_device::tool::{AccessKind, Accessed};
use wavetank_device::{Space, lose};
use wavetank_machine::lock;
use wavetank_plugin::table::{Exit, Table, VERSION};
use wavetank_plugin::{self as plugin, Access, Allocation, Dispatch, Text, Watch, Wave, c_string};

use crate::{Described, Listener};

/// This process's plugins, by their places on the command line. They are never unloaded.
static LOADED: Mutex<Vec<Arc<Library>>> = Mutex::new(Vec::new());

/// Calls one of the table's functions, if it has that one.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr),*)) => {
        // SAFETY: the arguments have the header's layouts, and outlive the call.
        $library.table().and_then(|table| Some(unsafe { table.$name?(table.data, $($argument),*) })).unwrap_or_default()
    };
}

pub struct Library {
    path: String,
    table: OnceLock<Box<Table>>,
    /// Why it has given up.
    failure: OnceLock<String>,
    /// The last process in which it has seen a dispatch.
    used_in: AtomicU32,
}

// SAFETY: the header tells plugins that their callbacks run on any thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// The plugin at a place on the command line, which is loaded and set up on the first call.
    pub fn get(index: usize, path: &Path, options: &str) -> Result<Arc<Self>> {
        let mut loaded = lock(&LOADED);
        if index == loaded.len() {
            loaded.push(Self::load(path, options)?);
            // SAFETY: this code is never unloaded. Handlers run in reverse, so the plugin's own destructors come later.
            unsafe { libc::atexit(Self::finish_all) };
        }
        Ok(loaded[index].clone())
    }

    /// Has each plugin finish, if this process has used it.
    pub extern "C" fn finish_all() {
        for library in std::mem::take(&mut *lock(&LOADED)) {
            if library.used_in.load(Relaxed) == process::id() {
                call!(library, finish());
            }
        }
    }

    fn load(path: &Path, options: &str) -> Result<Arc<Self>> {
        path.metadata()?;
        // SAFETY: loading runs the library's constructors, which is what the user has asked for.
        let library = unsafe { unix::Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) };
        let library =
            Box::leak(Box::new(library.map_err(|error| anyhow!("{}", anyhow::Error::new(error).root_cause()))?));
        const NO_PLUGIN: &str = "it is no wavetank plugin; define WAVETANK_PLUGIN_INIT in C, or use `export!` in Rust";
        // SAFETY: the header gives the symbol this type, in every version.
        let version = unsafe { **library.get::<*const u32>(c"wavetank_plugin_version").ok().context(NO_PLUGIN)? };
        ensure!(
            version == VERSION,
            "it was built for version {version} of the plugin interface, and this wavetank has version {VERSION}; \
             build it again with this release's header or bindings"
        );
        // SAFETY: the header gives the symbol this type, in this version.
        let init = unsafe { library.get::<extern "C" fn(&mut Table, Text)>(c"wavetank_plugin_init") }
            .ok()
            .context(NO_PLUGIN)?;
        let (table, failure, used_in) = (OnceLock::new(), OnceLock::new(), AtomicU32::new(0));
        let this = Arc::new(Self { path: path.display().to_string(), table, failure, used_in });
        // SAFETY: the count that is leaked here keeps the pointer valid.
        let mut table = Box::new(Table::new(unsafe { Exit::new(fail, Arc::into_raw(this.clone()).cast()) }));
        init(&mut table, (&*c_string(options)).into());
        if let Some(refusal) = this.failure.get() {
            bail!("{refusal}");
        }
        _ = this.table.set(table);
        Ok(this)
    }

    #[inline]
    fn table(&self) -> Option<&Table> {
        self.table.get().filter(|_| self.failure.get().is_none()).map(|table| &**table)
    }
}

/// # Safety
/// `host` is a [`Library`]'s own.
unsafe extern "C" fn fail(host: *const c_void, message: Text) {
    // SAFETY: the caller's promise.
    let library = unsafe { &*host.cast::<Library>() };
    if library.failure.set(message.as_str().into()).is_ok() && library.table.get().is_some() {
        lose(&format!("the work of the plugin {}", library.path), &io::Error::other(message.as_str()));
    }
}

impl Listener for Library {
    fn select(&self, instruction: &Described) -> Watch {
        call!(self, select(&instruction.view()))
    }

    fn instruction(&self, wave: &Wave, instruction: &Described) {
        call!(self, instruction(wave, &instruction.view()))
    }

    fn access(&self, wave: &Wave, instruction: &Described, access: &Accessed) {
        let kind = match access.kind {
            AccessKind::Load => plugin::AccessKind::Load,
            AccessKind::Store => plugin::AccessKind::Store,
            AccessKind::Atomic => plugin::AccessKind::Atomic,
        };
        let space = match access.space {
            Space::Global => plugin::Space::Global,
            Space::Lds => plugin::Space::Lds,
            Space::Scratch => plugin::Space::Scratch,
        };
        let access = Access::new(kind, space, access.bytes, access.lanes.unwrap_or(1), access.addresses);
        call!(self, access(wave, &instruction.view(), &access))
    }

    fn dispatch_begin(&self, dispatch: &Dispatch) {
        self.used_in.store(process::id(), Relaxed);
        call!(self, dispatch_begin(dispatch))
    }

    fn barrier(&self, wave: &Wave, pc: u64) {
        call!(self, barrier(wave, pc))
    }

    fn dispatch_end(&self, dispatch: &Dispatch) {
        call!(self, dispatch_end(dispatch))
    }

    fn workgroup_begin(&self, dispatch: &Dispatch, position: &[u32; 3]) {
        call!(self, workgroup_begin(dispatch, position))
    }

    fn workgroup_end(&self, dispatch: &Dispatch, position: &[u32; 3]) {
        call!(self, workgroup_end(dispatch, position))
    }

    fn wave_begin(&self, wave: &Wave) {
        call!(self, wave_begin(wave))
    }

    fn wave_end(&self, wave: &Wave) {
        call!(self, wave_end(wave))
    }

    fn allocated(&self, allocation: &Allocation) {
        call!(self, allocated(allocation))
    }

    fn freed(&self, allocation: &Allocation) {
        call!(self, freed(allocation))
    }
}
