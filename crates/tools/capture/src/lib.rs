//! `--capture`: saving chosen dispatches, and running one again.
//!
//! A guest address is a host address, and pointers can hide anywhere in memory. So nothing is relocated: `reach` finds
//! the memory that a dispatch may use, and `replay` puts it back at the very same addresses.

mod budget;
mod flags;
pub mod format;
mod hostcall;
mod pages;
mod reach;
mod record;
mod replay;

use wavetank_device::{ComputeRegisters, Dispatch, KernelCall, Program};

pub use self::flags::{Flags, captures_in};
pub use self::replay::{Difference, Replay, ReplayError};

/// The label for a runtime's allocations that the program hasn't claimed.
const UNCLAIMED: &str = "an HSA allocation";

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
