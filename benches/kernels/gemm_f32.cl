// C = A * transpose(B) in f32. A workgroup makes a 128 x 128 tile through LDS, each work-item 8 x 8 of it in registers.
#include "workgroup.h"

#define TILE 128
#define DEPTH 16
#define PITCH (TILE + 4)

// Copies TILE rows of DEPTH elements into LDS, transposed.
static inline void stage(local float (*panel)[PITCH], global const float* from, uint size) {
  UNROLLED for (uint pass = 0; pass < 2; pass++) {
    const uint row = ITEM / 4 + pass * 64, k = ITEM % 4 * 4;
    const float4 four = *(global const float4*)(from + row * size + k);
    UNROLLED for (uint i = 0; i < 4; i++) panel[k + i][row] = four[i];
  }
}

// A work-item has two runs of four, half a tile apart, so that neighbours read different banks.
static inline float8 fragment(local const float* line) {
  return (float8)(*(local const float4*)line, *(local const float4*)(line + TILE / 2));
}

kernel __attribute__((reqd_work_group_size(256, 1, 1)))
void gemm(global const float* a, global const float* b, global float* c, uint size) {
  local float a_panel[DEPTH][PITCH] __attribute__((aligned(16))), b_panel[DEPTH][PITCH] __attribute__((aligned(16)));
  const uint row = ITEM / 16 * 4, column = ITEM % 16 * 4;
  float8 sums[8] = {0};

  for (uint start = 0; start < size; start += DEPTH) {
    stage(a_panel, a + GROUP_Y * TILE * size + start, size);
    stage(b_panel, b + GROUP_X * TILE * size + start, size);
    synchronise();
#pragma unroll 4
    for (uint k = 0; k < DEPTH; k++) {
      const float8 left = fragment(&a_panel[k][row]), right = fragment(&b_panel[k][column]);
      UNROLLED for (uint i = 0; i < 8; i++) sums[i] += left[i] * right;
    }
    synchronise();
  }

  UNROLLED for (uint i = 0; i < 8; i++) {
    global float* line = c + (GROUP_Y * TILE + row + i / 4 * (TILE / 2) + i % 4) * size + GROUP_X * TILE + column;
    *(global float4*)line = sums[i].lo;
    *(global float4*)(line + TILE / 2) = sums[i].hi;
  }
}
