// Kernels for the checks of `--engine cuda`. Each takes a buffer and a number.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define ITEM __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define INDEX (GROUP * 64 + ITEM)
#define KERNEL(name) kernel __attribute__((amdgpu_flat_work_group_size(1, 1024))) void name(global uint* data, long number)

static void meet(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// Each work-item says which lane it is, and how many its wave and its workgroup have.
KERNEL(census) {
  local uint members;
  constant ushort* packet = (constant ushort*)__builtin_amdgcn_dispatch_ptr();
  uint x = GROUP * packet[2] + ITEM;
  uint y = __builtin_amdgcn_workgroup_id_y() * packet[3] + __builtin_amdgcn_workitem_id_y();
  uint z = __builtin_amdgcn_workgroup_id_z() * packet[4] + __builtin_amdgcn_workitem_id_z();
  members = 0;
  meet();
  __atomic_fetch_add(&members, 1, __ATOMIC_RELAXED);
  meet();
  uint lane = __builtin_amdgcn_mbcnt_hi(-1, __builtin_amdgcn_mbcnt_lo(-1, 0));
  data[(z * 16 + y) * 256 + x] += lane | __builtin_popcountl(__builtin_amdgcn_ballot_w64(true)) << 8 | members << 16;
}

typedef uint4 __attribute__((aligned(1))) Unaligned;

// Copies 16 bytes a work-item from a byte offset to the start, or back.
KERNEL(load_from) { ((global uint4*)data)[ITEM] = ((global Unaligned*)((global char*)data + number))[ITEM]; }
KERNEL(store_to) { ((global Unaligned*)((global char*)data + number))[ITEM] = ((global uint4*)data)[ITEM] + 1; }

KERNEL(trap) {
  if (INDEX == number) __builtin_trap();
}

KERNEL(endless) {
  while (((volatile global uint*)data)[0] != number) {
  }
}

// Reaches a buffer that no argument points to.
KERNEL(add_through_pointer) { (*(global uint* global*)data)[INDEX] += number; }

// The interrupt, which is never sent, keeps it on the CPU.
KERNEL(double_on_the_cpu) {
  if (number < 0) __builtin_amdgcn_s_sendmsg(1, 0);
  data[INDEX] *= 2;
}

static __attribute__((noinline)) uint fibonacci(uint n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

KERNEL(stack) {
  volatile uint own[64];
  for (uint index = 0; index < 64; index++) own[index] = INDEX * index;
  if (GROUP % 512 == 511) data[GROUP / 512 * 64 + ITEM] = own[(ITEM + number) % 64] + fibonacci(ITEM % 8);
}

// Each workgroup waits for the one before it, and adds to its row.
KERNEL(relay) {
  global atomic_uint* turn = (global atomic_uint*)data;
  while (__opencl_atomic_load(turn, memory_order_acquire, memory_scope_device) != GROUP + number) {
  }
  data[64 + INDEX + 64] = data[64 + GROUP * 64 + (ITEM + 1) % 64] + ITEM;
  meet();
  if (ITEM == 0) __opencl_atomic_store(turn, GROUP + 1 + number, memory_order_release, memory_scope_device);
}

#ifdef __gfx942__
// A lane has 4 halves of A, 4 of B, and 16 floats of C, which D replaces.
KERNEL(product) {
  global uint* own = data + 32 * INDEX;
  global float16* sums = (global float16*)(own + 16);
  *sums = __builtin_amdgcn_mfma_f32_32x32x8f16(*(global half4*)own, *(global half4*)(own + 2), *sums, 0, 0, 0);
}
#endif

#if defined(__gfx90a__) || defined(__gfx942__)
#define LANES 64
#define SQUARE 32
#define STEP 8
#define MOST_DOWN 4
typedef half4 Operand;
typedef float16 Sum;
#define MULTIPLY_ADD(a, b, sum) __builtin_amdgcn_mfma_f32_32x32x8f16(a, b, sum, 0, 0, 0)
#elif defined(__GFX11__) || defined(__GFX12__)
#define LANES 32
#define SQUARE 16
#define STEP 16
#define MOST_DOWN 6
typedef float8 Sum;
#ifdef __GFX11__
typedef half16 Operand;
#define MULTIPLY_ADD __builtin_amdgcn_wmma_f32_16x16x16_f16_w32
#else
typedef half8 Operand;
#define MULTIPLY_ADD __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12
#endif
#endif

#ifdef LANES
#define UNROLLED _Pragma("unroll")
#define PRODUCTS(name) kernel __attribute__((reqd_work_group_size(4 * LANES, 1, 1))) void name(global uint* data, long number)

// Sums the products of `rounds` panels, by way of LDS. products.rs describes the data.
static inline __attribute__((always_inline)) void multiply(global uint* data, uint rounds, local half (*panel)[32],
                                                           uint down, uint across, bool is_indexed) {
  const uint wave = ITEM / LANES, lane = ITEM % LANES, first = lane / SQUARE * vec_step(Operand) % STEP;
  const uint row = is_indexed ? data[lane] : lane % SQUARE, column = is_indexed ? data[64 + lane] : lane % SQUARE;
  Sum sums[MOST_DOWN][4] = {0};
  for (uint round = 1; round <= rounds; round++) {
    for (uint at = ITEM; at < 1024; at += 4 * LANES) ((local uint4*)panel)[at] = ((global uint4*)data)[1024 * round + at];
    meet();
    UNROLLED for (uint k = 0; k < 32; k += STEP)
      UNROLLED for (uint y = 0; y < down; y++)
        UNROLLED for (uint x = 0; x < across; x++)
          sums[y][x] = MULTIPLY_ADD(*(local Operand*)&panel[(y + wave) * SQUARE % 128 + row][k + first],
                                    *(local Operand*)&panel[128 + x * SQUARE + column][k + first], sums[y][x]);
    meet();
  }
  UNROLLED for (uint y = 0; y < down; y++)
    UNROLLED for (uint x = 0; x < across; x++) ((global Sum*)(data + 16384))[(y * across + x) * 4 * LANES + ITEM] = sums[y][x];
}

PRODUCTS(plain_products) {
  local half panel[256][32] __attribute__((aligned(32)));
  multiply(data, number, panel, 2, 2, false);
}

PRODUCTS(indexed_products) {
  local half panel[256][32] __attribute__((aligned(32)));
  multiply(data, number, panel, 2, 2, true);
}

PRODUCTS(many_products) {
  local half panel[256][32] __attribute__((aligned(32)));
  multiply(data, number, panel, MOST_DOWN, 4, false);
}
#endif
