//! The conventions of generated code: its fixed registers, and the layout of a thread's working memory.

use std::mem::offset_of;

use iced_x86::Register::{self, *};
use wavetank_ir::Reg;
use wavetank_machine::{MOST_WAVES, Wave};

use super::Reason;
use crate::host::{InstructionSet, MOST_LANES, Mem, Views, Words};

/// The working memory, which starts with a [`Header`].
pub const CONTEXT: Register = RBX;
/// The [`Wave`].
pub const WAVE: Register = RBP;
/// The slice's lanes of vector register 0. Outside loops, the slice is the first.
pub const VECTORS: Register = R12;
/// The number of the slice's first lane.
pub const FIRST_LANE: Register = R13;
/// The first byte that holds the slice's bits in a ballot.
pub const BALLOT_BYTE: Register = R14;
/// The bits that a loop's first ballot has so far.
pub const BALLOT: Register = R15;
/// What the allocator may hand out. Any sequence may overwrite the rest: `rax`, `rcx` and `rdx`.
pub const GENERAL_REGISTERS: [Register; 6] = [RSI, RDI, R8, R9, R10, R11];

/// MXCSR as Rust code expects it.
pub const DEFAULT_MXCSR: u32 = 0x1f80;

/// The fixed part of the working memory.
#[repr(C, align(64))]
pub struct Header {
    /// The host registers, while a slow path runs.
    pub saved_vectors: [Words; 32],
    /// Vectors that a sequence takes apart lane by lane.
    pub staging: [Words; 8],
    pub lane_numbers: [u32; 64],
    pub saved_general: [u64; 16],
    pub saved_masks: [u64; 8],
    /// Beside its size, the two would be copied as one vector, whose load must wait until all earlier stores are done.
    pub lds: u64,
    /// The running wave's part of the [`histories`].
    pub history: u64,
    pub lds_bytes: u64,
    pub instructions: u64,
    pub exit_values: [u64; 2],
    /// The stack pointer that generated code starts from.
    pub stack: u64,
    /// The runner's state, for slow paths.
    pub session: usize,
    pub budget: u32,
    /// What MXCSR was last set to. Setting it is slow, so code first looks here.
    pub mxcsr: u32,
    /// The address of the running wave's entry, which is the head of the queue, and that of its tail.
    pub running: *mut Entry,
    pub last: *mut Entry,
    /// Whether a wave leaves the queue at a turn, for the caller to choose who goes on.
    pub reports_turns: u32,
    pub entries: [Entry; MOST_WAVES],
    /// The lanes' numbers times 2, 4 and 8.
    pub lane_offsets: [[u32; 64]; 3],
}

/// A wave in the queue that generated code works through. The order is that of [`wavetank_machine::take_turns`].
#[repr(C, align(64))]
pub struct Entry {
    /// Null at the tail.
    pub next: *mut Entry,
    pub wave: *mut Wave,
    pub vectors: *mut u32,
    pub history: u64,
    /// The link where it goes on. Once it has left the queue, what its reason points to.
    pub pointer: usize,
    /// The operand of its last event: while it is queued, its clock.
    pub operand: u64,
    pub budget: u32,
    /// [`Reason::Turn`] while it is queued.
    pub reason: Reason,
}

/// A field of the [`Entry`] that a register points to.
macro_rules! entry {
    ($register:expr, $field:ident) => {
        $crate::host::Mem::at($register, std::mem::offset_of!($crate::runtime::layout::Entry, $field))
    };
}
pub(crate) use entry;

/// The addresses that one access in the code may use unchecked: those less than `limit` above `start`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Window {
    pub start: u64,
    pub limit: u64,
}

/// A field of the [`Header`].
macro_rules! header {
    ($field:ident) => {
        $crate::host::Mem::at(
            $crate::runtime::layout::CONTEXT,
            std::mem::offset_of!($crate::runtime::layout::Header, $field),
        )
    };
}
pub(crate) use header;

const VECTOR_BYTES: usize = 4 * MOST_LANES;
/// Room for one word of each lane of any wave.
pub const TEMPORARY_BYTES: usize = 256;

