// What the compiler calls for a record's room. The buffer starts with the bytes in use and the bytes available.
typedef IN(global, 1) unsigned* Words;

LINKAGE __attribute__((used)) Words __printf_alloc(unsigned bytes) {
  Words buffer = (Words)((IN(constant, 4) const unsigned long*)__builtin_amdgcn_implicitarg_ptr())[9];
  return buffer + 2 + __atomic_fetch_add(buffer, bytes, __ATOMIC_RELAXED) / 4;
}
