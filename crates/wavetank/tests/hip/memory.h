// Allocation, copies, and the kinds of host memory.
#pragma once
#include "cases.h"

CASE(copies_of_every_size) {
  // HIP copies by kernel, through a staging buffer, or from pinned pages, by size.
  for (size_t count : {1, 1001, 70001, 1 << 20, (9 << 20) + 3}) {
    int *first = to_device(ramp(count)), *pinned;
    EXPECT(to_host(first, count) == ramp(count));
    HIP(hipHostMalloc(&pinned, count * sizeof(int)));
    HIP(hipMemcpyAsync(pinned, first, count * sizeof(int), hipMemcpyDeviceToHost, nullptr));
    HIP(hipStreamSynchronize(nullptr));
    EXPECT(std::vector<int>(pinned, pinned + count) == ramp(count));
    HIP(hipHostFree(pinned));
    HIP(hipFree(first));
  }
}

CASE(copies_and_fills_on_the_device) {
  int *from = to_device(ramp(5000)), *to = to_device(ramp(5000, 7));
  HIP(hipMemcpy(to + 1, from + 3, 4000 * sizeof(int), hipMemcpyDeviceToDevice));
  HIP(hipMemsetD32((hipDeviceptr_t)(to + 10), 99, 100));
  auto got = to_host(to, 5000);
  for (int i = 0; i < 5000; i++) EXPECT(got[i] == (i >= 10 && i < 110 ? 99 : i >= 1 && i <= 4000 ? i + 2 : i + 7));
}

CASE(copies_of_rectangles) {
  const size_t width = 100, height = 37, depth = 5, count = width * height * depth;
  int *pinned, *data = to_device(std::vector<int>(count, -1));
  HIP(hipHostMalloc(&pinned, count * sizeof(int)));
  for (size_t i = 0; i < count; i++) pinned[i] = i;
  hipMemcpy3DParms copy = {};
  copy.srcPtr = make_hipPitchedPtr(pinned, width * 4, width * 4, height);
  copy.dstPtr = make_hipPitchedPtr(data, width * 4, width * 4, height);
  copy.srcPos = make_hipPos(8, 1, 2);
  copy.dstPos = make_hipPos(20, 3, 1);
  copy.extent = make_hipExtent(40, 30, 3);
  copy.kind = hipMemcpyHostToDevice;
  HIP(hipMemcpy3D(&copy));
  auto got = to_host(data, count);
  for (size_t i = 0; i < count; i++) {
    const size_t x = i % width - 5, y = i / width % height - 3, z = i / width / height - 1;
    EXPECT(got[i] == (x < 10 && y < 30 && z < 3 ? int(((z + 2) * height + y + 1) * width + x + 2) : -1));
  }
}

CASE(registered_arrays_share_a_page) {
  std::vector<int> host = ramp(128);
  int* second;
  HIP(hipHostRegister(&host[0], 64 * sizeof(int), hipHostRegisterMapped));
  HIP(hipHostRegister(&host[64], 64 * sizeof(int), hipHostRegisterMapped));
  HIP(hipHostGetDevicePointer((void**)&second, &host[64], 0));
  HIP(hipHostUnregister(&host[0]));
  add<<<1, 64>>>(second, 5);
  HIP(hipDeviceSynchronize());
  for (int i = 0; i < 128; i++) EXPECT(host[i] == i + (i < 64 ? 0 : 5));
  HIP(hipHostUnregister(&host[64]));
  EXPECT(hipHostGetDevicePointer((void**)&second, &host[64], 0) != hipSuccess);
  (void)hipGetLastError();
  HIP(hipHostRegister(&host[0], 128 * sizeof(int), hipHostRegisterMapped));
  EXPECT(to_host(to_device(host), 128) == host);
  HIP(hipHostUnregister(&host[0]));
}

