//! The contract between translated code and its host.
//!
//! A kernel has two parameters: the address of a [control] block in the card's memory, and its [input] words.
//!
//! Guest addresses are the host's, so every global access is translated. A *window* is a range of guest memory that has
//! a copy on the card. Code looks in the window of the argument that the address comes from, or in the *slot* of the
//! address's 2 MiB. Then it looks in the list of all windows, and at last asks the host through the [mailbox].
//! The host adds a window, or refuses, which is a fault.

/// The kernel's name.
pub const ENTRY: &str = "wavetank";

/// The most registers that the compiler should give a function. A kernel states its own limit, and takes as many as
/// the greediest function that it calls; the rare paths must not cost it occupancy.
pub const FUNCTION_REGISTERS: u32 = 32;

/// The most registers that each thread can have, if a multiprocessor is to hold so many warps.
pub fn most_registers(warps: u32) -> u32 {
    /// What each quarter of a multiprocessor has for its warps.
    const QUARTER: u32 = 512;
    (QUARTER / warps.div_ceil(4) / 8 * 8).min(255)
}

/// The guest address of a copy of the dispatch packet, and [`KERNARG_OFFSET`] later of the kernel's arguments. No host
/// address is this high. As it is a constant, most loads of arguments become loads of parameters.
pub const ARGUMENTS: u64 = 0x8000_0000_0000;
pub const KERNARG_OFFSET: u64 = 256;
/// The guest address at which every wave sees its own scratch.
pub const SCRATCH: u64 = 0x9000_0000_0000;

/// The bytes that each saved register takes: a scalar's word, or a word for each lane.
pub const SAVED_ROW: usize = 256;

/// The scalar registers that a start block may read, and offsets in the `inputs` parameter.
pub mod input {
    /// Three registers: the block's position in its launch.
    pub const BLOCK: u16 = wavetank_ir::SCALAR_REGISTERS as u16;
    /// The wave's number in its workgroup.
    pub const WAVE: u16 = BLOCK + 3;
    /// From here on, registers hold the first [`WORD_COUNT`] words of the parameter.
    pub const WORDS: u16 = BLOCK + 4;
    pub const WORD_COUNT: usize = 64;
    /// The offset of [`Translation::literals`](crate::Translation::literals).
    pub const LITERALS: usize = 4 * WORD_COUNT;
    /// The [windows](crate::Assumption::window) of pointers among the arguments. Each is three 64-bit numbers: the
    /// first guest address, the size, and the card's address. Each that the kernel reads must be writable, and have
    /// whole pages and less than 4 GiB.
    pub const WINDOWS: usize = 1024;
    pub const WINDOW_COUNT: usize = 16;
    pub const WINDOW_BYTES: usize = 24;
    pub const LEAST_WINDOW: u64 = 4096;
    /// The offset of the first bytes at [`ARGUMENTS`](super::ARGUMENTS).
    pub const ARGUMENTS: usize = WINDOWS + WINDOW_COUNT * WINDOW_BYTES;
    /// The parameter's greatest size.
    pub const MOST_BYTES: usize = 4000;
}

/// Offsets in the control block, which starts a page.
pub mod control {
    /// The card's address of the [mailbox](super::mailbox).
    pub const MAILBOX: usize = 0;
    /// The card's address of scratch, which has a part for each warp of the launch.
    pub const SCRATCH: usize = 8;
    /// What to add to the card's clock to get the host's.
    pub const CLOCK_OFFSET: usize = 16;
    /// A word that is 1 while a thread uses the mailbox.
    pub const ASKING: usize = 24;
    /// A word: how many [`WINDOWS`] there are.
    pub const WINDOW_COUNT: usize = 28;
    /// A word that the host or a wave sets to make all waves end.
    pub const STOP: usize = 32;
    /// A [record](super::record).
    pub const RECORD: usize = 64;
    /// 64-bit counts of wave instructions. There are many, so that waves seldom meet at one.
    pub const COUNTS: usize = 256;
    pub const COUNT_STRIDE: usize = 64;
    pub const COUNTERS: usize = 128;
    /// The copy at [`ARGUMENTS`](super::ARGUMENTS), or else the saved LDS and then the saved registers.
    pub const DATA: usize = 12 << 10;
    pub const DATA_BYTES: usize = 1 << 20;
    /// Pairs of slots, for loads and for stores. A slot is four words: the low and high words of a guest address, a
    /// length that doesn't reach the next 1 GiB, and the signed distance in pages from the control block to the copy.
    pub const SLOTS: usize = DATA + DATA_BYTES;
    pub const SLOT_COUNT: usize = 1 << 15;
    pub const SLOT_SHIFT: u32 = 21;
    /// Each is four 64-bit numbers: the first guest address, the size, the card's address, and 1 if it is writable.
    pub const WINDOWS: usize = SLOTS + 32 * SLOT_COUNT;
    pub const MOST_WINDOWS: usize = 1 << 17;
    pub const BYTES: usize = WINDOWS + 32 * MOST_WINDOWS;
}

/// Offsets in the record of why the kernel stopped. Only the first warp to stop writes it.
pub mod record {
    /// A word: 1 more than the number of the [site](crate::StopSite), or 0 if nothing stopped it.
    pub const SITE: usize = 0;
    pub const LANE: usize = 4;
    /// 64 bits, which the site's [reason](crate::Reason) explains.
    pub const DETAIL: usize = 8;
    /// Three words.
    pub const BLOCK: usize = 16;
    pub const WAVE: usize = 28;
}

/// Offsets in a page of pinned host memory, and the values of its state.
pub mod mailbox {
    /// A guest address that lies in no window.
    pub const ADDRESS: usize = 0;
    pub const STATE: usize = 8;

    pub const GRANTED: u32 = 0;
    pub const WANTS_TO_READ: u32 = 1;
    pub const WANTS_TO_WRITE: u32 = 2;
    pub const REFUSED: u32 = 3;
}
