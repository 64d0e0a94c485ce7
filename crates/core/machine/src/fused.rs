//! What a back end must know to run all waves of a workgroup as one piece of code.

use wavetank_ir::Location;

use crate::{Fault, Wave};

/// Workgroups with equal keys start alike, except in their [`Input`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WorkgroupKey {
    pub entry: Location,
    /// Whatever else decides their registers and the size of their LDS.
    pub layout: [u32; 6],
}

/// A scalar register that all waves of a workgroup start with, and whose value their key leaves open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// It is the same throughout a dispatch.
    OfDispatch,
    /// The same, and with the next register it points to memory that no kernel may change, such as its arguments.
    ConstantPointer,
    OfWorkgroup,
}

/// A workgroup that is about to run.
pub trait Workgroup {
    fn key(&self) -> &WorkgroupKey;

    /// Its waves as they start. The registers that start undefined are 0.
    fn waves(&self) -> Vec<Wave>;

    /// What a scalar register is, unless it is the same in all workgroups with this key.
    fn input(&self, register: u16) -> Option<Input>;

    /// How many workgroups its dispatch has.
    fn grid_size(&self) -> u64;
    /// How many the thread has run since its last offer, without offering them.
    fn passed_over(&self) -> u64;
}

/// What came of [`Runner::run_fused`](crate::Runner::run_fused).
pub enum Fused {
    Ended,
    /// Nothing has happened, and the waves must run one by one.
    Declined,
    /// The wave with this number has faulted.
    Fault(u32, Box<Fault>),
}
