// Cases that must not reach their end.
#pragma once
#include <sys/mman.h>

#include <cassert>

#include "cases.h"

// The program's heap is mapped for the CPU, but not for the GPU.
CASE(fault_store_to_the_heap) {
  std::vector<int> host(64);
  add<<<1, 64>>>(host.data(), 1);
  (void)hipDeviceSynchronize();
}

// Where a launch without a runtime has its stand-ins for one.
CASE(fault_store_to_a_high_address) {
  add<<<1, 64>>>((int*)0xa00000000018, 1);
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

inline int* registered_pages(size_t bytes, int protection) {
  void* pages = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  HIP(hipHostRegister(pages, bytes, hipHostRegisterMapped));
  return (int*)pages;
}

CASE(fault_store_to_read_only_registration) {
  add<<<1, 64>>>(registered_pages(1 << 22, PROT_READ), 1);
  (void)hipDeviceSynchronize();
}

CASE(fault_store_to_unmapped_registration) {
  int* pages = registered_pages(1 << 22, PROT_READ | PROT_WRITE);
  add<<<1, 64>>>(pages, 1);
  HIP(hipDeviceSynchronize());
  munmap(pages, 1 << 22);
  // As the runtime's next buffer might, this asks for the same addresses.
  mmap(pages, 1 << 22, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  add<<<1, 64>>>(pages, 1);
  (void)hipDeviceSynchronize();
}

CASE(unmapped_registrations_give_their_addresses_back) {
  const size_t page = 4096;
  const auto map = [](void* at, size_t bytes, int flags) {
    return (char*)mmap(at, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  };
  const auto is_mapped = [&](char* at) { return msync(at, page, MS_ASYNC) == 0; };
  // Low addresses, which no other thread will take.
  char* all = map(nullptr, 4 * page, MAP_32BIT);
  HIP(hipHostRegister(all + page, 2 * page, hipHostRegisterMapped));
  EXPECT(munmap(all + page + 1, page) == -1 && munmap(all, 4 * page) == 0);
  EXPECT(!is_mapped(all) && !is_mapped(all + 3 * page));
  int* replaced = (int*)map(all + page, page, MAP_FIXED);
  add<<<1, 64>>>(replaced, 7);
  HIP(hipDeviceSynchronize());
  HIP(hipHostUnregister(all + page));
  EXPECT(replaced[63] == 7 && !is_mapped(all + 2 * page));
}

CASE(fault_store_to_a_hole_in_a_registration) {
  int* middle = registered_pages(1 << 22, PROT_READ | PROT_WRITE) + (1 << 19);
  mprotect(middle, 4096, PROT_NONE);
  add<<<1, 64>>>(middle, 1);
  (void)hipDeviceSynchronize();
}

CASE(fault_store_to_pageable_memory_after_a_copy) {
  std::vector<int> host = ramp(4 << 20);
  to_device(host);
  add<<<1, 64>>>(host.data() + (1 << 20), 1);
  (void)hipDeviceSynchronize();
}
