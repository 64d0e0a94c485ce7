// Only stored: arithmetic on it happens in f32.
struct bf16 {
  u16 raw;
  bf16() = default;
  WT_INLINE bf16(f32 x) {
    const u32 wide = bits<u32>(x);
    raw = x != x ? wide >> 16 | 0x40 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  WT_INLINE operator f32() const { return bits<f32>(u32(raw) << 16); }
};
