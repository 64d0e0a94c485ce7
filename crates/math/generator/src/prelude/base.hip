#if defined(__GFX11__) && __clang_major__ < 16
#error "this compiler makes wrong code for gfx11: use HIP 5.7 or later"
#endif
#define WT_INLINE __attribute__((device, always_inline)) inline
#define WT_LAMBDA __attribute__((always_inline))
#define WT_SHARED __attribute__((shared))
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;
template <class T, int N> using vec = T __attribute__((ext_vector_type(N)));
template <class T, int N> struct pack { T at[N]; };

WT_INLINE u32 thread_x() { return __builtin_amdgcn_workitem_id_x(); }
WT_INLINE u32 thread_y() { return __builtin_amdgcn_workitem_id_y(); }
WT_INLINE u32 thread_z() { return __builtin_amdgcn_workitem_id_z(); }
WT_INLINE u32 group_x() { return __builtin_amdgcn_workgroup_id_x(); }
WT_INLINE u32 group_y() { return __builtin_amdgcn_workgroup_id_y(); }
WT_INLINE u32 group_z() { return __builtin_amdgcn_workgroup_id_z(); }
WT_INLINE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

template <class T, class S> WT_INLINE T bits(S x) { return __builtin_bit_cast(T, x); }
// Naming the address space gets global instructions instead of flat ones.
template <class T> WT_INLINE T* global(u64 address) { return (T*)(__attribute__((address_space(1))) T*)address; }
// x / d for x below 2^31, with the magic number and the shift of d.
WT_INLINE u32 divide(u32 x, u32 magic, u32 shift) { return (u32((u64)x * magic >> 32) + x) >> shift; }

// to<T>(x) converts between any two element types.
template <class T, class S> struct conversion { static WT_INLINE T of(S x) { return (T)x; } };
template <class T, class S> WT_INLINE T to(S x) { return conversion<T, S>::of(x); }

// A NaN loses to a number, as in fmin and fmax.
template <class T> WT_INLINE T min(T a, T b) { return b < a ? b : a; }
template <class T> WT_INLINE T max(T a, T b) { return a < b ? b : a; }
WT_INLINE f32 min(f32 a, f32 b) { return __builtin_fminf(a, b); }
WT_INLINE f32 max(f32 a, f32 b) { return __builtin_fmaxf(a, b); }
WT_INLINE f64 min(f64 a, f64 b) { return __builtin_fmin(a, b); }
WT_INLINE f64 max(f64 a, f64 b) { return __builtin_fmax(a, b); }
WT_INLINE i32 abs(i32 x) { return x < 0 ? -x : x; }
WT_INLINE f32 abs(f32 x) { return __builtin_fabsf(x); }
WT_INLINE f64 abs(f64 x) { return __builtin_fabs(x); }
WT_INLINE f32 sqrt(f32 x) { return __builtin_sqrtf(x); }
WT_INLINE f64 sqrt(f64 x) { return __builtin_sqrt(x); }
WT_INLINE i32 fma(i32 a, i32 b, i32 c) { return u32(a) * u32(b) + u32(c); }
WT_INLINE f32 fma(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
WT_INLINE f64 fma(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }
template <class T> WT_INLINE T conj(T x) { return x; }
template <class T> WT_INLINE T real(T x) { return x; }
template <class T> WT_INLINE T imag(T) { return T(0); }
template <class T> WT_INLINE bool is_zero(T x) { return x == T(0); }
