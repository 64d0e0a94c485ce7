// Builds without the HIP headers or device libraries.
#define kernel extern "C" __attribute__((global)) void
#define device __attribute__((device))
#define shared __attribute__((shared))
#define item(axis) __builtin_amdgcn_workitem_id_##axis()
#define group(axis) __builtin_amdgcn_workgroup_id_##axis()
#define block(axis) __builtin_amdgcn_workgroup_size_##axis()
#define grid(axis) __builtin_amdgcn_grid_size_##axis()

device void barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
device unsigned load(unsigned* word) { return __atomic_load_n(word, __ATOMIC_ACQUIRE); }
device unsigned add(unsigned* word, unsigned value) { return __atomic_fetch_add(word, value, __ATOMIC_ACQ_REL); }

kernel empty() {}

// Each work-item adds its coordinates to its own element.
kernel ids(unsigned* out) {
    unsigned x = group(x) * block(x) + item(x), y = group(y) * block(y) + item(y), z = group(z) * block(z) + item(z);
    out[(z * grid(y) + y) * grid(x) + x] += 1 << 30 | z << 20 | y << 10 | x;
}

// The same for workgroups of 8x4x2, of which the last may be partial.
kernel partial_ids(unsigned* out, unsigned width, unsigned height) {
    unsigned x = group(x) * 8 + item(x), y = group(y) * 4 + item(y), z = group(z) * 2 + item(z);
    out[(z * height + y) * width + x] += 1 << 30 | z << 20 | y << 10 | x;
}

// Reverses the first `count` ids through dynamic LDS. The other waves leave before the barrier.
kernel reverse(unsigned* out, unsigned count) {
    extern shared unsigned staged[];
    if (item(x) >= count) return;
    staged[item(x)] = group(x) * count + item(x);
    barrier();
    out[group(x) * count + item(x)] = staged[count - 1 - item(x)];
}

device __attribute__((noinline)) unsigned sum_down(unsigned* from, unsigned depth) {
    unsigned here = *from + 1;
    return depth == 0 ? here : sum_down(&here, depth - 1) + here;
}

// A private array that lives across a barrier, and recursion through pointers to scratch.
kernel stack(unsigned* out, unsigned pick) {
    unsigned id = group(x) * block(x) + item(x);
    volatile unsigned own[32];
    for (unsigned i = 0; i < 32; i++) own[i] = id * 32 + i;
    barrier();
    unsigned start = own[pick];
    out[id] = sum_down(&start, pick);
}

// Workgroups take turns from the last to the first, so all must become resident.
kernel countdown(unsigned* turn, unsigned* order, unsigned groups) {
    if (item(x) == 0) {
        while (load(turn) != groups - 1 - group(x)) {}
        order[load(turn)] = group(x);
        add(turn, 1);
    }
    barrier();
}

// The wait counts its rounds, so its registers never repeat.
kernel meet_counting(unsigned* arrived, unsigned* rounds, unsigned groups) {
    add(arrived, 1);
    unsigned round = 1;
    while (load(arrived) < groups) round++;
    rounds[group(x)] = round;
}

kernel wait_for(unsigned* flag) {
    add(flag + 1, 1);
    while (load(flag) == 0) __builtin_amdgcn_s_sleep(1);
}

kernel raise_flag(unsigned* flag) { add(flag, 1); }

#if defined(__gfx90a__) || defined(__gfx1100__)
kernel gws_init(unsigned waves) { __builtin_amdgcn_ds_gws_init(waves - 1, 0); }

kernel gws_rounds(unsigned* count, unsigned* seen, unsigned waves) {
    for (unsigned round = 0; round < 3; round++) {
        add(count, 1);
        __builtin_amdgcn_ds_gws_barrier(waves - 1, 0);
        seen[round * waves + group(x)] = load(count);
        __builtin_amdgcn_ds_gws_barrier(waves - 1, 0);
    }
}
#endif

#ifdef __gfx1250__
// Each workgroup sees that its whole cluster has arrived.
kernel cluster_meet(unsigned* arrived, unsigned* seen) {
    unsigned* count = arrived + __builtin_amdgcn_cluster_id_x();
    add(count, 1);
    __builtin_amdgcn_s_cluster_barrier();
    seen[group(x)] = load(count);
}
#endif

kernel interrupt(unsigned id) { __builtin_amdgcn_s_sendmsg(1, id); }

template <class T> __attribute__((global)) void stray(T* out, long far) {
    out[group(x) == 2 && item(x) == 70 ? far : item(x)] = 1; // the stray store
}
template __attribute__((global)) void stray<int>(int*, long);

kernel give_up() { __builtin_trap(); }
kernel garbage() { asm volatile(".long 0xffffffff, 0xffffffff"); }

// As in rocSOLVER's Cholesky: all waves read a word just after a barrier, and one overwrites it a little later.
template <class Word> device void read_then_overwrite(Word* word, float* out) {
    if (item(x) == 0) *word = 400;
    barrier();
    float root = __builtin_sqrtf(*word);
    if (item(x) == 0) *word = root;
    out[1 + item(x)] = root;
}
kernel early_lds_reads(float* out) {
    shared volatile float word;
    read_then_overwrite(&word, out);
}
kernel early_global_reads(float* out) { read_then_overwrite((volatile float*)out, out); }

// The other way round: the last wave stores at once, and the others load after a long computation.
template <class Word, class Work> device void compute_then_read(Word* word, float* out, Work work) {
    if (__builtin_amdgcn_readfirstlane(item(x)) >= 192) *word = 20;
    else work();
    float seen = *word;
    out[1 + item(x)] = seen;
}
device void spin() { asm volatile("s_movk_i32 s40, 5\n1: s_sub_u32 s40, s40, 1\ns_cbranch_scc0 1b" ::: "s40", "scc"); }
kernel late_first_read(float* out) {
    compute_then_read((volatile float*)out, out, [] { asm volatile(".rept 200\ns_nop 0\n.endr"); });
}
kernel late_second_read(float* out) {
    shared volatile float word;
    if (item(x) == 0) word = 0;
    barrier();
    (void)(float)word;
    compute_then_read(&word, out, spin);
}

// Early reads many times over, with one wave far busier than the others, so that their slices end at different places.
kernel repeated_early_reads(unsigned* wrong, unsigned rounds) {
    shared volatile unsigned word, busywork;
    for (unsigned round = 1; round <= rounds; round++) {
        if (item(x) == round % 3 * 100)
            for (unsigned step = 0; step < round % 7; step++) busywork = step;
        if (item(x) == 0) word = round;
        barrier();
        if (word != round) *wrong = round;
        if (item(x) == 0) word = busywork >> 8;
        barrier();
    }
}

// A wave that counts as it waits must not keep the one that it waits for from running.
kernel count_while_waiting(unsigned* flag) {
    if (item(x) < 64) {
        unsigned count = 0;
        while (load(flag) == 0) asm volatile("" : : "v"(count++));
    } else {
        for (int step = 0; step < 10000; step++) asm volatile("");
        add(flag, 1);
    }
}

kernel dies(unsigned* out) { out[group(x)] = __builtin_amdgcn_s_getreg(3 << 11 | 20); }

// The device library finds its heap here, in version 5 of the hidden arguments.
kernel allocates(unsigned* out) { *out = ((unsigned**)__builtin_amdgcn_implicitarg_ptr())[12][6]; }
