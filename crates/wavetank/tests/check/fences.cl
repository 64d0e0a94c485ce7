// Kernels that need every one of their fences and scopes. Each runs as 4 workgroups of 256 work-items, on 4,096 words.
// The buffer starts as zeros. Its first 64 words are for flags.

#define ITEM __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define GROUPS 4
#define ROLLED _Pragma("nounroll")

// A test switches these off one at a time.
#ifndef RELEASE
#define RELEASE __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent")
#endif
#ifndef ACQUIRE
#define ACQUIRE __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent")
#endif
#ifndef SCOPE
#define SCOPE __MEMORY_SCOPE_DEVICE
#endif

#define LOAD(address) __scoped_atomic_load_n(address, __ATOMIC_RELAXED, SCOPE)
#define STORE(address, value) __scoped_atomic_store_n(address, value, __ATOMIC_RELAXED, SCOPE)
#define ADD(address, value) __scoped_atomic_fetch_add(address, value, __ATOMIC_RELAXED, SCOPE)
#define SWAP(address, value) __scoped_atomic_exchange_n(address, value, __ATOMIC_RELAXED, SCOPE)

static void synchronize(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// Each workgroup waits for the next, which starts later. Only first waves take part, so no barrier stands in for a fence.
kernel void message(global uint* data) {
    if (ITEM >= 32) return;
    uint received = 0;
    if (GROUP != GROUPS - 1) {
        while (!LOAD(data + GROUP + 1)) __builtin_amdgcn_s_sleep(1);
        ACQUIRE;
        received = data[256 * (GROUP + 2) + ITEM];
    }
    data[256 * (GROUP + 1) + ITEM] = received + 1;
    RELEASE;
    if (ITEM == 0) STORE(data + GROUP, 1);
}

// The workgroup that finishes last adds up what all have left.
kernel void last(global uint* data) {
    local uint ticket;
    data[256 * (GROUP + 1) + ITEM] = GROUP + ITEM;
    synchronize();
    if (ITEM == 0) {
        RELEASE;
        ticket = ADD(data, 1);
        ACQUIRE;
    }
    synchronize();
    if (ticket != GROUPS - 1) return;
    uint sum = 0;
    ROLLED for (uint group = 0; group < GROUPS; group++) sum += data[256 * (group + 1) + 255 - ITEM];
    data[2048 + ITEM] = sum;
}

kernel void lock(global uint* data) {
    if (ITEM % 64 != 0) return;
    global uint* total = data + 64 + ITEM % 2;
    while (SWAP(data, 1)) __builtin_amdgcn_s_sleep(1);
    ACQUIRE;
    *total += GROUP + 1;
    RELEASE;
    STORE(data, 0);
}

// The last workgroup reads what the first wrote, but hears of it only through those in between.
kernel void relay(global uint* data) {
    if (ITEM >= 32) return;
    if (GROUP == 0) {
        data[256 + ITEM] = ITEM + 1;
        RELEASE;
    } else {
        while (!LOAD(data + GROUP - 1)) __builtin_amdgcn_s_sleep(1);
    }
    if (ITEM == 0) STORE(data + GROUP, 1);
    if (GROUP != GROUPS - 1) return;
    ACQUIRE;
    data[512 + ITEM] = data[256 + ITEM];
}

// Data that passes wholly through coherent accesses needs only a wait for its store.
kernel void coherent(global uint* data) {
    if (ITEM != 0) return;
    uint received = 0;
    if (GROUP != 0) {
        while (!LOAD(data + GROUP - 1)) __builtin_amdgcn_s_sleep(1);
        __asm__ volatile("" ::: "memory");
        received = LOAD(data + 256 * GROUP);
    }
    STORE(data + 256 * (GROUP + 1), received + 1);
#if defined(__GFX9__)
    __asm__ volatile("s_waitcnt vmcnt(0)" ::: "memory");
#elif defined(__GFX12__)
    __asm__ volatile("s_wait_storecnt 0" ::: "memory");
#else
    __asm__ volatile("s_waitcnt_vscnt null, 0" ::: "memory");
#endif
    STORE(data + GROUP, 1);
}

// A workgroup's waves exchange values through global memory.
kernel void exchange(global uint* data) {
    global uint* own = data + 256 * (GROUP + 1);
    own[ITEM] = ITEM + GROUP;
    synchronize();
    own[2048 + ITEM] = own[255 - ITEM];
}

// The first wave hands data to the last through LDS, with a flag there.
kernel void handover(global uint* data) {
    local uint flag, values[32];
    if (ITEM == 0) flag = 0;
    synchronize();
    if (ITEM < 32) {
        values[ITEM] = ITEM + GROUP;
        __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
        if (ITEM == 0) __scoped_atomic_store_n(&flag, 1, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP);
    } else if (ITEM >= 224) {
        while (!__scoped_atomic_load_n(&flag, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_WRKGRP)) __builtin_amdgcn_s_sleep(1);
        data[256 * (GROUP + 1) + ITEM] = values[ITEM - 224];
    }
}
