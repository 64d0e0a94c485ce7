// LDS holds tiles in chunks: 16 bytes of one row, consecutive in k.
typedef vec<u32, 4> chunk;
template <class T, int ALIGN> struct __attribute__((packed, aligned(ALIGN), may_alias)) unaligned { T value; };
template <class T, int ALIGN> WT_INLINE T load(const char* at) { return ((const unaligned<T, ALIGN>*)at)->value; }
template <class T, int ALIGN> WT_INLINE void store(char* at, T value) { ((unaligned<T, ALIGN>*)at)->value = value; }
// The part at `index` of a value that is read as an array of T.
template <class T, class S> WT_INLINE T part(S whole, int index) {
  return bits<pack<T, sizeof(S) / sizeof(T)>>(whole).at[index];
}
