// With HSA_XNACK=1, kernels use the program's ordinary memory.
#pragma once
#include <sys/mman.h>

#include <thread>

#include "cases.h"

struct Summand {
  Summand* next;
  const int* amount;
  int* total;
};

__global__ void add_up(Summand* link) {
  for (; link; link = link->next) atomicAdd(link->total, *link->amount);
}

inline int* new_pages(size_t bytes, int protection = PROT_READ | PROT_WRITE) {
  return (int*)mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

inline void add_and_wait(int* data, int count = 64) {
  add<<<count / 64, 64>>>(data, 1);
  HIP(hipDeviceSynchronize());
}

CASE(xnack_follows_pointers_through_every_kind_of_memory) {
  static const int constant = 1000;
  static int variable = 200;
  int on_stack = 30, total = 0, *on_heap = new int(4), *on_device = to_device({50000});
  Summand last = {nullptr, on_device, on_device};
  std::vector<Summand> links = {{nullptr, &constant, &total}, {nullptr, &variable, &total}, {nullptr, &on_stack, &total},
                             {&last, on_heap, &total}};
  for (int i = 0; i < 3; i++) links[i].next = &links[i + 1];
  add_up<<<1, 1>>>(links.data());
  EXPECT(to_host(on_device, 1)[0] == 100000 && total == 1234);
}

CASE(xnack_follows_the_hosts_mappings) {
  // The C library maps and unmaps such sizes itself, and they land where device memory was.
  for (size_t count : {9 << 20, 10 << 20, 9 << 20}) {
    int* gone;
    HIP(hipMalloc(&gone, 80 << 20));
    HIP(hipFree(gone));
    int* data = (int*)calloc(count, sizeof(int));
    add_and_wait(data + count - 4096, 4096);
    EXPECT(data[count - 1] == 1 && data[count - 4097] == 0);
    free(data);
  }
  // One array whose middle is registered, and one that becomes writable.
  int* data = new_pages(3 * 4096);
  HIP(hipHostRegister(data + 1024, 4096, 0));
  add_and_wait(data + 32, 2048);
  HIP(hipHostUnregister(data + 1024));
  mprotect(data, 4096, PROT_READ);
  Summand link = {nullptr, data + 32, data + 1024};
  add_up<<<1, 1>>>(&link);
  HIP(hipDeviceSynchronize());
  mprotect(data, 4096, PROT_READ | PROT_WRITE);
  add_and_wait(data);
  EXPECT(data[32] == 2 && data[1024] == 2 && data[2079] == 1 && data[2080] == 0);
  int* managed;
  HIP(hipMallocManaged(&managed, 4096));
  managed[5] = 5;
  add_and_wait(managed), add_and_wait(managed);
  EXPECT(managed[5] == 7);
}

// Stores through a pointer once the host has given one.
__global__ void store_when_told(int* started, int** target) {
  __hip_atomic_store(started, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
  int* place;
  while (!(place = __hip_atomic_load(target, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM))) {}
  *place = 7;
}

template <typename Choose>
int* store_while_running(int* started, Choose choose) {
  int* target = nullptr;
  store_when_told<<<1, 1>>>(started, &target);
  (void)hipStreamQuery(nullptr);
  while (!__atomic_load_n(started, __ATOMIC_ACQUIRE)) std::this_thread::yield();
  __atomic_store_n(&target, choose(), __ATOMIC_RELEASE);
  HIP(hipDeviceSynchronize());
  return target;
}

CASE(xnack_reaches_memory_that_is_mapped_while_a_kernel_runs) {
  EXPECT(*store_while_running(new_pages(4096), [] { return new_pages(1 << 28); }) == 7);
}

CASE(fault_xnack_memory_that_is_unmapped_while_a_kernel_runs) {
  int* pages = new_pages(1 << 22);
  store_while_running(pages, [&] { return munmap(pages + 1024, 4096), pages + 1024; });
}

CASE(fault_xnack_wild_address) { add_and_wait((int*)4096); }

CASE(fault_xnack_store_to_read_only_memory) {
  int* pages = new_pages(4096);
  add_and_wait(pages);
  mprotect(pages, 4096, PROT_READ);
  add_and_wait(pages);
}

CASE(fault_xnack_freed_memory) {
  int* data = (int*)calloc(1 << 24, sizeof(int));
  add_and_wait(data);
  free(data);
  add_and_wait(data);
}

__global__ void add_float(float* sum) { unsafeAtomicAdd(sum, 1); }

CASE(xnack_float_atomic) {
  alignas(16) float sum = 0;
  add_float<<<1, 1>>>(&sum);
  HIP(hipDeviceSynchronize());
}

CASE(xnack_float_atomic_on_coarse_pages) {
  float* sum = (float*)new_pages(4096);
  HIP(hipMemAdvise(sum, 4096, hipMemAdviseSetCoarseGrain, 0));
  add_float<<<1, 1>>>(sum);
  HIP(hipDeviceSynchronize());
  EXPECT(*sum == 1);
}

CASE(the_host_uses_an_apus_memory) {
  hipDeviceProp_t properties;
  HIP(hipGetDeviceProperties(&properties, 0));
  // Older runtimes don't ask the driver.
  EXPECT(properties.isLargeBar && (properties.integrated || HIP_VERSION_MAJOR < 6));
  int* data;
  HIP(hipMalloc(&data, 256));
  for (int i = 0; i < 64; i++) data[i] = i;
  add_and_wait(data);
  EXPECT(data[63] == 64 && to_host(data, 64) == ramp(64, 1));
}
