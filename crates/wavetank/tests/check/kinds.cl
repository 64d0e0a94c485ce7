// Each kernel has one bug if BUG is 1, and is correct if it is 0. Those named `correct_*` are always correct.
// They run as 2 workgroups of 128 work-items unless the test says otherwise, on a buffer of zeros.

#define ITEM __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define INDEX (GROUP * 128 + ITEM)
#define ROLLED _Pragma("clang loop unroll(disable) vectorize(disable) interleave(disable)")
#define ADD(address, value) __scoped_atomic_fetch_add(address, value, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE)
#define SWAP_IF(address, old, new) \
    __scoped_atomic_compare_exchange_n(address, old, new, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE)

typedef _Float16 halves4 __attribute__((ext_vector_type(4)));
typedef _Float16 halves16 __attribute__((ext_vector_type(16)));

static void synchronize(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

kernel void beside_atomics(global uint* data) {
    if (ITEM != 0) return;
    uint ticket = ADD(data, 1);
    if (BUG) data[64 + ticket / 1000] += ticket + 1;
    else ADD(data + 64, ticket + 1);
    ADD(data + 1, 1);
}

kernel void lanes_of_one_store(global uint* data) { data[256 + GROUP * 128 + (BUG ? data[INDEX] + ITEM / 2 : ITEM)] = ITEM; }

kernel void after_many_barriers(global uint* data) {
    ROLLED for (int round = 0; round < 300; round++) synchronize();
    data[INDEX] = ITEM;
    if (!BUG) synchronize();
    data[256 + INDEX] = data[GROUP * 128 + 127 - ITEM];
}

kernel void flag_never_cleared(global uint* data) {
    local uint flag;
    if (ITEM == 0) *(volatile local uint*)&flag = 0;
    if (!BUG) synchronize();
    if (ITEM == 0) *(volatile local uint*)&flag = 1;
    if (ITEM == 127) while (!*(volatile local uint*)&flag) __builtin_amdgcn_s_sleep(1);
}

kernel void shared_by_lanes(global uint* data) {
    local uint first[128], second[128];
    second[ITEM] = first[ITEM] = ITEM;
    synchronize();
    data[256 + INDEX] = first[ITEM + data[0] + BUG] + second[127 - ITEM];
}

kernel void shared_by_index(global uint* data) {
    local uint wide[192], narrow[128];
    narrow[ITEM] = wide[ITEM] = ITEM;
    data[INDEX] = BUG ? 200 : 100;
    synchronize();
    uint far = wide[data[INDEX ^ 1]];
    data[256 + INDEX] = far + narrow[127 - ITEM];
}

kernel void private_by_loop(global uint* data) {
    uint first[300], second[300];
    ROLLED for (uint at = 0; at < data[0] + 300; at++) second[at] = first[at] = at;
    uint sum = 0;
    ROLLED for (uint at = 0; at < data[0] + 300 + BUG; at++) sum += first[at] + second[at];
    data[256 + INDEX] = sum;
}

// Many reads through one register are checked as one. Only the last of them meets the other wave's write.
kernel void many_reads(global uint* data) {
    local uint tile[1024];
    ROLLED for (uint at = ITEM; at < 1024; at += 128) tile[at] = at;
    synchronize();
    volatile local uint* column = tile + ITEM % 8;
    uint sum = 0;
    if (ITEM < 64) {
        _Pragma("unroll") for (uint row = 0; row < 8; row++) sum += column[64 * row];
    } else if (ITEM == 64) {
        ROLLED for (uint turn = 0; turn < 50; turn++) sum += ((volatile global uint*)data)[1024 + turn];
        tile[64 * 7 + (BUG ? 7 : 8)] = sum;
    }
    data[INDEX] = sum;
}

kernel void many_reads_of_too_little(global uint* data) {
    local uint tile[1024];
    ROLLED for (uint at = ITEM; at < 64 * 7 + 8 - BUG; at += 128) tile[at] = at;
    synchronize();
    volatile local uint* column = tile + ITEM % 8;
    uint sum = 0;
    _Pragma("unroll") for (uint row = 0; row < 8; row++) sum += column[64 * row];
    data[INDEX] = sum;
}

kernel void inactive_lanes(global uint* data) {
    if (BUG && ITEM % 32 >= 20) return;
    int other = __builtin_amdgcn_ds_bpermute((ITEM ^ 16) * 4, data[INDEX] + 5);
    data[256 + INDEX] = other < 3 ? other : 3;
}

kernel void through_lds_twice(global uint* data) {
    local uint source[128], copy[128];
    if (!BUG || ITEM != 77) source[ITEM] = ITEM;
    synchronize();
    copy[ITEM] = source[127 - ITEM];
    synchronize();
    data[INDEX] = copy[ITEM ^ 64] * 3;
}

// The grid is large enough to be fused, and only one late workgroup goes wrong.
kernel void late_race(global uint* data) {
    uint shift = data[GROUP];
    data[32768 + INDEX] = ITEM + 1;
    if (BUG && GROUP == 15000) data[32768 + INDEX - 128 + shift] = 0;
}

kernel void wrapping_race(global uint* data) { data[(GROUP % (BUG ? 15000 : 20000)) * 128 + ITEM] = INDEX; }

kernel void late_overrun(global uint* data) { data[INDEX + (BUG ? 32769 : 32768)] = INDEX; }

#ifdef __gfx942__
// Rows of A from 8 on are never written. The bug keeps their results.
kernel void matrix_rows(global float* data) {
    local halves4 a[128];
    if (ITEM % 16 < 8) a[ITEM] = (halves4)(_Float16)ITEM;
    synchronize();
    float4 d = __builtin_amdgcn_mfma_f32_16x16x16f16(*(volatile local halves4*)&a[ITEM], (halves4)1, (float4)0, 0, 0, 0);
    if (BUG || ITEM % 64 < 32) data[INDEX] = d.x;
}

kernel void load_to_lds(global uint* data) {
    local uint tiles[2][64];
    if (ITEM >= 64) return;
    uint sum = 0, address = (uint)(size_t)tiles + 4 * ITEM, value;
    __builtin_amdgcn_global_load_lds(data + ITEM, tiles[0], 4, 0, 0);
    __asm__ volatile("s_waitcnt vmcnt(0)" ::: "memory");
    ROLLED for (uint turn = 0; turn < 4; turn++) {
        __builtin_amdgcn_global_load_lds(data + 64 * turn + ITEM, tiles[~turn & 1], 4, 0, 0);
        __asm__ volatile("s_waitcnt vmcnt(%2)\n ds_read_b32 %0, %1\n s_waitcnt lgkmcnt(0)"
                         : "=v"(value) : "v"(address + 256 * (turn & 1)), "n"(1 + BUG) : "memory");
        sum += value;
    }
    data[1024 + INDEX] = sum;
}

kernel void read_in_flight(global uint* data) {
    local uint tile[128];
    uint value;
    tile[ITEM] = ITEM;
    synchronize();
    __asm__ volatile("ds_read_b32 %0, %1\n s_waitcnt lgkmcnt(%3)\n s_barrier\n ds_write_b32 %2, %1\n s_waitcnt lgkmcnt(0)"
                     : "=&v"(value) : "v"(tile + 127 - ITEM), "v"(tile + ITEM), "n"(BUG) : "memory");
    data[INDEX] = value;
}

kernel void parked_lanes(global uint* data) {
    local uint tile[128];
    uint address = ITEM % 2 ? (uint)(size_t)(tile + ITEM) : BUG ? -4 : 0xf00000;
    __asm__ volatile("ds_write_b32 %0, %0\n s_waitcnt lgkmcnt(0)" :: "v"(address) : "memory");
}

kernel void torn_flag(global uint* data) {
    global ulong* flag = (global ulong*)(data + data[0] + 16 - BUG);
    if (INDEX == 0) __scoped_atomic_store_n(flag, 1, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
    if (INDEX == 128) while (!__scoped_atomic_load_n(flag, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE)) {}
}
#endif

#ifdef __gfx1100__
kernel void unreplicated(global float* data) {
    halves16 a = (_Float16)(ITEM % (BUG ? 32 : 16));
    data[INDEX] = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, a, (float8)0)[0];
}
#endif

#ifdef __gfx1250__
// Two pairs of waves each meet at a named barrier. The bug reads from the other pair.
kernel void named_barriers(global uint* data) {
    local uint tile[128];
    local __amdgpu_named_workgroup_barrier_t low, high;
    if (ITEM == 0) __builtin_amdgcn_s_barrier_init(&low, 2), __builtin_amdgcn_s_barrier_init(&high, 2);
    tile[ITEM] = 0;
    synchronize();
    tile[ITEM] = ITEM + 1;
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    if (__builtin_amdgcn_readfirstlane(ITEM) < 64) {
        __builtin_amdgcn_s_barrier_join(&low), __builtin_amdgcn_s_barrier_signal_var(&low, 2);
    } else {
        __builtin_amdgcn_s_barrier_join(&high), __builtin_amdgcn_s_barrier_signal_var(&high, 2);
    }
    __builtin_amdgcn_s_barrier_wait(1);
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
    data[INDEX] = tile[ITEM ^ (BUG ? 64 : 32)];
}
#endif

kernel void correct_lock_in_lds(global uint* data) {
    local uint lock, total;
    if (ITEM == 0) lock = total = 0;
    synchronize();
    if (ITEM % 64 == 0) {
        while (__scoped_atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_WRKGRP)) {}
        total += ITEM + 1;
        __scoped_atomic_store_n(&lock, 0, __ATOMIC_RELEASE, __MEMORY_SCOPE_WRKGRP);
    }
    synchronize();
    data[INDEX] = total;
}

