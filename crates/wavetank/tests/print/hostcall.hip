// Built with HIP's own headers and device library.
#include <hip/hip_runtime.h>

#include <cassert>

#include "formats.h"

extern "C" __global__ void formats(int i) { FORMATS(i, i % 2 ? "odd" : "even"); }

extern "C" __global__ void crowd(int* lengths) {
  const int item = blockIdx.x * blockDim.x + threadIdx.x;
  if (item % 3) lengths[item] = printf("item %d\n", item);
}

extern "C" __global__ void doubt(int limit) { assert(threadIdx.x < limit); }

typedef long Pair __attribute__((ext_vector_type(2)));
extern "C" __device__ Pair __ockl_call_host_function(long, long, long, long, long, long, long, long);
extern "C" __global__ void call(long function) { __ockl_call_host_function(function, 0, 0, 0, 0, 0, 0, 0); }
