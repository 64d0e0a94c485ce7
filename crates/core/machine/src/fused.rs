//! What a back end must know to run all waves of a workgroup as one piece of code.

use wavetank_ir::{Access, Location};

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
    /// Whether a tool watches its waves. It may then be fused only from its blocks' [`UNWATCHED`] stage, and only
    /// where the tool [admits](crate::ToolContexts::admit) it.
    fn is_watched(&self) -> bool {
        false
    }
}

/// The [stage](Location::stage) at which such a tool leaves a block as it was lifted.
pub const UNWATCHED: u16 = 1;

/// All that a fused workgroup does to global memory. Its control flow, its lanes and its LDS addresses are fixed, and
/// none of its accesses is atomic or coherent.
#[derive(Debug, Default)]
pub struct Outline {
    /// The sizes of the ranges that it reaches. Only their starts differ between workgroups.
    pub ranges: Vec<u64>,
    pub touches: Vec<Touch>,
}

/// One access of one wave.
#[derive(Debug)]
pub struct Touch {
    pub wave: u32,
    pub pc: u64,
    pub access: Access,
    pub is_store: bool,
    pub range: usize,
    /// Each active lane's, from the start of that range.
    pub offsets: Vec<u64>,
}

/// What came of [`Runner::run_fused`](crate::Runner::run_fused).
pub enum Fused {
    Ended,
    /// Nothing has happened, and the waves must run one by one.
    Declined,
    /// The wave with this number has faulted.
    Fault(u32, Box<Fault>),
}
