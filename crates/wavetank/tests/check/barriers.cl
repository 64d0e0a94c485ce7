// Kernels that need every one of their barriers. Each runs as workgroups of 256 work-items, on 4,096 words.

#define ITEM __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
// Keeps one barrier instruction for each barrier of the source.
#define ROLLED _Pragma("nounroll")

static void synchronize(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// The buffer starts as zeros, so the index is mixed in.
static uint input(global const uint* data, uint index) { return data[2048 + index] + index * 2654435761u; }

kernel void reduction(global uint* data) {
    local uint sums[256];
    sums[ITEM] = input(data, GROUP * 256 + ITEM);
    synchronize();
    ROLLED for (uint stride = 128; stride > 0; stride /= 2) {
        if (ITEM < stride) sums[ITEM] += sums[ITEM + stride];
        synchronize();
    }
    if (ITEM == 0) data[GROUP] = sums[0];
}

kernel void transpose(global uint* data) {
    local ushort tile[16][17];
    ROLLED for (uint step = 0; step < 3; step++) {
        uint index = (GROUP * 3 + step) * 256 + ITEM;
        tile[ITEM / 16][ITEM % 16] = input(data, index);
        synchronize();
        data[index] = tile[ITEM % 16][ITEM / 16];
        synchronize();
    }
}

kernel void gemm(global uint* data) {
    local float a[16][16], b[16][16];
    uint row = ITEM / 16, column = ITEM % 16;
    float sum = 0;
    ROLLED for (uint step = 0; step < 3; step++) {
        a[row][column] = input(data, (GROUP * 16 + row) * 48 + step * 16 + column);
        b[row][column] = input(data, 1536 - step * 256 + ITEM);
        synchronize();
        for (uint k = 0; k < 16; k++) sum += a[row][k] * b[k][column];
        synchronize();
    }
    data[GROUP * 256 + ITEM] = as_uint(sum);
}

kernel void scan(global uint* data) {
    local uint sums[256];
    sums[ITEM] = input(data, GROUP * 256 + ITEM);
    synchronize();
    ROLLED for (uint distance = 1; distance < 256; distance *= 2) {
        uint earlier = ITEM >= distance ? sums[ITEM - distance] : 0;
        synchronize();
        sums[ITEM] += earlier;
        synchronize();
    }
    data[GROUP * 256 + ITEM] = sums[ITEM];
}

kernel void histogram(global uint* data) {
    local uint bins[256];
    bins[ITEM] = 0;
    synchronize();
    __atomic_fetch_add(&bins[input(data, GROUP * 256 + ITEM) >> 24], 1, __ATOMIC_RELAXED);
    synchronize();
    data[GROUP * 256 + ITEM] = bins[ITEM];
}
