/* Tells `wavetank run --check` of the blocks that a pool allocator hands out, so that it finds overruns from one and
 * uses after its end. Call these on the host. They need no library, and do nothing outside wavetank. */
#ifndef WAVETANK_ANNOTATE_H
#define WAVETANK_ANNOTATE_H

#include <stddef.h>

#if defined(__linux__) && defined(__x86_64__) && !defined(__HIP_DEVICE_COMPILE__) && !defined(__CUDA_ARCH__)
/* wavetank's preloaded library defines the function. Its address is read from the global offset table, since a weak
 * reference from C would be settled as null when a program that isn't position-independent is linked. */
static inline void wavetank_annotate_(int what, const volatile void* address, size_t bytes) {
  void (*function)(int, const volatile void*, size_t);
  __asm__(".weak wavetank_annotate\n\t"
          "{movq wavetank_annotate@GOTPCREL(%%rip), %0|mov %0, QWORD PTR [rip + wavetank_annotate@GOTPCREL]}"
          : "=r"(function));
  if (function) function(what, address, bytes);
}
#else
static inline void wavetank_annotate_(int what, const volatile void* address, size_t bytes) {
  (void)what, (void)address, (void)bytes;
}
#endif

/* From now on, kernels may touch these bytes only where a block has been allocated. It lasts until the memory is freed. */
static inline void wavetank_pool(const volatile void* address, size_t bytes) { wavetank_annotate_(0, address, bytes); }

/* A block has been handed out. Give the size that was asked for; a gap behind it is what shows an overrun. */
static inline void wavetank_allocated(const volatile void* address, size_t bytes) {
  wavetank_annotate_(1, address, bytes);
}

/* The block that starts here has been taken back. Work that was launched before may still use it. */
static inline void wavetank_freed(const volatile void* address) { wavetank_annotate_(2, address, 0); }

#endif
