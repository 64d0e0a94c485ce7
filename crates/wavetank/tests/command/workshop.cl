#define ITEM __builtin_amdgcn_workitem_id_x()
#define BARRIER __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")

static inline float square(float x) {
    return x * x; // square
}

// Each workgroup of 128 writes the squares of 0 to 127 backwards, plus its own number.
kernel void mirror(global float* out) {
    local float tile[128];
    uint group = __builtin_amdgcn_workgroup_id_x();
    tile[ITEM] = square(ITEM); // fill
    BARRIER;
    out[group * 128 + ITEM] = tile[127 - ITEM] + group; // store
}

// The workgroup that runs last wins.
kernel void last(global uint* out) {
    *out = __builtin_amdgcn_workgroup_id_x();
}

kernel void endless(global volatile uint* flag) {
    while (*flag == 0) {}
}

kernel void rounds(global volatile uint* out, uint count) {
    _Pragma("nounroll") for (uint round = 0; round < count; round++)
        *out = round; // round
}
