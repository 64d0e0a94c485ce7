// The program of docs/guide/tutorial.md. It has a race on purpose, which the tutorial finds and fixes.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

constexpr int BLOCK = 256, COUNT = 4096 * BLOCK;

// Reverses each workgroup's part of the array, through LDS.
__global__ void reverse(int* data) {
  __shared__ int tile[BLOCK];
  int* part = data + blockIdx.x * BLOCK;
  tile[threadIdx.x] = part[threadIdx.x];
  // A barrier belongs here.
  part[threadIdx.x] = tile[BLOCK - 1 - threadIdx.x];
}

void check(hipError_t error) {
  if (error == hipSuccess) return;
  fprintf(stderr, "HIP error: %s\n", hipGetErrorString(error));
  exit(1);
}

int main() {
  std::vector<int> numbers(COUNT);
  std::iota(numbers.begin(), numbers.end(), 0);

  int* data;
  const size_t bytes = COUNT * sizeof(int);
  check(hipMalloc(&data, bytes));
  check(hipMemcpy(data, numbers.data(), bytes, hipMemcpyHostToDevice));
  reverse<<<COUNT / BLOCK, BLOCK>>>(data);
  check(hipGetLastError());
  check(hipMemcpy(numbers.data(), data, bytes, hipMemcpyDeviceToHost));
  check(hipFree(data));

  int wrong = 0;
  for (int i = 0; i < COUNT; i++) wrong += numbers[i] != i / BLOCK * BLOCK + BLOCK - 1 - i % BLOCK;
  printf("%d of %d numbers are wrong\n", wrong, COUNT);
  return wrong != 0;
}
