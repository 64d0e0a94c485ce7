//! Rust bindings for wavetank's plugins. `include/wavetank/plugin.h` says when each event comes.
//!
//! A plugin is a `cdylib` that implements [`Plugin`] and names that type in [`export!`].

mod events;
pub mod table;

pub use events::*;

/// A tool of one's own. Every event does nothing by default.
///
/// The methods run on several threads at once. A panic in one is reported, and ends the plugin's work.
#[allow(unused_variables, reason = "the names are documentation")]
pub trait Plugin: Sized + Sync + 'static {
    /// Sets it up, with what follows the `=` of `--plugin`. An error refuses the command.
    fn new(options: &str) -> Result<Self, String>;
    /// What to hear of an instruction that is being translated. The others run at full speed.
    fn select(&self, instruction: &Instruction) -> Watch {
        Watch::NOTHING
    }
    /// A wave has run a selected instruction.
    fn instruction(&self, wave: &Wave, instruction: &Instruction) {}
    /// That instruction has accessed memory.
    fn access(&self, wave: &Wave, instruction: &Instruction, access: &Access) {}
    /// A wave has arrived at a barrier.
    fn barrier(&self, wave: &Wave, pc: u64) {}
    /// A dispatch is about to start.
    fn dispatch_begin(&self, dispatch: &Dispatch) {}
    /// It has ended, well or not.
    fn dispatch_end(&self, dispatch: &Dispatch) {}
    /// A workgroup is about to start.
    fn workgroup_begin(&self, dispatch: &Dispatch, position: &[u32; 3]) {}
    /// Its last wave has ended.
    fn workgroup_end(&self, dispatch: &Dispatch, position: &[u32; 3]) {}
    /// A wave is about to start.
    fn wave_begin(&self, wave: &Wave) {}
    /// It has ended.
    fn wave_end(&self, wave: &Wave) {}
    /// The program has allocated memory.
    fn allocated(&self, allocation: &Allocation) {}
    /// It has freed that.
    fn freed(&self, allocation: &Allocation) {}
    /// A process that has run a kernel is exiting.
    fn finish(&self) {}
}

/// Makes a [`Plugin`] the one that this library holds.
#[macro_export]
macro_rules! export {
    ($plugin:ty) => {
        #[allow(unsafe_code, non_upper_case_globals, reason = "wavetank finds a plugin by these names")]
        const _: () = {
            #[unsafe(no_mangle)]
            static wavetank_plugin_version: u32 = $crate::table::VERSION;

            #[unsafe(no_mangle)]
            extern "C" fn wavetank_plugin_init(table: &mut $crate::table::Table, options: $crate::Text) {
                table.fill::<$plugin>(options.as_str());
            }
        };
    };
}
