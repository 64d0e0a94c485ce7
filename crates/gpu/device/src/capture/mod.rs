//! `--capture`: saving chosen dispatches, and running one again.
//!
//! A guest address is a host address, and pointers can hide anywhere in memory. So nothing is relocated: `reach` finds
//! the memory that a dispatch may use, and `replay` puts it back at the very same addresses.

mod budget;
mod hostcall;
mod pages;
mod reach;
mod record;
mod replay;

use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wavetank_capture as format;

pub use self::budget::captured_bytes;
pub use self::record::Recorder;
pub use self::replay::{Difference, Replay, ReplayError};
use crate::{ComputeRegisters, Dispatch, KernelCall, Program};

/// What `--capture` and its companions ask for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CaptureOptions {
    /// An existing folder, as an absolute path.
    pub folder: PathBuf,
    /// Names in which `*` stands for anything. With none, all kernels count but the runtime's own.
    pub kernels: Vec<String>,
    /// Which of a process's dispatches of those kernels to save, from 0. With none, the first hundred.
    pub dispatches: Vec<RangeInclusive<u64>>,
    /// Whether to save all of the GPU's memory, and not only what pointers lead to.
    pub all_memory: bool,
    /// The most bytes that the folder's captures may take, those that were there before included.
    pub limit: u64,
}

fn stored(dispatch: &Dispatch) -> format::Dispatch {
    let program = match dispatch.program {
        Program::Descriptor(KernelCall { descriptor, kernarg, packet, queue, dispatch_id }) => {
            format::Program::Aql { descriptor, kernarg, packet, queue, dispatch_id }
        }
        Program::Registers(ComputeRegisters { entry, rsrc, user_data, wave32 }) => {
            format::Program::Pm4 { entry, rsrc, user_data, wave32 }
        }
    };
    format::Dispatch {
        program,
        grid: dispatch.grid,
        workgroup: dispatch.workgroup,
        first_workgroup: dispatch.first_workgroup,
        cluster: dispatch.cluster,
        group_segment_size: dispatch.group_segment_size,
        private_segment_size: dispatch.private_segment_size,
        cooperative: dispatch.cooperative,
        cu_mask: dispatch.cu_mask.clone(),
    }
}

fn restored(stored: &format::Dispatch) -> Dispatch {
    let program = match stored.program {
        format::Program::Aql { descriptor, kernarg, packet, queue, dispatch_id } => {
            Program::Descriptor(KernelCall { descriptor, kernarg, packet, queue, dispatch_id })
        }
        format::Program::Pm4 { entry, rsrc, user_data, wave32 } => {
            Program::Registers(ComputeRegisters { entry, rsrc, user_data, wave32 })
        }
    };
    let format::Dispatch { first_workgroup, cluster, group_segment_size, private_segment_size, cooperative, .. } =
        *stored;
    let plain = Dispatch::new(program, stored.grid, stored.workgroup);
    let cu_mask = stored.cu_mask.clone();
    Dispatch { first_workgroup, cluster, group_segment_size, private_segment_size, cooperative, cu_mask, ..plain }
}
