// An ordinary HIP program. It counts the digits of a million squares on the GPU, and checks the counts on the CPU.
//
//   hipcc --offload-arch=gfx90a examples/histogram.hip -o histogram
//   wavetank run -- ./histogram
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

constexpr unsigned COUNT = 1000000, BLOCK = 256;

__host__ __device__ unsigned first_digit_of_square(unsigned long long number) {
  for (number *= number; number >= 10;) number /= 10;
  return number;
}

__global__ void count_digits(unsigned* totals) {
  __shared__ unsigned counts[10];
  if (threadIdx.x < 10) counts[threadIdx.x] = 0;
  __syncthreads();
  const unsigned number = blockIdx.x * BLOCK + threadIdx.x + 1;
  if (number <= COUNT) atomicAdd(&counts[first_digit_of_square(number)], 1u);
  __syncthreads();
  if (threadIdx.x < 10) atomicAdd(&totals[threadIdx.x], counts[threadIdx.x]);
}

void check(hipError_t error) {
  if (error == hipSuccess) return;
  fprintf(stderr, "HIP error: %s\n", hipGetErrorString(error));
  exit(1);
}

int main() {
  hipDeviceProp_t gpu;
  check(hipGetDeviceProperties(&gpu, 0));
  printf("Running on %s (%s)\n", gpu.name, gpu.gcnArchName);

  unsigned *totals, got[10], expected[10] = {};
  check(hipMalloc(&totals, sizeof got));
  check(hipMemset(totals, 0, sizeof got));
  count_digits<<<(COUNT + BLOCK - 1) / BLOCK, BLOCK>>>(totals);
  check(hipGetLastError());
  check(hipMemcpy(got, totals, sizeof got, hipMemcpyDeviceToHost));
  check(hipFree(totals));

  for (unsigned number = 1; number <= COUNT; number++) expected[first_digit_of_square(number)]++;
  bool agrees = true;
  for (int digit = 1; digit < 10; digit++) {
    printf("%6u squares start with %d\n", got[digit], digit);
    agrees &= got[digit] == expected[digit];
  }
  puts(agrees ? "The CPU agrees." : "The CPU disagrees!");
  return !agrees;
}
