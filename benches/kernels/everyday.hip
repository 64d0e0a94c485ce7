// everyday NAME COUNT ROUNDS: prints the best seconds of a kernel on COUNT elements, and of the same work as a loop
// on the host. Their results must agree in every round.
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "host.h"

// Kernels that combine elements give each work-item SHARE of them.
constexpr unsigned BLOCK = 256, SHARE = 16, BINS = BLOCK;

__device__ unsigned element(unsigned share = 1, unsigned step = 0) {
  return (blockIdx.x * share + step) * BLOCK + threadIdx.x;
}

__global__ void stream(const float* x, float* y) { y[element()] += 2.5f * x[element()]; }

void native_stream(const float* x, float* y, unsigned count) {
  for (unsigned i = 0; i < count; i++) y[i] += 2.5f * x[i];
}

__global__ void reduce(const unsigned* in, unsigned* total) {
  __shared__ unsigned wave_sums[BLOCK / 32];
  unsigned sum = 0;
  for (unsigned step = 0; step < SHARE; step++) sum += in[element(SHARE, step)];
  for (unsigned distance = warpSize / 2; distance; distance /= 2) sum += __shfl_down(sum, distance);
  if (threadIdx.x % warpSize == 0) wave_sums[threadIdx.x / warpSize] = sum;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (unsigned wave = 1; wave < BLOCK / warpSize; wave++) sum += wave_sums[wave];
  atomicAdd(total, sum);
}

void native_reduce(const unsigned* in, unsigned* total, unsigned count) {
  unsigned sum = 0;
  for (unsigned i = 0; i < count; i++) sum += in[i];
  *total += sum;
}

// No Collatz sequence that starts at or below 2^16 overflows 32 bits.
__host__ __device__ unsigned collatz_steps(unsigned seed) {
  unsigned steps = 0;
  for (unsigned n = seed % 65536 + 1; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
  return steps;
}

__global__ void diverge(const unsigned* in, unsigned* out) { out[element()] = collatz_steps(in[element()]); }

void native_diverge(const unsigned* in, unsigned* out, unsigned count) {
  for (unsigned i = 0; i < count; i++) out[i] = collatz_steps(in[i]);
}

__host__ __device__ float damped_wave(float x) { return sinf(8 * x) * expf(-x) + logf(1 + x); }

__global__ void transcendental(const float* in, float* out) { out[element()] = damped_wave(in[element()]); }

void native_transcendental(const float* in, float* out, unsigned count) {
  for (unsigned i = 0; i < count; i++) out[i] = damped_wave(in[i]);
}

__global__ void histogram(const unsigned* in, unsigned* totals) {
  __shared__ unsigned counts[BINS];
  counts[threadIdx.x] = 0;
  __syncthreads();
  for (unsigned step = 0; step < SHARE; step++) atomicAdd(&counts[in[element(SHARE, step)] % BINS], 1u);
  __syncthreads();
  atomicAdd(&totals[threadIdx.x], counts[threadIdx.x]);
}

void native_histogram(const unsigned* in, unsigned* totals, unsigned count) {
  for (unsigned i = 0; i < count; i++) totals[in[i] % BINS]++;
}

void randomise(unsigned& value, unsigned bits) { value = bits; }
void randomise(float& value, unsigned bits) { value = bits * 0x1p-32f; }
bool agree(unsigned got, unsigned expected) { return got == expected; }
bool agree(float got, float expected) { return fabsf(got - expected) <= 2e-6f * (1 + fabsf(expected)); }

struct Race {
  unsigned count, rounds;

  template <class T>
  void operator()(void (*kernel)(const T*, T*), void (*loop)(const T*, T*, unsigned), unsigned outputs, unsigned share) {
    std::vector<T> in(count), expected(outputs), got(outputs);
    std::mt19937 random;
    for (T& value : in) randomise(value, random());
    T *device_in = upload(in), *device_out = upload(got);

    double emulated = INFINITY, native = INFINITY;
    // The extra round loads the code object and translates the kernel.
    for (unsigned round = 0; round <= rounds; round++) {
      emulated = std::min(emulated, seconds([&] {
        kernel<<<count / share / BLOCK, BLOCK>>>(device_in, device_out);
        check(hipGetLastError());
        check(hipDeviceSynchronize());
      }));
      native = std::min(native, seconds([&] { loop(in.data(), expected.data(), count); }));
      check(hipMemcpy(got.data(), device_out, outputs * sizeof(T), hipMemcpyDeviceToHost));
      for (unsigned i = 0; i < outputs; i++) require(agree(got[i], expected[i]), "wrong result: the host's differs");
    }
    printf("%g %g\n", emulated, native);
  }
};

int main(int argc, char** argv) {
  require(argc == 4, "usage: everyday NAME COUNT ROUNDS");
  const std::string name = argv[1];
  const unsigned count = atoi(argv[2]), rounds = atoi(argv[3]);
  require(count && count % (SHARE * BLOCK) == 0, "COUNT must fill whole workgroups");
  Race race{count, rounds};
  if (name == "stream") race(stream, native_stream, count, 1);
  else if (name == "reduce") race(reduce, native_reduce, 1, SHARE);
  else if (name == "diverge") race(diverge, native_diverge, count, 1);
  else if (name == "transcendental") race(transcendental, native_transcendental, count, 1);
  else if (name == "histogram") race(histogram, native_histogram, BINS, SHARE);
  else require(false, "no kernel has that name");
}
