// Only stored: arithmetic on it happens in f32.
struct bf16 {
  u16 raw;
  bf16() = default;
  WT_INLINE bf16(f32 x) {
    const u32 wide = bits<u32>(x), quiet = wide | 0x400000, rounded = wide + 0x7fff + (wide >> 16 & 1);
    raw = (x != x ? quiet : rounded) >> 16;
  }
  WT_INLINE operator f32() const { return bits<f32>(u32(raw) << 16); }
};
