// matvec ROUNDS: prints the best mean seconds of a quantised matrix-vector product, the dispatch that a language model
// makes hundreds of times for each token, and of the same work as a loop on the host. Their results must agree.
#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

#include "host.h"

// A run of weights shares one scale. The layers together are larger than a CPU's own caches, as a model is.
constexpr unsigned ROWS = 1536, RUN = 32, RUNS = 32, LAYERS = 32, PASSES = 8, BLOCK = 128;

struct Run {
  float scale;
  int8_t weights[RUN];
};

__host__ __device__ int dot(const int8_t* a, const int8_t* b, unsigned count) {
  int sum = 0;
  for (unsigned i = 0; i < count; i++) sum += a[i] * b[i];
  return sum;
}

// A workgroup for each row, and four work-items for each run.
__global__ void matvec(const Run* matrix, const Run* vector, float* out) {
  __shared__ float wave_sums[BLOCK / 32];
  const Run &row = matrix[blockIdx.x * RUNS + threadIdx.x / 4], &column = vector[threadIdx.x / 4];
  const unsigned first = threadIdx.x % 4 * 8;
  float sum = row.scale * column.scale * dot(row.weights + first, column.weights + first, 8);
  for (unsigned distance = warpSize / 2; distance; distance /= 2) sum += __shfl_xor(sum, distance);
  if (threadIdx.x % warpSize == 0) wave_sums[threadIdx.x / warpSize] = sum;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (unsigned wave = 1; wave < BLOCK / warpSize; wave++) sum += wave_sums[wave];
  out[blockIdx.x] = sum;
}

void native_matvec(const Run* matrix, const Run* vector, float* out) {
  for (unsigned row = 0; row < ROWS; row++, matrix += RUNS) {
    float sum = 0;
    for (unsigned i = 0; i < RUNS; i++) sum += matrix[i].scale * vector[i].scale * dot(matrix[i].weights, vector[i].weights, RUN);
    out[row] = sum;
  }
}

std::vector<Run> random_runs(unsigned count) {
  std::vector<Run> runs(count);
  std::mt19937 random(count);
  for (Run& run : runs) {
    // Sums of such small integers are exact in any order.
    run.scale = 1 + random() % 2;
    for (int8_t& weight : run.weights) weight = int(random() % 63) - 31;
  }
  return runs;
}

int main(int argc, char** argv) {
  require(argc == 2, "usage: matvec ROUNDS");
  const std::vector<Run> matrices = random_runs(LAYERS * ROWS * RUNS), vector = random_runs(RUNS);
  std::vector<float> expected(LAYERS * ROWS), got(expected);
  const Run *device_matrices = upload(matrices), *device_vector = upload(vector);
  float* device_out = upload(got);

  double emulated = INFINITY, native = INFINITY;
  // The extra round loads the code object and translates the kernel.
  for (int round = 0; round <= atoi(argv[1]); round++) {
    emulated = std::min(emulated, seconds([&] {
      for (unsigned i = 0; i < PASSES * LAYERS; i++) {
        const unsigned row = i % LAYERS * ROWS;
        matvec<<<ROWS, BLOCK>>>(device_matrices + row * RUNS, device_vector, device_out + row);
      }
      check(hipGetLastError());
      check(hipDeviceSynchronize());
    }));
    native = std::min(native, seconds([&] {
      for (unsigned row = 0; row < LAYERS * ROWS; row += ROWS) native_matvec(&matrices[row * RUNS], vector.data(), &expected[row]);
    }));
    check(hipMemcpy(got.data(), device_out, got.size() * sizeof(float), hipMemcpyDeviceToHost));
    require(got == expected, "wrong result: the host's differs");
  }
  printf("%g %g\n", emulated / (PASSES * LAYERS), native / LAYERS);
}
