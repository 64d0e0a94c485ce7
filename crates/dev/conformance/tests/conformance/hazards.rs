//! The rules for missing waits and wait states. The numbers are those of the ISA manuals' sections on dependencies.

use std::collections::HashSet;

use anyhow::{Result, anyhow};
use wavetank_conformance::hazards::{Mutation, Outcome, mutate};
use wavetank_conformance::{Setting, assemble};
use wavetank_hazards::{Hazard, HazardKind, Pending, advance};
use wavetank_ir::Location;
use wavetank_isa::Family::{self, *};

const GFX9: &[Family] = &[Gfx900, Gfx906, Gfx908, Gfx90a, Gfx942, Gfx950];
const GFX94X: &[Family] = &[Gfx942, Gfx950];
const GFX10_11: &[Family] = &[Gfx101x, Gfx103x, Gfx110x, Gfx115x];
const BEFORE_GFX12: &[Family] = &[Gfx900, Gfx90a, Gfx950, Gfx101x, Gfx103x, Gfx110x, Gfx115x];
const GFX12: &[Family] = &[Gfx120x, Gfx1250];

/// Instructions that the cases name by one word.
const WORDS: &[(&str, &str)] = &[
    ("LOAD1", "global_load_dword v1, v[8:9], off"),
    ("LOAD2", "global_load_dword v2, v[8:9], off"),
    ("STORE", "global_store_dword v[8:9], v7, off"),
    ("READ1", "ds_read_b32 v1, v8"),
    ("READ2", "ds_read_b32 v2, v8"),
    ("WRITE", "ds_write_b32 v8, v7"),
    ("FLAT1", "flat_load_dword v1, v[8:9]"),
    ("APERTURE", "s_mov_b64 s[4:5], src_shared_base"),
    ("SCALAR1", "s_load_dword s1, s[8:9], 0"),
    ("SCALAR2", "s_load_dword s2, s[8:9], 0"),
    ("USE1", "v_mov_b32 v0, v1"),
    ("DMA", "buffer_load_dword v8, s[8:11], 0 offen lds"),
];