CASE(managed_memory_takes_advice) {
  const size_t bytes = 4096 * sizeof(int);
  for (int round = 0; round < 3; round++) {
    int *data, is_read_mostly = -1;
    HIP(hipMallocManaged(&data, bytes));
    for (int i = 0; i < 4096; i++) data[i] = i;
    HIP(hipMemRangeGetAttribute(&is_read_mostly, sizeof(int), hipMemRangeAttributeReadMostly, data, bytes));
    EXPECT(is_read_mostly == 0);
    HIP(hipMemAdvise(data, bytes, hipMemAdviseSetReadMostly, 0));
    HIP(hipMemRangeGetAttribute(&is_read_mostly, sizeof(int), hipMemRangeAttributeReadMostly, data, bytes));
    EXPECT(is_read_mostly == 1);
    HIP(hipMemPrefetchAsync(data, bytes, 0, nullptr));
    add<<<16, 256>>>(data, round);
    HIP(hipDeviceSynchronize());
    EXPECT(std::vector<int>(data, data + 4096) == ramp(4096, round));
    HIP(hipFree(data));
  }
}

CASE(too_much_memory_is_an_error) {
  size_t available, total;
  HIP(hipMemGetInfo(&available, &total));
  void *first, *second;
  EXPECT(hipMalloc(&first, total + (1 << 30)) == hipErrorOutOfMemory);
  // Far more than the host has, perhaps: what isn't touched costs nothing.
  HIP(hipMalloc(&first, total / 3 * 2));
  EXPECT(hipMalloc(&second, total / 3 * 2) == hipErrorOutOfMemory);
  HIP(hipFree(first));
  HIP(hipMalloc(&second, total / 3 * 2));
  EXPECT(hipHostMalloc(&first, size_t(1) << 46) == hipErrorOutOfMemory);
}

CASE(virtual_memory) {
#if HIP_VERSION_MAJOR < 6
  unsupported("virtual memory came with HIP 6");
#else
  hipMemAllocationProp properties = {};
  properties.type = hipMemAllocationTypePinned;
  properties.location = {hipMemLocationTypeDevice, 0};
  const hipMemAccessDesc access = {properties.location, hipMemAccessFlagsProtReadWrite};
  const size_t size = 2 << 20, count = size / sizeof(int);
  int* base;
  HIP(hipMemAddressReserve((void**)&base, 2 * size, 0, nullptr, 0));
  hipMemGenericAllocationHandle_t handles[2];
  for (auto& handle : handles) HIP(hipMemCreate(&handle, size, &properties, 0));
  auto map = [&](int first) {
    for (int half = 0; half < 2; half++) {
      HIP(hipMemMap(base + half * count, size, 0, handles[half ^ first], 0));
      HIP(hipMemSetAccess(base + half * count, size, &access, 1));
    }
  };
  auto unmap = [&] {
    for (int half = 0; half < 2; half++) HIP(hipMemUnmap(base + half * count, size));
  };
  map(0);
  for (int half = 0; half < 2; half++)
    HIP(hipMemcpy(base + half * count, ramp(count, half * count).data(), size, hipMemcpyHostToDevice));
  add<<<1, 64>>>(base + count - 32, 1);
  HIP(hipDeviceSynchronize());
  unmap();
  // The contents belong to the handles, not to the addresses.
  map(1);
  auto second = to_host(base, count), first = to_host(base + count, count);
  for (size_t i = 0; i < count; i++) EXPECT(first[i] == i + (i >= count - 32) && second[i] == count + i + (i < 32));
  unmap();
  for (auto handle : handles) HIP(hipMemRelease(handle));
  HIP(hipMemAddressFree(base, 2 * size));
#endif
}

__device__ int global_total = 5;
__global__ void add_total(int* data) { data[INDEX] += global_total; }
CASE(pools_symbols_and_fine_grained_memory) {
  int *pooled, *fine, total = 0;
  HIP(hipMemcpyFromSymbol(&total, HIP_SYMBOL(global_total), sizeof total));
  EXPECT(total++ == 5);
  HIP(hipMemcpyToSymbol(HIP_SYMBOL(global_total), &total, sizeof total));
  hipStream_t stream = new_stream();
  HIP(hipMallocAsync((void**)&pooled, 256, stream));
  HIP(hipExtMallocWithFlags((void**)&fine, 256, hipDeviceMallocFinegrained));
  HIP(hipMemsetAsync(pooled, 0, 256, stream));
  add_total<<<1, 64, 0, stream>>>(pooled);
  HIP(hipMemcpyAsync(fine, pooled, 256, hipMemcpyDeviceToDevice, stream));
  HIP(hipFreeAsync(pooled, stream));
  EXPECT(to_host(fine, 64) == std::vector<int>(64, 6));
}
