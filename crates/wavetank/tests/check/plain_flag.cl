// Workgroups take turns by a plain counter, with a fence on each side of every access to it.
kernel void relay(global uint* data) {
    uint turn = __builtin_amdgcn_workgroup_id_x();
    while (data[0] < turn) __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
    data[64] += turn;
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
    data[0]++;
#ifndef LEAVES_FLAG_IN_CACHE
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
#endif
}