/// Code, and the wait that its one hazard asks for, or nothing if it is right.
#[rustfmt::skip]
const WAITS: &[(&[Family], &str, &str)] = &[
    (BEFORE_GFX12, "LOAD1; USE1", "`s_waitcnt vmcnt(0)`"),
    (BEFORE_GFX12, "LOAD1; v_mov_b32 v1, 0", "`s_waitcnt vmcnt(0)`"),
    (BEFORE_GFX12, "LOAD1; LOAD2; s_waitcnt vmcnt(1); USE1", ""),
    (BEFORE_GFX12, "LOAD1; LOAD2; s_waitcnt vmcnt(2) lgkmcnt(0); USE1", "`s_waitcnt vmcnt(1)`"),
    (BEFORE_GFX12, "LOAD1; 20*LOAD2; s_waitcnt vmcnt(20); USE1", ""),
    (BEFORE_GFX12, "LOAD1; 20*LOAD2; s_waitcnt vmcnt(21); USE1", "`s_waitcnt vmcnt(20)`"),
    // Stores have their own counter from gfx10.
    (GFX9, "LOAD1; STORE; s_waitcnt vmcnt(1); USE1", ""),
    (GFX10_11, "LOAD1; STORE; s_waitcnt vmcnt(1); s_waitcnt_vscnt null, 0; USE1", "`s_waitcnt vmcnt(0)`"),
    (GFX10_11, "LOAD1; s_waitcnt_vmcnt null, 0; USE1", ""),
    // One load may overwrite another only in the same queue.
    (BEFORE_GFX12, "LOAD1; LOAD1; READ2; READ2", ""),
    (BEFORE_GFX12, "LOAD1; READ1", "`s_waitcnt vmcnt(0)`"),
    (BEFORE_GFX12, "SCALAR1; SCALAR1", "`s_waitcnt lgkmcnt(0)`"),
    (BEFORE_GFX12, "APERTURE; FLAT1; FLAT1", "`s_waitcnt vmcnt(0)` and `s_waitcnt lgkmcnt(0)`"),
    // Scalar loads return in any order, among themselves and against LDS.
    (BEFORE_GFX12, "SCALAR1; SCALAR2; s_waitcnt lgkmcnt(1); s_mov_b32 s0, s1", "`s_waitcnt lgkmcnt(0)`"),
    (BEFORE_GFX12, "READ1; SCALAR1; s_waitcnt lgkmcnt(1); USE1", "`s_waitcnt lgkmcnt(0)`"),
    (BEFORE_GFX12, "SCALAR1; READ1; WRITE; s_waitcnt lgkmcnt(1); USE1", ""),
    (BEFORE_GFX12, "s_load_dwordx2 vcc, s[8:9], 0; s_cbranch_vccz 0", "`s_waitcnt lgkmcnt(0)`"),
    // A flat load is on both counters, but one that cannot reach LDS is done with the first.
    (BEFORE_GFX12, "APERTURE; FLAT1; s_waitcnt vmcnt(0); USE1", "`s_waitcnt lgkmcnt(0)`"),
    (BEFORE_GFX12, "FLAT1; s_waitcnt vmcnt(0); USE1", ""),
    (BEFORE_GFX12, "FLAT1; s_waitcnt lgkmcnt(0); USE1", "`s_waitcnt vmcnt(0)`"),
    (&[Gfx90a], "APERTURE; flat_load_dword v1, v[8:9] glc; s_waitcnt vmcnt(0); USE1", ""),
    // A full counter stalls the wave.
    (GFX9, "READ1; 14*READ2; USE1", "`s_waitcnt lgkmcnt(14)`"),
    (GFX9, "READ1; 15*READ2; USE1", ""),
    (GFX10_11, "READ1; 62*READ2; USE1", "`s_waitcnt lgkmcnt(62)`"),
    (BEFORE_GFX12, "LOAD1; 63*LOAD2; USE1", ""),
    // Halves of a register are apart.
    (&[Gfx110x], "global_load_d16_hi_b16 v1, v[8:9], off; v_add_f16 v1.l, v1.l, v1.l", ""),
    (&[Gfx110x], "global_load_d16_hi_b16 v1, v[8:9], off; v_add_f16 v0.l, v1.h, v1.l", "`s_waitcnt vmcnt(0)`"),
    (&[Gfx110x], "LOAD1; v_dual_mov_b32 v4, v0 :: v_dual_mov_b32 v5, v1", "`s_waitcnt vmcnt(0)`"),
    (&[Gfx110x], "s_sendmsg_rtn_b32 s1, sendmsg(MSG_RTN_GET_DOORBELL); s_mov_b32 s0, s1", "`s_waitcnt lgkmcnt(0)`"),
    (&[Gfx90a], "global_load_dword a1, v[8:9], off; USE1", ""),
    (GFX12, "LOAD1; LOAD2; STORE; s_wait_loadcnt 2; s_wait_dscnt 0; USE1", "`s_wait_loadcnt 1`"),
    (GFX12, "LOAD1; global_inv; s_wait_loadcnt 1; USE1", ""),
    (GFX12, "LOAD2; READ2", "`s_wait_loadcnt 0`"),
    (GFX12, "READ1; READ2; s_wait_loadcnt_dscnt 0x1; USE1", ""),
    (GFX12, "READ1; s_wait_loadcnt_dscnt 0x1; s_wait_kmcnt 0; USE1", "`s_wait_dscnt 0`"),
    (GFX12, "SCALAR1; s_wait_dscnt 0; s_mov_b32 s0, s1", "`s_wait_kmcnt 0`"),
    (&[Gfx1250], "s_set_vgpr_msb 0x40; LOAD1; s_set_vgpr_msb 0x4000; USE1", ""),
    (&[Gfx1250], "s_set_vgpr_msb 0x40; LOAD1; s_set_vgpr_msb 0x4001; USE1", "`s_wait_loadcnt 0`"),
    // LDS.
    (GFX9, "DMA; s_barrier; READ1", "`s_waitcnt vmcnt(0)`"),
    (GFX9, "DMA; DMA; s_waitcnt vmcnt(1); s_barrier; READ1", ""),
    (&[Gfx1250], "global_load_async_to_lds_b32 v7, v[8:9], off; s_wait_loadcnt 0; READ1", "`s_wait_asynccnt 0`"),
    (&[Gfx1250], "global_load_async_to_lds_b32 v7, v[8:9], off; v_mov_b32 v7, 0; s_wait_asynccnt 0; READ1", ""),
    (BEFORE_GFX12, "WRITE; READ1", ""),
    (BEFORE_GFX12, "WRITE; s_barrier; READ1", "`s_waitcnt lgkmcnt(0)` before the barrier"),
    (BEFORE_GFX12, "WRITE; s_waitcnt lgkmcnt(0); s_barrier; WRITE; s_barrier; READ1", ""),
    (GFX12, "WRITE; s_barrier_signal -1; s_barrier_wait -1; READ1", "`s_wait_dscnt 0` before the barrier"),
];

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
    (GFX9, "buffer_store_dwordx4 v[0:3], off, s[8:11], s0", "v_mov_b32 v1, 0", 0),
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

