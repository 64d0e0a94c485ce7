// One program holds every case, because each compilation takes seconds. `PROGRAM` lists them; `PROGRAM NAME` runs one.
#pragma once
#include <hip/hip_runtime.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#define EXPECT(condition) \
  ((condition) ? void() : (fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition), exit(1)))
#define HIP(call) check((call), #call, __FILE__, __LINE__)
#define CASE(name)                                 \
  static void name();                              \
  static auto name##_added = cases[#name] = name;  \
  static void name()
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

static std::map<std::string, void (*)()> cases;

inline void check(hipError_t error, const char* call, const char* file, int line) {
  if (error == hipSuccess) return;
  fprintf(stderr, "%s:%d: %s: %s\n", file, line, call, hipGetErrorName(error));
  exit(1);
}

// For what this version of HIP doesn't have. The status is the one that automake and ctest take for a skip.
[[noreturn]] inline void unsupported(const char* why) {
  printf("unsupported: %s\n", why);
  exit(77);
}

inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// first, first + 1, ...
inline std::vector<int> ramp(size_t count, int first = 0) {
  std::vector<int> values(count);
  for (int& value : values) value = first++;
  return values;
}

inline int* to_device(const std::vector<int>& values) {
  int* data;
  HIP(hipMalloc(&data, values.size() * sizeof(int)));
  HIP(hipMemcpy(data, values.data(), values.size() * sizeof(int), hipMemcpyHostToDevice));
  return data;
}

inline std::vector<int> to_host(const int* data, size_t count) {
  std::vector<int> values(count);
  HIP(hipGetLastError());
  HIP(hipDeviceSynchronize());
  HIP(hipMemcpy(values.data(), data, count * sizeof(int), hipMemcpyDeviceToHost));
  return values;
}

__global__ void add(int* data, int amount) { data[INDEX] += amount; }
__global__ void nothing() {}

// Runs until someone else sets the flag.
__global__ void await(int* flag) {
  while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) == 0) {}
}

inline int* pinned_flag() {
  int* flag;
  HIP(hipHostMalloc(&flag, sizeof(int), hipHostMallocCoherent));
  *flag = 0;
  return flag;
}

inline hipStream_t new_stream() {
  hipStream_t stream;
  HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  return stream;
}
