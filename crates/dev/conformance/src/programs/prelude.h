// What every random program starts with, on the GPU and on the host. Each helper is defined for all its inputs.
// A NaN's bits never reach a result, as they differ between processors.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;
typedef u16 u16x2 __attribute__((ext_vector_type(2)));
typedef i16 i16x2 __attribute__((ext_vector_type(2)));
typedef u32 u32x4 __attribute__((ext_vector_type(4)));
typedef f16 f16x2 __attribute__((ext_vector_type(2)));
typedef f32 f32x2 __attribute__((ext_vector_type(2)));

#define HELPER static inline
#define CALLED static __attribute__((noinline))
#define CAST(From, To, x) (((union { From from; To to; }){x}).to)
#define AT(T, space, base, index) (((space T *)(base))[index])

#ifdef __AMDGCN__
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"), amdgpu_flat_work_group_size(1, 128)))
#define GLOBAL __attribute__((address_space(1)))
#define LOCAL __attribute__((address_space(3)))
#define SHARED static __attribute__((loader_uninitialized, aligned(16))) LOCAL
#define ITEM __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define GROUP_SIZE __builtin_amdgcn_workgroup_size_x()
#define BARRIER()                                        \
  (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), \
   __builtin_amdgcn_s_barrier(), __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
// Lanes talk within sets of 32, so that results don't depend on the wave size.
#define FIRST_LANE (ITEM & (LANES - 32))
#define SHUFFLE(x, lane) (u32) __builtin_amdgcn_ds_bpermute((FIRST_LANE + ((lane) & 31)) * 4, x)
#define SWIZZLE(x, flip) (u32) __builtin_amdgcn_ds_swizzle(x, (flip) << 10 | 31)
#define ROTATE_ROW(x, by) (u32) __builtin_amdgcn_update_dpp(0u, (u32)(x), 0x120 + (by), 15, 15, 0)
#if LANES == 64
#define BALLOT(x) (u32)(__builtin_amdgcn_ballot_w64(x) >> FIRST_LANE)
#else
#define BALLOT(x) __builtin_amdgcn_ballot_w32(x)
#endif
#define FMA_F16 __builtin_fmaf16
#else
#define KERNEL
#define GLOBAL
#define LOCAL
#define SHARED static __attribute__((aligned(16)))
extern u32 ITEM, GROUP;
#define GROUP_SIZE ITEMS
void BARRIER(void);
u32 SHUFFLE(u32 x, u32 lane), BALLOT(_Bool x);
#define SWIZZLE(x, flip) SHUFFLE(x, ITEM ^ (flip))
#define ROTATE_ROW(x, by) SHUFFLE(x, (ITEM & 16) | ((ITEM - (by)) & 15))
// Rounding twice is harmless here: f64 holds the sum exactly wherever it is near a tie of f16.
#define FMA_F16(a, b, c) (f16) __builtin_fma(a, b, c)
#endif

#define INTEGER(T, U, BITS)                                                                                     \
  HELPER _Bool divides_##T(T a, T b) { return b != 0 && !((T)-1 < 0 && b == (T)-1); }                           \
  HELPER T div_##T(T a, T b) { return divides_##T(a, b) ? a / b : a; }                                          \
  HELPER T rem_##T(T a, T b) { return divides_##T(a, b) ? a % b : a; }                                          \
  HELPER T min_##T(T a, T b) { return a < b ? a : b; }                                                          \
  HELPER T max_##T(T a, T b) { return a > b ? a : b; }                                                          \
  HELPER T abs_##T(T a) { return a < 0 ? (T)(0 - (u64)a) : a; }                                                 \
  HELPER T distance_##T(T a, T b) { return a > b ? (U)a - (U)b : (U)b - (U)a; }                                 \
  HELPER T blend_##T(T mask, T a, T b) { return (mask & a) | (~mask & b); }                                     \
  HELPER T add_sat_##T(T a, T b) { return __builtin_elementwise_add_sat(a, b); }                                \
  HELPER T sub_sat_##T(T a, T b) { return __builtin_elementwise_sub_sat(a, b); }                                \
  HELPER T add_carry_##T(T a, T b) { T r; _Bool over = __builtin_add_overflow(a, b, &r); return (U)r + over; }  \
  HELPER T sub_borrow_##T(T a, T b) { T r; _Bool over = __builtin_sub_overflow(a, b, &r); return (U)r - over; } \
  HELPER T mul_checked_##T(T a, T b) { T r; return __builtin_mul_overflow(a, b, &r) ? ~r : r; }                 \
  HELPER T funnel_##T(U a, U b, u32 n) { n %= BITS; return n ? a >> n | (u64)b << (BITS - n) : a; }
INTEGER(u8, u8, 8) INTEGER(u16, u16, 16) INTEGER(u32, u32, 32) INTEGER(u64, u64, 64)
INTEGER(i8, u8, 8) INTEGER(i16, u16, 16) INTEGER(i32, u32, 32) INTEGER(i64, u64, 64)

// Adding 0 hides which zero a minimum of -0 and +0 picks. A signalling NaN is never made.
#define FLOAT(T, U, suffix)                                                                       \
  HELPER U bits_##T(T x) { return x != x ? 1 : CAST(T, U, x); }                                   \
  HELPER T from_bits_##T(U bits) { T x = CAST(U, T, bits); return x != x ? __builtin_nan##suffix("") : x; } \
  HELPER T min_##T(T a, T b) { return __builtin_elementwise_min(a, b) + (T)0; }                   \
  HELPER T max_##T(T a, T b) { return __builtin_elementwise_max(a, b) + (T)0; }                   \
  HELPER T to_signed_##T(T x, f32 limit) { return __builtin_elementwise_abs(x) < limit ? x : 7; } \
  HELPER T to_unsigned_##T(T x, f32 limit) { return x >= 0 && x < limit ? x : 7; }                \
  HELPER T split_##T(T x) { int e; x = __builtin_frexp##suffix(__builtin_isfinite(x) ? x : 3, &e); return x + (T)e; }
#ifndef __AMDGCN__
#define __builtin_frexpf16 __builtin_frexpf
#define __builtin_ldexpf16(x, e) (f16) __builtin_ldexp(x, e)
#endif
FLOAT(f16, u16, f16) FLOAT(f32, u32, f) FLOAT(f64, u64, )
#define fma_f16 FMA_F16
#define fma_f32 __builtin_fmaf
#define fma_f64 __builtin_fma
#define ldexp_f16 __builtin_ldexpf16
#define ldexp_f32 __builtin_ldexpf
#define ldexp_f64 __builtin_ldexp

#define U16X2(x) CAST(u32, u16x2, x)
#define I16X2(x) CAST(u32, i16x2, x)
HELPER u32 fold(u64 x) { return (u32)x + (u32)(x >> 32) * 5; }
HELPER u32 join_f16(f16x2 x) { return bits_f16(x.x) | (u32)bits_f16(x.y) << 16; }
HELPER u64 join_f32(f32x2 x) { return bits_f32(x.x) | (u64)bits_f32(x.y) << 32; }

// A flat pointer that the compiler cannot trace to its address space.
CALLED u32 exchange_flat(u32 *word, u32 value) { u32 old = *word; *word = value + old; return old; }
CALLED u32 exchange_flat_byte(u32 *word, u32 value) {
  i8 *byte = (i8 *)word + (value >> 8 & 3), old = *byte;
  *byte = value;
  return old;
}
CALLED u32 recurse(u32 depth, u32 x) {
  volatile u32 frame = x * 5 + depth;
  return depth ? recurse(depth - 1, x ^ x >> 3) * 3 + frame : x;
}
