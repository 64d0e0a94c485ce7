// Dispatches to capture. Whoever replays them works out the results from these numbers.
#pragma once
#include "cases.h"

// Large enough for a mapping of its own, so that only following pointers can find it.
constexpr size_t APART = 1 << 20;

struct Link {
  Link* next;
  int* values;
};

struct __attribute__((packed)) Tagged {
  char tag;
  Link* first;
};

__device__ int bias;

__global__ void total(int* out, Tagged list) {
  int sum = bias;
  for (Link* link = list.first; link; link = link->next) sum += link->values[threadIdx.x];
  out[threadIdx.x] = sum;
}

// Three lists of values, from 100, 200 and 300 up, and a global that the host has set to 7.
CASE(capture_list) {
  Link* first = nullptr;
  for (int from : {100, 200, 300}) {
    Link link{first, nullptr};
    HIP(hipMalloc(&link.values, APART * sizeof(int)));
    HIP(hipMemcpy(link.values, ramp(64, from).data(), 64 * sizeof(int), hipMemcpyHostToDevice));
    HIP(hipMalloc(&first, sizeof(Link)));
    HIP(hipMemcpy(first, &link, sizeof(Link), hipMemcpyHostToDevice));
  }
  int seven = 7, *out = to_device(ramp(64));
  HIP(hipMemcpyToSymbol(HIP_SYMBOL(bias), &seven, sizeof(int)));
  total<<<1, 64>>>(out, Tagged{1, first});
  EXPECT(to_host(out, 64)[63] == 607 + 3 * 63);
}

// On the last GPU, dispatch N of `add` leaves 1 + 2 + ... + (N + 1) in element 0. The fourth overruns its 63 elements.
CASE(capture_series) {
  int count;
  HIP(hipGetDeviceCount(&count));
  HIP(hipSetDevice(count - 1));
  int* data = to_device(ramp(63));
  for (int amount = 1; amount <= 4; amount++) {
    nothing<<<1, 1>>>();
    add<<<1, amount == 4 ? 64 : 63>>>(data, amount);
  }
  EXPECT(to_host(data, 63)[0] == 10);
  HIP(hipSetDevice(0));
}

__global__ void unmask(uintptr_t masked) { *reinterpret_cast<int*>(~masked) = 5; }

CASE(capture_hidden_pointer) {
  int* data;
  HIP(hipMalloc(&data, APART * sizeof(int)));
  unmask<<<1, 1>>>(~reinterpret_cast<uintptr_t>(data));
  EXPECT(to_host(data, 1)[0] == 5);
}
