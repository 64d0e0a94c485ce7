// Nothing of the host reaches a kernel, and a kernel runs where it is told to.
#pragma once
#include <cfenv>
#include <set>
#include <unistd.h>
#include <xmmintrin.h>

#include "cases.h"

__global__ void round_and_divide(float* data) { data[0] *= 2, data[1] += data[2], data[3] = data[1] / data[3]; }

CASE(host_float_modes_stay_on_the_host) {
  const unsigned plain = _mm_getcsr(), flush_denormals = 0x8040;
  _mm_setcsr(plain | flush_denormals);
  fesetround(FE_UPWARD);
  feenableexcept(FE_DIVBYZERO);
  const unsigned controls = _mm_getcsr() >> 6;
  // A denormal; 1 and 2^-31; 0.
  int* data = to_device({0x400000, 0x3f800000, 0x30000000, 0});
  round_and_divide<<<1, 1>>>((float*)data);
  EXPECT(to_host(data, 4) == std::vector<int>({0x800000, 0x3f800000, 0x30000000, 0x7f800000}));
  EXPECT(_mm_getcsr() >> 6 == controls);
}

__global__ void note_unit(int* units) {
#ifdef __GFX12__
  // HIP's `__smid` reads the wrong register there. These are the workgroup processor, array and engine of HW_ID1.
  units[blockIdx.x] = __builtin_amdgcn_s_getreg(10 << 11 | 10 << 6 | 23);
#else
  units[blockIdx.x] = __smid();
#endif
}

CASE(a_cu_mask_limits_where_waves_run) {
  int* units = to_device(ramp(1024));
  auto count_on = [&](hipStream_t stream) {
    note_unit<<<1024, 1, 0, stream>>>(units);
    const std::vector<int> seen = to_host(units, 1024);
    return std::set<int>(seen.begin(), seen.end()).size();
  };
  // From gfx10, the mask has two bits for each workgroup processor.
  hipStream_t narrow;
  const uint32_t two_bits = 3;
  HIP(hipExtStreamCreateWithCUMask(&narrow, 1, &two_bits));
  EXPECT(count_on(narrow) <= 2);
  EXPECT(count_on(nullptr) > 2);
}

// It needs its standard input closed.
CASE(a_kernel_waits_for_input) {
  int* flag = pinned_flag();
  await<<<1, 1>>>(flag);
  usleep(100000);
  puts("started");
  fflush(stdout);
  getchar();
  __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
  HIP(hipDeviceSynchronize());
  exit(0);
}
