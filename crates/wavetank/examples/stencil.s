; y[i] = x[i] + x[i + 1] + x[i + 2], in workgroups of 64. The arguments are y and x.
.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
.text
.globl stencil
.p2align 8
.type stencil,@function
stencil:
    s_load_dwordx4 s[4:7], s[0:1], 0
    v_lshl_add_u32 v0, s2, 6, v0
    v_lshlrev_b32 v0, 2, v0
    s_waitcnt lgkmcnt(0)
    global_load_dword v1, v0, s[6:7]
    global_load_dword v2, v0, s[6:7] offset:4
    global_load_dword v3, v0, s[6:7] offset:8
    s_waitcnt vmcnt(0)
    v_add_f32 v1, v1, v2
    v_add_f32 v1, v1, v3
    global_store_dword v0, v1, s[4:5]
    s_endpgm

.rodata
.p2align 6
.amdhsa_kernel stencil
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_kernarg_size 16
    .amdhsa_next_free_vgpr 4
    .amdhsa_next_free_sgpr 8
    .amdhsa_accum_offset 4
.end_amdhsa_kernel
