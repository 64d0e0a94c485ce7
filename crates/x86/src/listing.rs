//! Shows what the JIT made, for those who tune it.

use std::fmt::Write as _;
use std::fs::File;
use std::io::Write as _;
use std::ops::Range;
use std::sync::LazyLock;

use iced_x86::{Decoder, DecoderOptions};
use wavetank_ir::Block;

use crate::analysis::Variant;
use crate::host::CodeMemory;

/// The file that `WAVETANK_JIT_LISTING` names. Processes share it, so each block is appended in one write.
static LISTING: LazyLock<Option<File>> = LazyLock::new(|| {
    let path = std::env::var_os("WAVETANK_JIT_LISTING")?;
    let file = File::options().create(true).append(true).open(&path);
    file.inspect_err(|error| eprintln!("wavetank: cannot write the JIT listing {}: {error}", path.display())).ok()
});

/// Appends a block's IR and hot code to the listing, if one is wanted.
pub fn record(block: &Block, variant: Variant, code: Range<u64>, memory: &CodeMemory) {
    let Some(mut file) = LISTING.as_ref() else { return };
    let (exec, count) = (if variant.full_exec { "full" } else { "partial" }, block.instructions.len());
    let mut text = format!("code {:x} to {:x}: {count} instructions, {exec} EXEC\n{block}", code.start, code.end);
    for instruction in Decoder::with_ip(64, memory.code(code.clone()), code.start, DecoderOptions::NONE) {
        _ = writeln!(text, "{:x}  {instruction}", instruction.ip());
    }
    // An incomplete listing is no reason to stop the program.
    _ = file.write_all(text.as_bytes());
}