fn setting(family: Family) -> Setting {
    Setting { family, wave_size: family.representative().default_wave_size() }
}

/// Assembles programs whose instructions are separated by `;`, and may be repeated: `3*LOAD1`.
fn code(family: Family, programs: &[&str]) -> Result<Vec<Vec<u8>>> {
    let line = |text: &str| {
        let (count, text) = text.split_once('*').map_or((1, text), |(count, text)| (count.parse().unwrap(), text));
        format!("{}\n", WORDS.iter().find(|word| word.0 == text).map_or(text, |word| word.1)).repeat(count)
    };
    let texts: Vec<String> = programs.iter().map(|program| program.split("; ").map(line).collect()).collect();
    let assembled = assemble(setting(family), &Vec::from_iter(texts.iter().map(String::as_str)))?;
    assembled.into_iter().zip(programs).map(|(it, text)| it.map_err(|why| anyhow!("{family}: {text}: {why}"))).collect()
}

fn run(family: Family, code: &[u8], pending: &mut Pending) -> Vec<Hazard> {
    advance(setting(family).target(), Location::entry(0x100, setting(family).lanes(), 0), code, pending)
}

/// Checks that each program has one hazard of that kind whose help has the text, or none if there is no text.
fn expect(family: Family, kind: HazardKind, cases: &[(String, String)]) -> Result<()> {
    let programs = code(family, &Vec::from_iter(cases.iter().map(|case| case.0.as_str())))?;
    for (code, (text, help)) in programs.iter().zip(cases) {
        let found = run(family, code, &mut Pending::default());
        assert_eq!(found.len(), usize::from(!help.is_empty()), "{family}: {text}: {found:#?}");
        assert!(found.iter().all(|it| it.kind == kind && it.help.contains(help)), "{family}: {text}: {found:#?}");
    }
    Ok(())
}

#[test]
fn each_wait_is_asked_for_exactly() -> Result<()> {
    Family::ALL.into_iter().try_for_each(|family| {
        let cases = WAITS.iter().filter(|case| case.0.contains(&family)).map(|case| (case.1.into(), case.2.into()));
        expect(family, HazardKind::Wait, &Vec::from_iter(cases))
    })
}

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

#[test]
fn only_a_vector_instruction_separates_chained_wmmas() -> Result<()> {
    let first = "v_wmma_f16_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]";
    let second = "v_wmma_f32_16x16x16_f16 v[24:31], v[0:7], v[16:23], v[24:31]";
    let cases = [
        (format!("{first}; s_nop 7; {second}"), "`v_nop`".into()),
        (format!("{first}; v_nop; {second}"), String::new()),
        (format!("{first}; {first}"), String::new()),
    ];
    expect(Gfx110x, HazardKind::Nop, &cases)
}

