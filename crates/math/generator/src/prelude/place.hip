// What one index adds to an element's offset, and to each of the view's padded coordinates.
template <class Offset, int PADS> struct place {
  Offset offset;
  u32 padded[PADS + 1];
  WT_INLINE place operator+(place other) const {
    other.offset += offset;
    for (int i = 0; i < PADS; i++) other.padded[i] += padded[i];
    return other;
  }
};
