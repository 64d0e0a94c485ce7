//! Runs a user's plugin as a tool. A [`Listener`] is a loaded library, or the API's `Observer`.

mod annotate;
mod described;
mod dispatch;
#[cfg(feature = "cli")]
mod flags;
#[cfg(feature = "cli")]
mod library;

use std::sync::Arc;

pub use described::Described;
#[cfg(feature = "cli")]
pub use flags::Flags;
use wavetank_device::Running;
use wavetank_device::tool::{
    Accessed, Accesses, Annotator, DispatchTool, Lifting, Needs, Notice, Tool, ToolRegisters, Toolbox,
};
use wavetank_findings::{Journal, PLUGIN_PREFIX};
use wavetank_plugin::{Allocation, Dispatch, Watch, Wave, c_string};

use self::annotate::{EXEC, Selection};
use self::dispatch::Following;

/// The events of `plugin.h`. Every one does nothing by default.
pub trait Listener: Send + Sync {
    fn select(&self, instruction: &Described) -> Watch;
    fn instruction(&self, _wave: &Wave, _instruction: &Described) {}
    fn access(&self, _wave: &Wave, _instruction: &Described, _access: &Accessed) {}
    fn barrier(&self, _wave: &Wave, _pc: u64) {}
    fn dispatch_begin(&self, _dispatch: &Dispatch) {}
    fn dispatch_end(&self, _dispatch: &Dispatch) {}
    fn workgroup_begin(&self, _dispatch: &Dispatch, _position: &[u32; 3]) {}
    fn workgroup_end(&self, _dispatch: &Dispatch, _position: &[u32; 3]) {}
    fn wave_begin(&self, _wave: &Wave) {}
    fn wave_end(&self, _wave: &Wave) {}
    fn allocated(&self, _allocation: &Allocation) {}
    fn freed(&self, _allocation: &Allocation) {}
}

/// The tool for one plugin.
pub struct PluginTool {
    /// That of its findings.
    kind: String,
    listener: Arc<dyn Listener>,
    journal: Arc<Journal>,
    /// What messages call it.
    flag: &'static str,
}

impl PluginTool {
    /// The tool for a listener whose findings go to `journal` under its name.
    pub fn new(flag: &'static str, name: &str, listener: Arc<dyn Listener>, journal: Arc<Journal>) -> Self {
        Self { kind: format!("{PLUGIN_PREFIX}{name}"), listener, journal, flag }
    }
}

impl Tool for PluginTool {
    fn needs(&self) -> Needs {
        let (scalars, vector_words) = (EXEC.end, Accesses::VECTOR_WORDS);
        Needs { waves: Some(self.flag), scalars, vector_words, allocations: true, ..Needs::default() }
    }

    fn annotator(&self, lifting: &Lifting) -> Option<Box<dyn Annotator + '_>> {
        Some(Box::new(Selection::new(&*self.listener, lifting.registers)))
    }

    fn begin(self: Arc<Self>, running: &Arc<Running>, _: ToolRegisters) -> Option<Arc<dyn DispatchTool>> {
        running.plan.is_some().then(|| Arc::new(Following::begin(self, running)) as _)
    }

    fn hear(&self, notice: &Notice, _: &Toolbox) {
        let (Notice::Allocated(it) | Notice::Freed(it)) = notice else { return };
        let label = &*c_string(&it.label);
        let allocation =
            Allocation { address: it.range.start, bytes: it.range.end - it.range.start, label: label.into() };
        match notice {
            Notice::Allocated(_) => self.listener.allocated(&allocation),
            _ => self.listener.freed(&allocation),
        }
    }
}