pub const MOST_SPILL_SLOTS: usize = 1 << 16;
pub const MOST_SCALAR_BYTES: usize = 1 << 21;
pub const MOST_TEMPORARIES: usize = 1 << 15;
pub const MOST_WINDOWS: usize = 1 << 19;

const HEATS: usize = 1 << 16;
const HISTORY_WAVES: usize = 32;
const HISTORY_LOADS: usize = 128;
const HISTORY_BYTES: usize = (HISTORY_LOADS + 9) * 64;

// The odd amounts keep the busiest parts out of each other's cache sets.
const SPILL_SLOTS: usize = size_of::<Header>() + 1280;
const SCALARS: usize = SPILL_SLOTS + MOST_SPILL_SLOTS * VECTOR_BYTES + 1536;
const TEMPORARIES: usize = SCALARS + MOST_SCALAR_BYTES + 512;
const HISTORIES: usize = TEMPORARIES + (MOST_TEMPORARIES + 15) * TEMPORARY_BYTES;
const FIRST_HEAT: usize = HISTORIES + HISTORY_WAVES * HISTORY_BYTES;
const WINDOWS: usize = FIRST_HEAT + 4 * HEATS;
/// The size of the working memory. Little of it is ever touched.
pub const BYTES: usize = WINDOWS + MOST_WINDOWS * size_of::<Window>();

/// Where the allocator keeps an evicted value.
pub fn spill_slot(number: usize, set: InstructionSet) -> Mem {
    Mem::at(CONTEXT, SPILL_SLOTS + number * 4 * set.lanes())
}

/// The offset in working memory of the addresses that a wave's loads last used, by its number within its workgroup.
pub fn histories(wave: u32) -> usize {
    HISTORIES + wave as usize % HISTORY_WAVES * HISTORY_BYTES
}

/// The slice's entry for one load, from the start of a wave's history in `base`. Loads may share an entry.
pub fn history_entry(base: Register, load: usize) -> Mem {
    Mem::at(base, load % HISTORY_LOADS * 64).indexed(BALLOT_BYTE, 8)
}

/// The word that a draft adds to each time it runs. Drafts may share one.
pub fn heat(draft: usize) -> Mem {
    Mem::at(CONTEXT, FIRST_HEAT + draft % HEATS * 4)
}

/// Where wave-shaped values wait for later phases.
pub fn scalar_slot(offset: usize) -> Mem {
    Mem::at(CONTEXT, SCALARS + offset)
}

/// The slice's part of a lane-shaped value that waits for later phases.
pub fn temporary(number: usize) -> Mem {
    Mem::at(CONTEXT, TEMPORARIES + number * TEMPORARY_BYTES).indexed(FIRST_LANE, 4)
}

/// The two fields of a [`Window`].
pub fn window(number: usize) -> (Mem, Mem) {
    let start = Mem::at(CONTEXT, WINDOWS + number * size_of::<Window>());
    (start, start.plus(offset_of!(Window, limit) as i64))
}

/// One of [`Header::staging`].
pub fn staging(number: usize) -> Mem {
    header!(staging).plus((number * VECTOR_BYTES) as i64)
}

/// Where a host register is while a slow path runs.
pub fn saved(register: Register) -> Mem {
    let (first, bytes) = match register {
        _ if register < XMM0 => (header!(saved_general), 8),
        _ if register < K0 => (header!(saved_vectors), VECTOR_BYTES),
        _ => (header!(saved_masks), 8),
    };
    first.plus((register.number() * bytes) as i64)
}

/// A guest register; for a vector one, the slice's part.
pub fn guest_register(reg: Reg, lanes: usize) -> Mem {
    match reg {
        Reg::Scalar(number) => Mem::at(WAVE, offset_of!(Wave, scalars) + 4 * usize::from(number)),
        Reg::Vector(number) => Mem::at(VECTORS, 4 * lanes * usize::from(number)),
    }
}

/// The address of the wave's scratch.
pub const SCRATCH_BASE: Mem = Mem::at(WAVE, offset_of!(Wave, scratch.base));
/// The size of each lane's scratch.
pub const SCRATCH_BYTES: Mem = Mem::at(WAVE, offset_of!(Wave, scratch.bytes_per_lane));
