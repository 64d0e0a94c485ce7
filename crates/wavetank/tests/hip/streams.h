// Queues, signals, and kernels that call on the host.
#pragma once
#include <hip/hip_cooperative_groups.h>

#include <thread>

#include "cases.h"

CASE(events_time_a_kernel) {
  int* flag = pinned_flag();
  hipEvent_t start, end;
  HIP(hipEventCreate(&start));
  HIP(hipEventCreate(&end));
  const double before = now();
  HIP(hipEventRecord(start));
  HIP(hipEventSynchronize(start));
  await<<<1, 1>>>(flag);
  HIP(hipEventRecord(end));
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  EXPECT(hipEventQuery(end) == hipErrorNotReady);
  __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
  HIP(hipEventSynchronize(end));
  float milliseconds;
  HIP(hipEventElapsedTime(&milliseconds, start, end));
  EXPECT(milliseconds > 29 && milliseconds < (now() - before) * 1000 + 1);
}

CASE(a_waiting_stream_holds_up_no_other) {
  int* flag = to_device({0});
  await<<<1, 1, 0, new_stream()>>>(flag);
  add<<<1, 1, 0, new_stream()>>>(flag, 1);
  EXPECT(to_host(flag, 1)[0] == 1);
}

CASE(streams_wait_for_events_and_callbacks) {
  int* data = pinned_flag();
  hipStream_t streams[] = {new_stream(), new_stream()};
  hipEvent_t done;
  HIP(hipEventCreateWithFlags(&done, hipEventDisableTiming));
  for (int round = 0; round < 10; round++) {
    hipStream_t stream = streams[round % 2];
    add<<<1, 1, 0, stream>>>(data, 1);
    HIP(hipStreamAddCallback(stream, [](hipStream_t, hipError_t, void* data) { *(int*)data *= 2; }, data, 0));
    HIP(hipEventRecord(done, stream));
    HIP(hipStreamWaitEvent(streams[1 - round % 2], done, 0));
  }
  HIP(hipDeviceSynchronize());
  EXPECT(*data == 2046);
}

CASE(a_full_queue_wraps_around) {
  int* data = to_device({0});
  for (int round = 0; round < 20000; round++) add<<<1, 1>>>(data, 1);
  EXPECT(to_host(data, 1)[0] == 20000);
}

CASE(graphs) {
  int *data = to_device(ramp(64)), *result;
  HIP(hipHostMalloc(&result, 64 * sizeof(int)));
  hipStream_t stream = new_stream();
  hipGraph_t graph;
  hipGraphExec_t executable;
  HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  for (int amount : {1, 10}) add<<<1, 64, 0, stream>>>(data, amount);
  HIP(hipMemcpyAsync(result, data, 64 * sizeof(int), hipMemcpyDeviceToHost, stream));
  HIP(hipStreamEndCapture(stream, &graph));
  HIP(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  for (int round = 0; round < 3; round++) HIP(hipGraphLaunch(executable, stream));
  HIP(hipStreamSynchronize(stream));
  EXPECT(std::vector<int>(result, result + 64) == ramp(64, 33));
}

__global__ void rotate(int* data) {
  for (int round = 0; round < 3; round++) {
    const int next = data[(INDEX + 64) % 512];
    cooperative_groups::this_grid().sync();
    data[INDEX] = next;
    cooperative_groups::this_grid().sync();
  }
}
CASE(cooperative_launch) {
  int* data = to_device(ramp(512));
  void* arguments[] = {&data};
  for (int round = 0; round < 2; round++) HIP(hipLaunchCooperativeKernel((void*)rotate, 8, 64, arguments, 0, nullptr));
  auto got = to_host(data, 512);
  for (int i = 0; i < 512; i++) EXPECT(got[i] == (i + 6 * 64) % 512);
}

__global__ void greet() {
  if (threadIdx.x == 3) printf("block %d of %s\n", int(blockIdx.x), "two");
}
CASE(device_printf) {
  greet<<<2, 64>>>();
  HIP(hipDeviceSynchronize());
}

__global__ void keep_on_heap(int** kept) { *(kept[INDEX] = (int*)malloc(40)) = INDEX; }
__global__ void take_from_heap(int** kept, int* values) {
  values[INDEX] = *kept[INDEX];
  free(kept[INDEX]);
}
CASE(device_malloc) {
  int **kept = (int**)to_device(ramp(256)), *values = to_device(ramp(128, 500));
  keep_on_heap<<<2, 64>>>(kept);
  take_from_heap<<<2, 64>>>(kept, values);
  EXPECT(to_host(values, 128) == ramp(128));
}

CASE(streams_wait_for_and_write_values) {
  int* flag;
  HIP(hipExtMallocWithFlags((void**)&flag, 8, hipMallocSignalMemory));
  int* data = pinned_flag();
  hipStream_t waiter = new_stream(), writer = new_stream();
  HIP(hipStreamWriteValue32(writer, flag, 0, 0));
  HIP(hipStreamSynchronize(writer));
  HIP(hipStreamWaitValue32(waiter, flag, 5, hipStreamWaitValueEq, ~0u));
  add<<<1, 1, 0, waiter>>>(data, 1);
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT(*data == 0);
  HIP(hipStreamWriteValue32(writer, flag, 5, 0));
  HIP(hipStreamSynchronize(waiter));
  EXPECT(*data == 1);
}

CASE(streams_with_queues_of_their_own) {
  int* data = to_device({0});
  for (uint32_t mask = 1; mask <= 10; mask++) {
    hipStream_t stream;
    HIP(mask % 2 ? hipExtStreamCreateWithCUMask(&stream, 1, &mask) : hipStreamCreateWithPriority(&stream, 0, -1));
    add<<<1, 1, 0, stream>>>(data, 1);
    HIP(hipStreamSynchronize(stream));
    HIP(hipStreamDestroy(stream));
  }
  EXPECT(to_host(data, 1)[0] == 10);
}
