//! Waits for loads. The numbers are those of the ISA manuals' sections on dependencies.

use std::collections::HashSet;

use anyhow::Result;
use wavetank_hazards::{HazardKind, Pending};
use wavetank_isa::Family::{self, *};

use crate::{BEFORE_GFX12, GFX9, GFX10_11, GFX12, code, expect, run};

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
    (BEFORE_GFX12, "WRITE; FLAT1; s_waitcnt vmcnt(0); USE1", ""),
    (&[Gfx90a], "APERTURE; flat_load_dword v1, v[8:9] glc; s_waitcnt vmcnt(0); USE1", "`s_waitcnt lgkmcnt(0)`"),
    // Images are in the same queue.
    (&[Gfx900], "LOAD1; image_load v2, v8, s[8:15] dmask:1; s_waitcnt vmcnt(1); USE1", ""),
    (&[Gfx900], "image_load v[0:1], v8, s[8:15] dmask:3; USE1", "`s_waitcnt vmcnt(0)`"),
    (GFX10_11, "image_atomic_swap v1, v8, s[8:15] dmask:1 dim:1D glc; USE1", "`s_waitcnt vmcnt(0)`"),
    (GFX10_11, "image_atomic_swap v1, v8, s[8:15] dmask:1 dim:1D; USE1", ""),
    (GFX10_11, "LOAD1; image_store v2, v8, s[8:15] dmask:1 dim:1D; s_waitcnt vmcnt(1); USE1", "`s_waitcnt vmcnt(0)`"),
    (GFX10_11, "LOAD1; image_load v2, [v8, v1], s[8:15] dmask:1 dim:2D", "`s_waitcnt vmcnt(0)`"),
    // RDNA's samples and other loads may write in either order, and gfx12 counts them apart.
    (GFX10_11, "LOAD1; image_sample_lz v1, v8, s[8:15], s[4:7] dmask:1 dim:1D", "`s_waitcnt vmcnt(0)`"),
    (&[Gfx120x], "image_sample_lz v1, v8, s[8:15], s[4:7] dmask:1 dim:1D; s_wait_loadcnt 0; USE1", "`s_wait_samplecnt 0`"),
    (&[Gfx120x], "image_sample_lz v1, v8, s[8:15], s[4:7] dmask:1 dim:1D; s_wait_samplecnt 0; USE1", ""),
    (&[Gfx120x], "image_load v1, v8, s[8:15] dmask:1 dim:1D; s_wait_samplecnt 0; USE1", "`s_wait_loadcnt 0`"),
    // A full counter stalls the wave.
    (GFX9, "READ1; 14*READ2; USE1", "`s_waitcnt lgkmcnt(14)`"),
    (GFX9, "READ1; 15*READ2; USE1", ""),
    (GFX10_11, "READ1; 62*READ2; USE1", "`s_waitcnt lgkmcnt(62)`"),
    (BEFORE_GFX12, "LOAD1; 63*LOAD2; USE1", ""),
    // Halves of a register are apart.
    (&[Gfx110x], "global_load_d16_hi_b16 v1, v[8:9], off; v_add_f16 v0.l, v1.l, v1.l", ""),
    (&[Gfx110x], "global_load_d16_hi_b16 v1, v[8:9], off; v_add_f16 v1.l, v2.l, v2.l", "`s_waitcnt vmcnt(0)`"),
    (&[Gfx110x], "global_load_d16_hi_b16 v1, v[8:9], off; v_add_f16 v0.l, v1.h, v1.l", "`s_waitcnt vmcnt(0)`"),
    (&[Gfx110x], "LOAD1; v_dual_mov_b32 v4, v0 :: v_dual_mov_b32 v5, v1", "`s_waitcnt vmcnt(0)`"),
    (&[Gfx110x], "s_sendmsg_rtn_b32 s1, sendmsg(MSG_RTN_GET_DOORBELL); s_mov_b32 s0, s1", "`s_waitcnt lgkmcnt(0)`"),
    (&[Gfx90a], "global_load_dword a1, v[8:9], off; USE1", ""),
    (GFX12, "LOAD1; LOAD2; STORE; s_wait_loadcnt 2; s_wait_dscnt 0; USE1", "`s_wait_loadcnt 1`"),
    (GFX12, "LOAD1; global_inv; s_wait_loadcnt 1; USE1", ""),
    (GFX12, "LOAD1; LOAD1", "`s_wait_loadcnt 0`"),
    (GFX12, "LOAD1; s_not_b32 exec_lo, exec_lo; LOAD1; READ2; READ2", ""),
    (GFX12, "s_barrier_signal_isfirst -1; s_cbranch_scc1 0", "`s_wait_kmcnt 0`"),
    (GFX12, "s_barrier_signal_isfirst -1; s_barrier_wait -1; s_cbranch_scc1 0", ""),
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

#[test]
fn each_wait_is_asked_for_exactly() -> Result<()> {
    Family::ALL.into_iter().try_for_each(|family| {
        let cases = WAITS.iter().filter(|case| case.0.contains(&family)).map(|case| (case.1.into(), case.2.into()));
        expect(family, HazardKind::Wait, &Vec::from_iter(cases))
    })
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
    let body = &code(
        Gfx90a,
        &["LOAD1; STORE; READ2; SCALAR1; WRITE; v_mfma_f32_4x4x1f32 a[0:3], v0, v0, a[0:3]; s_branch 0"],
    )?[0];
    let (mut pending, mut states) = (Pending::default(), HashSet::new());
    for _ in 0..100 {
        run(Gfx90a, body, &mut pending);
        states.insert(pending.clone());
    }
    assert!(states.len() <= 10, "{} states", states.len());
    Ok(())
}
