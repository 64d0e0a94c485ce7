#define LINKAGE
#define IN(space, number) space
#include "allocate.h"

// The first two are examples in the OpenCL C specification.
kernel void vectors(int one) {
  printf("f4 = %2.2v4hlf\n", (float4)(1.0f, 2.0f, 3.0f, 4.0f) * one);
  printf("uc = %#v4hhx\n", (uchar4)(0xFA, 0xFB, 0xFC, 0xFD));
  printf("%v3hld|%v2hd|%v2ld|%.1v2lf\n", (int3)(-1, 2, 3) * one, (short2)(-4, 5), (long2)(-6, 1l << 40), (double2)(0.5, 8));
  printf("%s: %c|%4d|%lu|%.2f|%e|%f|%%%d", "a name", 'x', -one, -1ul, 0.25f * one, 1e100 * one, -INFINITY * one, one);
  printf("%v4hhd|% d|%5s|%s|%8.2f|%hhd|5%%\n", (char4)(-1, 2, 3, 4), one, "ab", "", NAN * one, (char)-one);
}
