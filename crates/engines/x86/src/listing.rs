//! Shows what the JIT made, for those who tune it.

use std::fmt::{Arguments, Write as _};
use std::fs::File;
use std::io::Write as _;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use iced_x86::{Decoder, DecoderOptions, Instruction, OpKind};
use wavetank_interp::Guest;
use wavetank_ir::{Block, Frontend};
use wavetank_machine::{Cause, CodeCache, Pinned, Wave};

use crate::analysis::Variant;
use crate::analysis::patterns::Waiting;
use crate::host::{CodeMemory, InstructionSet};
use crate::translator::Translator;

/// The file that `WAVETANK_JIT_LISTING` names. Processes share it, so each block is appended in one write.
static LISTING: LazyLock<Option<File>> =
    LazyLock::new(|| append_to(Path::new(&std::env::var_os("WAVETANK_JIT_LISTING")?)));

/// With `WAVETANK_PERF_MAP` set, the file in which `perf` looks for the names of generated code.
static PERF_MAP: LazyLock<Option<File>> = LazyLock::new(|| {
    std::env::var_os("WAVETANK_PERF_MAP")?;
    append_to(Path::new(&format!("/tmp/perf-{}.map", std::process::id())))
});

fn append_to(path: &Path) -> Option<File> {
    let file = File::options().create(true).append(true).open(path);
    file.inspect_err(|error| eprintln!("wavetank: cannot write {}: {error}", path.display())).ok()
}

/// Whether blocks are named for `perf`.
pub fn wants_perf_map() -> bool {
    PERF_MAP.is_some()
}

/// Adds a block to the listing and the perf map, if they are wanted. Failing to is no reason to stop the program.
pub fn record(block: &Block, what: Arguments<'_>, code: Range<u64>, memory: &CodeMemory) {
    if let Some(mut file) = PERF_MAP.as_ref() {
        let (bytes, pc) = (code.end - code.start, block.location.pc);
        let line = format!("{:x} {bytes:x} block {pc:#x}: {what}\n", code.start);
        _ = file.write_all(line.as_bytes());
    }
    if let Some(mut file) = LISTING.as_ref() {
        let mut text = format!("code {:x} to {:x}: {what}\n{block}", code.start, code.end);
        for instruction in decode(memory, code) {
            _ = writeln!(text, "{:x}  {instruction}", instruction.ip());
        }
        _ = file.write_all(text.as_bytes());
    }
}

fn decode(memory: &CodeMemory, code: Range<u64>) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(64, memory.code(code.clone()), code.start, DecoderOptions::NONE).into_iter()
}

/// The hot code for the block that `wave` is about to run, one instruction a line. Nothing is run, so the CPU need not
/// have `set`. Host addresses read as 0, so the text is the same each time.
pub fn preview(
    frontend: Arc<dyn Frontend>,
    set: InstructionSet,
    wave: &mut Wave,
    lds: &mut [u8],
    memory: &Pinned<'_>,
) -> Result<String, Cause> {
    let epoch =
        CodeCache::new(frontend).epoch(|| Translator::new(set)).map_err(|error| Cause::Host(error.to_string()))?;
    let variant = Variant { location: wave.location, full_exec: wave.exec().count_ones() as usize == wave.lanes() };
    let (lds_bytes, mut translator) = (lds.len() as u64, epoch.translations());
    let guest = &mut Guest::of(wave, lds, memory);
    let (_, code) = translator.compile(variant, true, &epoch, Waiting { wave, guest, lds_bytes }, memory)?;
    let mut text = String::new();
    for mut instruction in decode(&translator.memory, code) {
        if instruction.is_ip_rel_memory_operand() {
            instruction.set_memory_displacement64(0);
        } else if instruction.op0_kind() == OpKind::NearBranch64 {
            instruction.set_near_branch64(0);
        } else if instruction.op1_kind() == OpKind::Immediate64 {
            instruction.set_immediate64(0);
        }
        _ = writeln!(text, "{instruction}");
    }
    Ok(text)
}
