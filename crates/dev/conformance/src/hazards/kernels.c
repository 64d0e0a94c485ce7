// Kernels whose waits the mutation test takes out.

#define KERNEL __attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(1, 256))) void
#define GLOBAL __attribute__((address_space(1)))
#define CONSTANT __attribute__((address_space(4)))
#define LDS static __attribute__((address_space(3), loader_uninitialized))
#define ITEM __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()

typedef float float_x4 __attribute__((ext_vector_type(4))), float_x16 __attribute__((ext_vector_type(16)));
typedef _Float16 half_x2 __attribute__((ext_vector_type(2))), half_x4 __attribute__((ext_vector_type(4)));
typedef _Float16 half_x8 __attribute__((ext_vector_type(8)));
typedef double double_x4 __attribute__((ext_vector_type(4)));

static inline void synchronize(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

KERNEL tiled_product(const GLOBAL float *a, const GLOBAL float *b, GLOBAL float *c, int n) {
  LDS float left[16][16], right[16][16];
  int x = ITEM % 16, y = ITEM / 16;
  float sum = 0;
  for (int tile = 0; tile < n; tile += 16) {
    left[y][x] = a[(GROUP * 16 + y) * n + tile + x];
    right[y][x] = b[(tile + y) * n + x];
    synchronize();
    for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
    synchronize();
  }
  c[(GROUP * 16 + y) * n + x] = sum;
}

KERNEL stencil(const GLOBAL float_x4 *in, GLOBAL float_x4 *out, const CONSTANT float *weights, int n) {
  for (int row = 0; row < n; row++) {
    float_x4 sum = 0;
    for (int k = 0; k < 8; k++) sum += weights[row * 8 + k] * in[(row + k) * n + ITEM];
    out[row * n + ITEM] = sum / weights[row];
  }
}

KERNEL chase(int **starts, GLOBAL int *out, GLOBAL int *total) {
  LDS int near[256];
  near[ITEM] = total[ITEM];
  int *next = ITEM % 2 ? starts[ITEM] : (int *)near, steps = 0;
  for (; *next != 0; steps++) next += *next;
  out[__atomic_fetch_add(total + steps % 4, steps, __ATOMIC_RELAXED)] = steps;
}

KERNEL narrow(const GLOBAL _Float16 *in, const GLOBAL unsigned char *index, GLOBAL half_x2 *out) {
  half_x2 pair = {in[index[ITEM]], in[index[ITEM + 256]]};
  out[ITEM] = pair * pair + out[ITEM];
}

KERNEL across_lanes(GLOBAL int *data) {
  int value = data[ITEM];
  value += __builtin_amdgcn_update_dpp(0, value, 0x111, 15, 15, 0);
  value *= __builtin_amdgcn_update_dpp(0, value, 0x112, 15, 15, 0);
  value += __builtin_amdgcn_ds_bpermute(4 * (ITEM ^ 5), value);
  int lane = __builtin_amdgcn_readfirstlane(value);
  data[ITEM] = __builtin_amdgcn_readlane(value, lane);
}

#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
#define PRODUCT(name, input, result, builtin)                                                    \
  KERNEL name(const GLOBAL input *in, GLOBAL result *out, int n) {                               \
    result sum = out[ITEM];                                                                      \
    for (int k = 0; k < n; k++) sum = builtin(in[k * n + ITEM] * 3, in[k + ITEM], sum, 0, 0, 0); \
    out[ITEM] = builtin(in[ITEM], in[ITEM], sum + sum, 0, 0, 0);                                 \
  }
PRODUCT(single_4, float, float_x4, __builtin_amdgcn_mfma_f32_4x4x1f32)
PRODUCT(single_16, float, float_x4, __builtin_amdgcn_mfma_f32_16x16x4f32)
PRODUCT(single_32, float, float_x16, __builtin_amdgcn_mfma_f32_32x32x2f32)
PRODUCT(half_4, half_x4, float_x4, __builtin_amdgcn_mfma_f32_4x4x4f16)
PRODUCT(half_16, half_x4, float_x4, __builtin_amdgcn_mfma_f32_16x16x16f16)
PRODUCT(half_32, half_x4, float_x16, __builtin_amdgcn_mfma_f32_32x32x8f16)
PRODUCT(half_blocks, half_x4, float_x16, __builtin_amdgcn_mfma_f32_16x16x4f16)
#ifndef __gfx908__
PRODUCT(double_4, double, double, __builtin_amdgcn_mfma_f64_4x4x4f64)
PRODUCT(double_16, double, double_x4, __builtin_amdgcn_mfma_f64_16x16x4f64)
#endif
#ifdef __gfx950__
PRODUCT(deep_16, half_x8, float_x4, __builtin_amdgcn_mfma_f32_16x16x32_f16)
PRODUCT(deep_32, half_x8, float_x16, __builtin_amdgcn_mfma_f32_32x32x16_f16)
#endif
#endif

KERNEL softmax(const GLOBAL float_x4 *in, GLOBAL float_x4 *out) {
  float_x4 x = in[ITEM];
  for (int k = 0; k < 4; k++) x[k] = __builtin_amdgcn_exp2f(x[k]);
  out[ITEM] = x * __builtin_amdgcn_rcpf(x.x + x.y + x.z + x.w);
}

#ifdef __gfx1250__
typedef float float_x8 __attribute__((ext_vector_type(8)));
typedef _Float16 half_x16 __attribute__((ext_vector_type(16)));

KERNEL beside_a_product(const GLOBAL half_x16 *in, GLOBAL float_x8 *out, int n) {
  float_x8 sum = out[ITEM];
  for (int k = 0; k < n; k++)
    sum = __builtin_amdgcn_wmma_f32_16x16x32_f16(0, in[k * n + ITEM], 0, in[k + ITEM], 0, sum, 0, 0) * 3;
  out[ITEM] = sum;
}
#endif
