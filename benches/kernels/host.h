// Checking, uploading and timing, for the HIP programs.
#pragma once
#include <hip/hip_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

inline void require(bool holds, const char* complaint) {
  if (holds) return;
  fprintf(stderr, "%s\n", complaint);
  exit(1);
}

inline void check(hipError_t error) {
  if (error != hipSuccess) require(false, hipGetErrorString(error));
}

template <class T>
T* upload(const std::vector<T>& values) {
  T* buffer;
  check(hipMalloc(&buffer, values.size() * sizeof(T)));
  check(hipMemcpy(buffer, values.data(), values.size() * sizeof(T), hipMemcpyHostToDevice));
  return buffer;
}

template <class Work>
double seconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}
