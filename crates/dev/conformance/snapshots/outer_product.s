// gfx1100: a step of an f32 GEMM, from LDS.
v_and_b32 v1, 7, v0
v_lshlrev_b32 v1, 4, v1
v_and_b32 v2, 24, v0
again:
ds_load_b128 v[4:7], v1
ds_load_b64 v[8:9], v2 offset:512
s_waitcnt lgkmcnt(0)
v_dual_fmac_f32 v10, v4, v8 :: v_dual_fmac_f32 v11, v5, v9
v_dual_fmac_f32 v12, v5, v8 :: v_dual_fmac_f32 v13, v4, v9
v_dual_fmac_f32 v14, v6, v8 :: v_dual_fmac_f32 v15, v7, v9
v_dual_fmac_f32 v16, v7, v8 :: v_dual_fmac_f32 v17, v6, v9
s_add_i32 s2, s2, -1
s_cmp_lg_u32 s2, 0
s_cbranch_scc1 again
s_trap 2
