// gfx1100: y[i] += 2 * x[i], with 64-bit pointers in every lane.
v_lshl_or_b32 v0, s15, 8, v0
v_mov_b32 v1, 0
v_lshlrev_b64 v[0:1], 2, v[0:1]
v_add_co_u32 v2, vcc_lo, s4, v0
v_add_co_ci_u32 v3, vcc_lo, s5, v1, vcc_lo
v_add_co_u32 v0, vcc_lo, s6, v0
v_add_co_ci_u32 v1, vcc_lo, s7, v1, vcc_lo
global_load_b32 v2, v[2:3], off
global_load_b32 v3, v[0:1], off
s_waitcnt vmcnt(0)
v_fmac_f32 v3, 2.0, v2
global_store_b32 v[0:1], v3, off
s_endpgm