kernel void correct_update_loop(global uint* data) {
    uint old = data[ITEM % 2];
    while (!SWAP_IF(data + ITEM % 2, &old, old * 3 + 1)) {}
}

kernel void correct_sum_of_inactive_lanes(global uint* data) {
    if (ITEM % 32 >= 20) return;
    data[256 + INDEX] = ITEM + __builtin_amdgcn_ds_bpermute((ITEM ^ 16) * 4, data[INDEX] + 5);
}

kernel void correct_padding(global uint* data) {
    typedef struct { uchar tag; ulong value; } Padded;
    local Padded staged[128];
    staged[ITEM].tag = ITEM, staged[ITEM].value = ITEM;
    synchronize();
    ((global Padded*)data)[INDEX] = staged[127 - ITEM];
}

kernel void correct_equal_stores(global uint* data) { data[data[1 + ITEM]] = 7 + data[256 + INDEX]; }

// These run as 64 workgroups. Each work-item has an even word of its own, far from its neighbours'.
#define SCATTERED(index) (16384 + (index) * 40503 % 32768 * 2)

kernel void gather_then_store(global uint* data) {
    data[INDEX] = data[SCATTERED(INDEX)];
    if (INDEX == 8191) data[SCATTERED(5) + !BUG] = 1;
}

kernel void store_then_gather(global uint* data) {
    if (INDEX == 0) data[SCATTERED(8000) + !BUG] = 1;
    data[INDEX] = data[SCATTERED(INDEX)];
}

kernel void gather_then_scatter(global uint* data) {
    uint old = data[SCATTERED(INDEX)];
    if (!BUG || GROUP != 0) synchronize();
    data[SCATTERED(GROUP * 128 + 127 - ITEM)] = old + 1;
}
