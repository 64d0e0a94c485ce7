//! gfx9's wait states. The numbers are those of the manuals' tables.

use anyhow::Result;
use wavetank_hazards::HazardKind;
use wavetank_isa::Family::{self, *};

use crate::{GFX9, GFX10_11, GFX94X, expect};

const HALF_4: &str = "v_mfma_f32_4x4x4f16 a[0:3], v[0:1], v[2:3], a[16:19]";
const HALF_16: &str = "v_mfma_f32_16x16x16f16 a[0:3], v[0:1], v[2:3], a[16:19]";
const HALF_32: &str = "v_mfma_f32_32x32x8f16 a[0:15], v[0:1], v[2:3], a[16:31]";
const SINGLE_16: &str = "v_mfma_f32_16x16x4f32 a[0:3], v0, v2, a[16:19]";
const DOUBLE_4: &str = "v_mfma_f64_4x4x4f64 a[0:1], v[0:1], v[2:3], a[0:1]";
const DOUBLE_16: &str = "v_mfma_f64_16x16x4f64 a[0:7], v[0:1], v[2:3], a[0:7]";
const ACCUMULATE: &str = "v_mfma_f32_16x16x16f16 a[0:3], v[0:1], v[2:3], a[0:3]";
const READ_RESULT: &str = "v_accvgpr_read_b32 v4, a0";
const STORE_RESULT: &str = "global_store_dword v[8:9], a0, off";
const DPP: &str = "v_mov_b32_dpp v0, v1 row_shr:1";
const COMPARE: &str = "v_cmp_eq_u32 vcc, v0, v1";
const DOT: &str = "v_dot2_f32_f16 v1, v2, v3, v1";

