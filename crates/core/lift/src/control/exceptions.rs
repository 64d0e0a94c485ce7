//! Arithmetic exceptions. No source says which flags each instruction sets, so they are not computed. A wave that
//! reads one that it may have set, or that enables a trap on one, is refused.

use wavetank_ir::{Aborted, Exit, Reg, Service, ServiceContext, Stop, scalar};
use wavetank_isa::Generation;

use crate::Context;

/// Invalid, denormal input, division by zero, overflow, underflow, inexact, and integer division by zero.
const ARITHMETIC: u32 = 0x7f;
/// Where MODE has the traps, before gfx12.
const TRAPS_IN_MODE: u32 = 12;
const TRAPS: &str = "traps on arithmetic exceptions, which are not implemented";

/// TRAPSTS, or gfx12's EXCP_FLAG_USER: what was last written there.
pub(super) const FLAGS: u16 = scalar::FIRST_SPARE;
/// gfx12's TRAP_CTRL.
pub(super) const TRAP_CONTROL: u16 = scalar::FIRST_SPARE + 2;

static READ_FLAGS: Service = Service { name: "s_getreg_b32", run: refuse_unknown_flags };
static SET_TRAPS: Service = Service { name: "s_setreg_b32", run: refuse_traps };

/// The instruction is floating-point arithmetic.
pub(crate) fn may_raise(c: &mut Context) {
    if c.generation() < Generation::Gfx12 && c.mode() >> TRAPS_IN_MODE & ARITHMETIC != 0 {
        return c.unsupported(&format!("MODE enables {TRAPS}"));
    }
    let all = c.u32(ARITHMETIC);
    c.write(Reg::Scalar(scalar::UNKNOWN_FLAGS), all);
}

/// The instruction has read the bits in `mask` of a hardware register's slot.
pub(super) fn after_read(c: &mut Context, slot: u16, mask: u32) {
    if slot == FLAGS && mask & ARITHMETIC != 0 {
        c.end_block(Exit::Service { service: &READ_FLAGS, immediate: mask.into(), next: c.next });
    }
}

/// The instruction has written them.
pub(super) fn after_write(c: &mut Context, slot: u16, mask: u32) {
    match slot {
        _ if mask & ARITHMETIC == 0 => {}
        FLAGS => {
            let before = c.read(Reg::Scalar(scalar::UNKNOWN_FLAGS));
            let after = c.and(before, u64::from(!mask));
            c.write(Reg::Scalar(scalar::UNKNOWN_FLAGS), after);
        }
        TRAP_CONTROL => c.end_block(Exit::Service { service: &SET_TRAPS, immediate: 0, next: c.next }),
        _ => {}
    }
}

fn refuse_unknown_flags(wave: &mut dyn ServiceContext, mask: u64) -> Result<(), Aborted> {
    // Flags are sticky, so one that was written as 1 is known.
    if wave.scalar(scalar::UNKNOWN_FLAGS) & !wave.scalar(FLAGS) & mask as u32 == 0 {
        return Ok(());
    }
    let why = "s_getreg_b32 (it reads exception flags after floating-point arithmetic, and those are not computed)";
    Err(wave.stop(Stop::Unsupported(why.into())))
}

fn refuse_traps(wave: &mut dyn ServiceContext, _: u64) -> Result<(), Aborted> {
    match wave.scalar(TRAP_CONTROL) & ARITHMETIC {
        0 => Ok(()),
        _ => Err(wave.stop(Stop::Unsupported(format!("s_setreg_b32 (it enables {TRAPS})")))),
    }
}
