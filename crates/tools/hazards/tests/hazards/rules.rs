//! The rules that LLVM 22's recogniser cannot vouch for: those of the manuals, and those that later LLVMs added.

use anyhow::Result;
use wavetank_hazards::Pending;
use wavetank_isa::Family::{self, *};

use crate::{code, run};

const MIXED: &str = "v_wmma_bf16f32_16x16x32_bf16 v[48:51], v[16:23], v[24:31], v[32:39]";
const SHORT: &str = "v_wmma_f32_16x16x64_fp8_fp8 v[32:39], v[16:23], v[24:31], v[32:39]";
const FOUR_BY_EIGHT: &str =
    "v_wmma_f32_16x16x128_f8f6f4 v[32:39], v[16:23], v[0:15], v[32:39] matrix_a_fmt:MATRIX_FMT_FP4";
const CHAINED: &str = "v_wmma_f16_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]; s_nop 7";

/// What comes first, what cures the hazard, and what comes second.
#[rustfmt::skip]
const CASES: &[(Family, &str, &str, &str)] = &[
    (Gfx900, "s_mov_b32 vcc_lo, 0", "s_mov_b64 vcc, vcc", "s_cbranch_vccz 0"),
    (Gfx900, "ds_write_b32 v0, v1 gds", "s_waitcnt expcnt(0)", "v_mov_b32 v1, 0"),
    (Gfx110x, CHAINED, "v_nop", "v_wmma_f32_16x16x16_f16 v[24:31], v[0:7], v[16:23], v[24:31]"),
    (Gfx110x, "lds_direct_load v1; lds_direct_load v2", "s_waitcnt expcnt(1)", "USE1"),
    (Gfx110x, "v_mov_b32 v0, v1", "s_waitcnt_depctr depctr_va_vdst(0)", "lds_direct_load v1 wait_vdst:1"),
    (Gfx110x, "WRITE", "s_waitcnt_depctr depctr_vm_vsrc(0)", "lds_direct_load v7"),
    (Gfx120x, "ds_direct_load v1", "s_wait_expcnt 0", "USE1"),
    (Gfx120x, "s_setprio 1", "s_nop 0", "s_getreg_b32 s0, hwreg(HW_REG_STATE_PRIV)"),
    (Gfx1250, "s_setreg_b32 hwreg(HW_REG_MODE, 0, 4), s0", "s_nop 0", "s_set_vgpr_msb 0"),
    // llvm-project's issue 222932, and its pull requests 183573 and 186269.
    (Gfx1250, MIXED, "4*v_nop", "v_mov_b32 v39, 0"),
    (Gfx1250, FOUR_BY_EIGHT, "4*v_nop", "v_mov_b32 v0, 0"),
    (Gfx1250, MIXED, "4*v_nop", "v_dual_mov_b32 v0, 0 :: v_dual_mov_b32 v49, 0"),
    (Gfx1250, MIXED, "4*v_nop", "v_exp_f32 v0, v48"),
    (Gfx1250, SHORT, "v_nop", "v_mov_b32 v0, v32"),
];

#[test]
fn each_hazard_is_found_and_its_cure_is_accepted() -> Result<()> {
    for &(family, first, cure, second) in CASES {
        let programs = code(family, &[&format!("{first}; {second}"), &format!("{first}; {cure}; {second}")])?;
        let found = Vec::from_iter(programs.iter().map(|code| run(family, code, &mut Pending::default()).len()));
        assert_eq!(found, [1, 0], "{family}: {first}; {second}");
    }
    Ok(())
}
