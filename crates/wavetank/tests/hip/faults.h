// Cases that must not reach their end.
#pragma once
#include <sys/mman.h>

#include "cases.h"

// The program's heap is mapped for the CPU, but not for the GPU.
CASE(fault_store_to_the_heap) {
  std::vector<int> host(64);
  add<<<1, 64>>>(host.data(), 1);
  (void)hipDeviceSynchronize();
}

CASE(fault_after_unregister) {
  int* host = (int*)aligned_alloc(4096, 4096);
  HIP(hipHostRegister(host, 4096, hipHostRegisterMapped));
  HIP(hipHostUnregister(host));
  add<<<1, 64>>>(host, 1);
  (void)hipDeviceSynchronize();
}

CASE(fault_peer_without_access) {
  int* data = to_device(ramp(1 << 20));
  HIP(hipSetDevice(1));
  add<<<1, 64>>>(data, 1);
  (void)hipDeviceSynchronize();
}

__global__ void doubt(int limit) { assert(threadIdx.x < limit); }
CASE(fault_assert) {
  doubt<<<1, 8>>>(7);
  (void)hipDeviceSynchronize();
}

CASE(fault_endless_kernel) {
  await<<<2, 64>>>(to_device({0}));
  puts("started");
  fflush(stdout);
  (void)hipDeviceSynchronize();
}

CASE(fault_copy_from_unmapped_memory) {
  const size_t bytes = 8 << 20;
  int *from, *to = to_device(ramp(bytes / 4));
  HIP(hipMallocManaged(&from, bytes));
  munmap(from, bytes);
  (void)hipMemcpy(to, from, bytes, hipMemcpyHostToDevice);
  (void)hipDeviceSynchronize();
}
