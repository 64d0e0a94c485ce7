// One element a work-item, as a first HIP program does it.
#include "workgroup.h"

kernel __attribute__((reqd_work_group_size(256, 1, 1))) void add(global const float* a, global const float* b,
                                                                 global float* sum, uint count) {
  uint index = GROUP_X * 256 + ITEM;
  if (index < count) sum[index] = a[index] + b[index];
}
