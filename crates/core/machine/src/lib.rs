//! What the device and its engines share: waves, checked guest memory, and the interface between the two.

mod code_cache;
mod engine;
mod float_environment;
mod keeper;
mod memory;
mod process;
mod stopwatch;
mod sync;
mod turns;
mod wave;

pub use code_cache::*;
pub use engine::*;
pub use float_environment::*;
pub use keeper::*;
pub use memory::*;
pub use process::process_id;
pub use stopwatch::*;
pub use sync::lock;
pub use turns::*;
pub use wave::*;
