// gfx90a: lanes leave a loop one by one.
again:
v_cmp_lt_u32 vcc, 1, v0
s_and_b64 exec, exec, vcc
v_lshrrev_b32 v0, 1, v0
v_add_u32 v1, 1, v1
s_cbranch_execnz again
s_trap 2
