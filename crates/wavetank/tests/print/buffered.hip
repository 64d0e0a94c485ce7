#define LINKAGE extern "C" __attribute__((device))
#define IN(space, number) __attribute__((address_space(number)))
#include "allocate.h"
#include "formats.h"

typedef unsigned long size_t;
LINKAGE int printf(const char*, ...);

extern "C" __attribute__((global)) void formats(int i) { FORMATS(i, i % 2 ? "odd" : "even"); }

extern "C" __attribute__((global)) void chosen(int i) { printf(i ? "%d is true\n" : "%d is false\n", i); }
