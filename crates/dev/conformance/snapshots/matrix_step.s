// gfx90a: a step of an f16 GEMM. It fetches through a buffer descriptor while two products add to one accumulator.
again:
v_mfma_f32_16x16x16f16 a[0:3], v[4:5], v[6:7], a[0:3]
v_lshlrev_b32 v1, 4, v0
buffer_load_dwordx4 v[12:15], v1, s[8:11], s2 offen
v_mfma_f32_16x16x16f16 a[0:3], v[8:9], v[10:11], a[0:3]
s_waitcnt vmcnt(0)
ds_write_b128 v1, v[12:15]
s_sub_u32 s2, s2, 0x4000
s_cbranch_scc0 again
s_trap 2