#[test]
fn a_wave_has_the_registers_that_hardware_rounds_its_descriptor_up_to() -> Result<()> {
    // The descriptor's fields for vector registers, scalar registers and `accum_offset`; the last that fits, and the next.
    let cases = [
        (Gfx900, [1, 0, 0], "v_mov_b32 v7, 0", "v_mov_b32 v0, v8"),
        (Gfx900, [0, 2, 0], "s_mov_b64 s[30:31], vcc", "s_mov_b32 s32, 0"),
        (Gfx908, [1, 0, 0], "v_accvgpr_write_b32 a7, 0", "v_accvgpr_write_b32 a8, 0"),
        (Gfx90a, [1, 0, 2], "v_mov_b32 v11, 0", "v_mov_b32 v12, 0"),
        (Gfx90a, [1, 0, 2], "v_accvgpr_write_b32 a3, 0", "ds_read_b64 a[4:5], v0"),
        (Gfx101x, [0, 0, 0], "v_mov_b32 v7, s105", "v_mov_b32 v8, 0"),
        (Gfx103x, [0, 0, 0], "v_mov_b32 v15, 0", "v_mov_b32 v16, 0"),
        (Gfx110x, [0, 0, 0], "v_mov_b32 v23, 0", "v_mov_b32 v24, 0"),
        (Gfx120x, [0, 0, 0], "s_alloc_vgpr 64; v_mov_b32 v63, 0", "v_mov_b32 v63, 0; v_mov_b32 v64, 0"),
        (Gfx1250, [15, 0, 0], "v_mov_b32 v255, 0", "s_set_vgpr_msb 0x40; v_mov_b32 v0, 0"),
    ];
    for (family, [vectors, scalars, accum_offset], fits, overruns) in cases {
        let rsrc = [vectors | scalars << 6, 0, accum_offset];
        let start = Pending::at_entry(setting(family).target(), setting(family).wave_size, rsrc);
        let kinds = |code: &Vec<u8>| Vec::from_iter(run(family, code, &mut start.clone()).iter().map(|it| it.kind));
        let found = Vec::from_iter(code(family, &[fits, overruns])?.iter().map(kinds));
        assert_eq!(found, [vec![], vec![HazardKind::Register]], "{family}: {overruns}");
    }
    Ok(())
}

#[test]
fn a_hazard_names_both_instructions_across_blocks() -> Result<()> {
    let blocks = code(Gfx90a, &["s_nop 0; global_load_dwordx4 v[0:3], v[8:9], off", "v_mov_b32 v4, v1"])?;
    let mut pending = Pending::default();
    assert_eq!(run(Gfx90a, &blocks[0], &mut pending), []);
    let found = run(Gfx90a, &blocks[1], &mut pending);
    assert_eq!((found[0].earlier_pc, found[0].pc), (0x104, 0x100));
    assert_eq!(found[0].summary, "v1 is read while a load to it is outstanding");
    Ok(())
}

#[test]
fn a_loop_that_never_waits_has_few_states() -> Result<()> {
    let body = &code(Gfx90a, &[&format!("LOAD1; STORE; READ2; SCALAR1; WRITE; {ACCUMULATE}; s_branch 0")])?[0];
    let (mut pending, mut states) = (Pending::default(), HashSet::new());
    for _ in 0..100 {
        run(Gfx90a, body, &mut pending);
        states.insert(pending.clone());
    }
    assert!(states.len() <= 10, "{} states", states.len());
    Ok(())
}

#[test]
fn compiled_kernels_are_silent_and_their_mutants_are_found() -> Result<()> {
    let all = [Mutation::RemovedWait, Mutation::WeakenedWait, Mutation::ShortenedNop];
    for family in Family::ALL {
        let tally = mutate(family, 0)?;
        let found = tally.count(&all, Outcome::Found);
        assert!(found >= 50 && tally.misses.len() * 25 <= found, "{family}: {found} found; {:#?}", tally.misses);
    }
    Ok(())
}
