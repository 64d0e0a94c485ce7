//! Fuses all waves of a short workgroup into one straight block.
//!
//! In a short kernel most instructions only work out addresses and masks, from the ids and the arguments. With a whole
//! workgroup in view the work-item ids are constants, so nearly all of that is done once, here:
//!
//! ```text
//! each wave:  i = group * 256 + v0;  if i < n: out[i] = in[i] * 2
//! fused:      guard n - group * 256 >= 256;  p = readable(in + group * 1024, 1024);  q = writable(out + ...)
//!             load p;  load p + 32;  ...  store q;  store q + 32;  ...
//! ```
//!
//! 1. `trace` follows one workgroup's waves to their ends, in the scheduler's order, and strings their blocks together.
//! 2. `forms` finds addresses, masks and branch conditions as a scalar plus a constant for each lane. `scalars` keeps
//!    the conditions under which that holds for other workgroups.
//! 3. `slices` writes a block that tests those conditions, and then does the work one host vector at a time.
//!
//! A workgroup that fails a test has had no effect yet. One whose branches depend on what it computes isn't fused.

mod accesses;
mod bitwise;
mod forms;
mod masks;
mod needs;
mod scalars;
mod slices;
mod trace;
mod wide_sums;

use std::rc::Rc;

use wavetank_ir::Block;
use wavetank_machine::{Outline, Pinned, Workgroup};

pub use self::trace::MOST_INSTRUCTIONS;
use crate::analysis::Variant;
use crate::analysis::tables::Table;

/// What lowering must know of a fused block. That block has one slice of lanes.
pub struct Fusion {
    pub tables: Vec<Table>,
    /// For each of its instructions.
    pub origins: Vec<Origin>,
    pub lds_bytes: u64,
    /// How many instructions the waves run in all.
    pub wave_instructions: u32,
}

/// The lanes that an access stands for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub wave: u32,
    pub first_lane: u32,
}

/// The workgroup to learn from, and what to make of it.
pub struct Sample<'a> {
    pub workgroup: &'a dyn Workgroup,
    pub memory: &'a Pinned<'a>,
    pub lds_bytes: u64,
    /// The lanes of a slice.
    pub width: usize,
    /// Whether to do without the guesses that a neighbouring workgroup could well prove wrong.
    pub is_cautious: bool,
}

/// The most ranges whose starts a preview leaves in the scalar tool registers, at two words each.
pub const MOST_PREVIEWED: usize = 32;

/// For a workgroup that a tool watches: a block that only tests the guards and finds where the ranges start.
pub struct Preview {
    pub block: (Block, Fusion),
    pub outline: Outline,
}

/// The fused block for workgroups like the sample, if they can have one and it is worth having. `lift` gives blocks
/// without their dead writes.
pub fn fuse(
    sample: &Sample<'_>,
    lift: impl FnMut(Variant) -> Option<Rc<Block>>,
) -> Option<((Block, Fusion), Option<Preview>)> {
    let mut trace = trace::follow(sample, lift)?;
    let outline = trace.accesses.outline().filter(|outline| outline.ranges.len() <= MOST_PREVIEWED);
    let outline = if sample.workgroup.is_watched() { Some(outline?) } else { None };
    let needs = needs::find(&mut trace)?;
    let preview = outline.map(|outline| Preview { block: slices::write_preview(&trace, &needs, sample), outline });
    Some((slices::write(&trace, &needs, sample)?, preview))
}
