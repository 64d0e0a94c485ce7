// The conversions of f16 that clang calls on RV64GC, and that GCC 12's library lacks.

#include <math.h>

f32 __extendhfsf2(f16 x) {
  i32 bits = CAST(f16, u16, x), exponent = bits >> 10 & 31, fraction = bits & 1023;
  f32 size = exponent ? ldexpf(fraction + 1024, exponent - 25) : ldexpf(fraction, -24);
  return copysignf(exponent < 31 ? size : fraction ? NAN : INFINITY, bits >> 15 ? -1 : 1);
}

f16 __truncdfhf2(f64 x) {
  i32 exponent = fabs(x) < 0x1p-14 ? -14 : ilogb(x);
  u16 size = isnan(x) ? 0x7e00 : exponent > 15 ? 0x7c00 : (exponent + 14 << 10) + rint(ldexp(fabs(x), 10 - exponent));
  return CAST(u16, f16, size | !!signbit(x) << 15);
}

f16 __truncsfhf2(f32 x) { return __truncdfhf2(x); }
