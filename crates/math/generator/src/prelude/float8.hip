// An 8-bit float with M bits of mantissa. Rounding is to nearest even, and finite values saturate at TOP.
template <int M, int BIAS, u32 TOP, bool FNUZ> struct float8 {
  u8 raw;
  float8() = default;
  WT_INLINE float8(f32 x) {
    const u32 sign = bits<u32>(x) >> 24 & 0x80, size = bits<u32>(abs(x));
    const u32 normal = ((size + (1 << (22 - M)) - 1 + (size >> (23 - M) & 1)) >> (23 - M)) - ((127 - BIAS) << M);
    const u32 subnormal = __builtin_rintf(min(abs(x), 1.0f) * f32(1 << (BIAS + M - 1)));
    const u32 code = min(size < (128 - BIAS) << 23 ? subnormal : normal, TOP);
    if (size >= 0x7f800000) raw = FNUZ ? 0x80 : sign | (M == 2 && x == x ? 0x7c : 0x7f);
    else raw = FNUZ && code == 0 ? 0 : sign | code;
  }
  WT_INLINE operator f32() const {
    const u32 code = raw & 0x7f;
    f32 size = bits<f32>((code + ((127 - BIAS) << M)) << (23 - M));
    if (code < 1 << M) size = f32(code) / f32(1 << (BIAS + M - 1));
    if (FNUZ ? raw == 0x80 : code > TOP) size = M == 2 && code == 0x7c ? __builtin_inff() : __builtin_nanf("");
    return raw & 0x80 ? -size : size;
  }
};
typedef float8<3, 7, 0x7e, false> fp8;
typedef float8<2, 15, 0x7b, false> bf8;
typedef float8<3, 8, 0x7f, true> fp8fnuz;
typedef float8<2, 16, 0x7f, true> bf8fnuz;