/// Two instructions, and the wait states between them.
#[rustfmt::skip]
const STATES: &[(&[Family], &str, &str, usize)] = &[
    (GFX9, "s_setreg_b32 hwreg(HW_REG_MODE), s0", "s_getreg_b32 s1, hwreg(HW_REG_MODE)", 2),
    (GFX9, "s_setreg_b32 hwreg(HW_REG_MODE), s0", "s_getreg_b32 s1, hwreg(HW_REG_STATUS)", 0),
    (GFX9, COMPARE, "v_mov_b32 v0, src_vccz", 5),
    (GFX9, COMPARE, "v_div_fmas_f32 v0, v1, v2, v3", 4),
    (GFX9, COMPARE, "v_addc_co_u32 v0, vcc, v1, v2, vcc", 0),
    (GFX9, "v_readfirstlane_b32 s0, v0", "v_readlane_b32 s1, v1, s0", 4),
    (GFX9, "v_readfirstlane_b32 s0, v0", "global_load_dword v1, v2, s[0:1]", 5),
    (&[Gfx90a], "v_readfirstlane_b32 s0, v0", "v_mov_b32 v1, s0", 0),
    (GFX94X, "v_readfirstlane_b32 s0, v0", "v_mov_b32 v1, s0", 2),
    (&[Gfx900, Gfx90a], "global_store_dwordx4 v[8:9], v[0:3], off", "v_mov_b32 v1, 0", 1),
    (GFX94X, "global_store_dwordx4 v[8:9], v[0:3], off", "v_mov_b32 v1, 0", 2),
    (GFX9, "global_store_dwordx2 v[8:9], v[0:1], off", "v_mov_b32 v1, 0", 0),
    (GFX94X, "global_store_dwordx4 v[8:9], v[0:3], off; s_waitcnt vmcnt(0)", "v_mov_b32 v1, 0", 0),
    (&[Gfx900, Gfx90a, Gfx942], "buffer_store_dwordx4 v[0:3], off, s[8:11], s0", "v_mov_b32 v1, 0", 0),
    // Measured on an MI350X, in llvm-project's pull request 197267.
    (&[Gfx950], "buffer_store_dwordx4 v[0:3], off, s[8:11], s0", "v_mov_b32 v1, 0", 1),
    (GFX9, "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 28, 1), 0", "v_mov_b32 v1, 0", 2),
    (GFX9, "s_setreg_b32 hwreg(HW_REG_MODE, 0, 4), s0", "v_mov_b32 v1, 0", 0),
    (GFX9, "s_setreg_b32 hwreg(HW_REG_TRAPSTS), s0", "s_rfe_b64 s[0:1]", 1),
    (GFX9, "s_mov_b32 m0, 0", "s_sendmsg sendmsg(MSG_INTERRUPT)", 1),
    (GFX9, "s_mov_b32 m0, 0", "s_movrels_b32 s0, s1", 1),
    (GFX9, "v_mov_b32 v1, 0", DPP, 2),
    (GFX10_11, "v_mov_b32 v1, 0", DPP, 0),
    (GFX9, "v_cmpx_eq_u32 vcc, v0, v1", DPP, 5),
    (GFX94X, "v_cmpx_eq_u32 vcc, v0, v1", "v_readfirstlane_b32 s0, v0", 4),
    (GFX94X, "v_mov_b32 v1, 0", "v_readfirstlane_b32 s0, v1", 1),
    (GFX94X, "v_rcp_f32 v1, v0", "USE1", 1),
    (GFX94X, "v_rcp_f32 v1, v0", "v_exp_f32 v0, v1", 0),
    (GFX94X, "v_mov_b32_sdwa v1, v0 dst_sel:WORD_1", "USE1", 1),
    (GFX94X, "v_mov_b32_sdwa v1, v0 dst_sel:WORD_1", "v_mov_b32_sdwa v1, v0 dst_sel:WORD_0 dst_unused:UNUSED_PRESERVE", 1),
    (GFX94X, "v_mov_b32_sdwa v1, v0 dst_sel:WORD_1", "v_mov_b32 v1, 0", 0),
    (GFX94X, "v_cvt_pk_fp8_f32 v1, v2, v3 op_sel:[0,0,1]", "v_cvt_pk_fp8_f32 v1, v2, v3", 1),
    (GFX94X, "v_cvt_sr_fp8_f32 v1, v2, v3 op_sel:[0,0,1,0]", "USE1", 1),
    (&[Gfx950], "v_mov_b32 v1, 0", "v_permlane32_swap_b32 v1, v2", 2),
    (&[Gfx90a, Gfx942], DOT, DOT, 0),
    (&[Gfx90a, Gfx942], DOT, "USE1", 3),
    (&[Gfx908, Gfx90a, Gfx942], "v_mov_b32 v1, 0", HALF_16, 2),
    (&[Gfx908, Gfx90a, Gfx942], "v_cmpx_eq_u32 vcc, v0, v1", HALF_16, 4),
    (&[Gfx908, Gfx90a, Gfx942, Gfx950], ACCUMULATE, ACCUMULATE, 0),
    (&[Gfx908], HALF_4, READ_RESULT, 4),
    (&[Gfx908], HALF_16, READ_RESULT, 10),
    (&[Gfx908], HALF_32, READ_RESULT, 18),
    (&[Gfx908], HALF_32, ACCUMULATE, 2),
    (&[Gfx908], HALF_32, "v_accvgpr_write_b32 a0, 0", 15),
    (&[Gfx908], HALF_32, "v_accvgpr_write_b32 a16, 0", 13),
    (&[Gfx908], "v_accvgpr_write_b32 a0, 0", ACCUMULATE, 1),
    (&[Gfx908], "v_accvgpr_write_b32 a0, 0", READ_RESULT, 3),
    (&[Gfx90a, Gfx942, Gfx950], HALF_4, READ_RESULT, 5),
    (&[Gfx90a], HALF_16, STORE_RESULT, 11),
    (&[Gfx90a], HALF_32, READ_RESULT, 19),
    (&[Gfx90a], HALF_32, ACCUMULATE, 16),
    (&[Gfx90a], HALF_32, "v_accvgpr_write_b32 a16, 0", 15),
    (&[Gfx942], HALF_16, READ_RESULT, 7),
    (&[Gfx942], HALF_32, STORE_RESULT, 11),
    (&[Gfx942], HALF_32, ACCUMULATE, 9),
    (&[Gfx942], HALF_16, "v_mfma_f32_16x16x16f16 a[4:7], a[0:1], v[2:3], 0", 7),
    (&[Gfx950], HALF_16, READ_RESULT, 8),
    (&[Gfx950], HALF_32, ACCUMULATE, 10),
    (GFX94X, SINGLE_16, READ_RESULT, 10),
    (&[Gfx90a, Gfx942, Gfx950], DOUBLE_4, DOUBLE_4, 4),
    (&[Gfx90a, Gfx942, Gfx950], DOUBLE_4, READ_RESULT, 6),
    (&[Gfx90a, Gfx942, Gfx950], DOUBLE_4, STORE_RESULT, 9),
    (&[Gfx90a, Gfx942, Gfx950], DOUBLE_16, STORE_RESULT, 18),
    (&[Gfx90a, Gfx942], DOUBLE_16, READ_RESULT, 11),
    (&[Gfx950], DOUBLE_16, READ_RESULT, 19),
];

#[test]
fn the_manuals_wait_states_are_enough_and_one_fewer_is_not() -> Result<()> {
    Family::ALL.into_iter().try_for_each(|family| {
        let mut cases = Vec::new();
        for &(_, first, second, states) in STATES.iter().filter(|case| case.0.contains(&family)) {
            let apart = |states| format!("{first}; {states}*s_nop 0; {second}");
            cases.push((apart(states), String::new()));
            cases.extend(states.checked_sub(1).map(|fewer| (apart(fewer), "`s_nop 0`".into())));
        }
        expect(family, HazardKind::Nop, &cases)
    })
}

#[test]
fn nops_and_a_busy_matrix_core_count_as_wait_states() -> Result<()> {
    let other = "v_mfma_f32_16x16x16f16 a[4:7], v[4:5], v[6:7], a[4:7]";
    let cases = [
        (format!("{HALF_32}; {READ_RESULT}"), "`s_nop 15` and `s_nop 2`".into()),
        (format!("{HALF_32}; s_nop 15; s_nop 2; {READ_RESULT}"), String::new()),
        (format!("{HALF_16}; s_nop 3; {READ_RESULT}"), "`s_nop 6`".into()),
        (format!("{HALF_16}; s_nop 6; v_mul_lo_u32 v5, v6, v7; {READ_RESULT}"), String::new()),
        (format!("v_mov_b32 v1, 0; {other}; {HALF_16}"), String::new()),
    ];
    expect(Gfx90a, HazardKind::Nop, &cases)
}
