//! Tells lanes that a branch has masked off from lanes that are no work-items at all.
//!
//! A compiler that gives each lane a thread saves EXEC at a branch, and brings the lanes back from that copy. Code that
//! gives each wave a thread, as GCC's does, sets EXEC to a constant whenever it wants more lanes.

use wavetank_isa::{Instruction, Role, Target, Value, WaveSize, decode, sgpr};
use wavetank_machine::Pinned;

const CODE_BYTES: usize = 1024;

/// Whether the next instruction that writes EXEC sets it to a constant.
pub fn sets_lanes_outright(pc: u64, target: Target, lanes: usize, memory: &Pinned) -> bool {
    let wave_size = if lanes == 64 { WaveSize::Wave64 } else { WaveSize::Wave32 };
    let code = memory.code(pc, CODE_BYTES).unwrap_or_default();
    let mut rest = &code[..];
    while let Ok(instruction) = decode(target, wave_size, rest) {
        if writes_exec(&instruction) {
            let source = instruction.source(0).map(|it| it.value);
            return instruction.name().starts_with("s_mov_b")
                && matches!(source, Some(Value::InlineInt(_) | Value::Literal(_)));
        }
        rest = &rest[usize::from(instruction.size)..];
    }
    false
}

fn writes_exec(instruction: &Instruction) -> bool {
    ["exec_b", "v_cmpx"].iter().any(|part| instruction.name().contains(part))
        || instruction.operand(Role::Dst).is_some_and(|it| it.value == Value::Sgpr(sgpr::EXEC_LO))
}
