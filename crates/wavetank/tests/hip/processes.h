// Several GPUs and several processes. These cases need `--gpus 2` or more.
#pragma once
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

inline int status_of(pid_t child) {
  int status;
  EXPECT(waitpid(child, &status, 0) == child);
  return status;
}

CASE(peers_copy_and_share_memory) {
  int count;
  HIP(hipGetDeviceCount(&count));
  EXPECT(count >= 2);
  int *first = to_device(ramp(1 << 16)), *previous = first;
  for (int gpu = 1; gpu < count; gpu++) {
    int can_reach, *copy;
    HIP(hipSetDevice(gpu));
    HIP(hipDeviceCanAccessPeer(&can_reach, gpu, 0));
    EXPECT(can_reach);
    HIP(hipMalloc(&copy, sizeof(int) << 16));
    HIP(hipMemcpyPeer(copy, gpu, previous, gpu - 1, sizeof(int) << 16));
    HIP(hipDeviceSynchronize());
    HIP(hipDeviceEnablePeerAccess(0, 0));
    add<<<256, 256>>>(first, 1);
    EXPECT(to_host(copy, 1 << 16) == ramp(1 << 16));
    previous = copy;
  }
  HIP(hipSetDevice(0));
  EXPECT(to_host(first, 1 << 16) == ramp(1 << 16, count - 1));
}

CASE(processes_share_memory_by_handle) {
  int ends[2];
  EXPECT(pipe(ends) == 0);
  hipIpcMemHandle_t handles[2];
  const pid_t child = fork();
  if (child == 0) {
    EXPECT(read(ends[0], handles, sizeof handles) == sizeof handles);
    int *data, *flag;
    HIP(hipSetDevice(1));
    HIP(hipIpcOpenMemHandle((void**)&data, handles[0], hipIpcMemLazyEnablePeerAccess));
    HIP(hipIpcOpenMemHandle((void**)&flag, handles[1], hipIpcMemLazyEnablePeerAccess));
    EXPECT(to_host(data, 1 << 20) == ramp(1 << 20));
    add<<<1, 64>>>(data, 1000);
    add<<<1, 1>>>(flag, 1);
    HIP(hipDeviceSynchronize());
    HIP(hipIpcCloseMemHandle(data));
    exit(0);
  }
  int *data = to_device(ramp(1 << 20)), *flag = to_device({0});
  // A kernel is reading this memory while it becomes shared.
  await<<<1, 1, 0, new_stream()>>>(flag);
  HIP(hipIpcGetMemHandle(&handles[0], data));
  HIP(hipIpcGetMemHandle(&handles[1], flag));
  EXPECT(write(ends[1], handles, sizeof handles) == sizeof handles);
  EXPECT(status_of(child) == 0);
  EXPECT(to_host(data, 64) == ramp(64, 1000));
}

CASE(fork_and_exec_after_use) {
  int* data = to_device(ramp(64));
  const pid_t forked = fork();
  if (forked == 0) _exit(7);
  EXPECT(WEXITSTATUS(status_of(forked)) == 7);
  const pid_t replaced = fork();
  if (replaced == 0) execl("/proc/self/exe", "cases", "one_launch", nullptr);
  EXPECT(status_of(replaced) == 0);
  add<<<1, 64>>>(data, 2);
  EXPECT(to_host(data, 64) == ramp(64, 2));
}

CASE(one_launch) {
  int* data = to_device(ramp(64));
  add<<<1, 64>>>(data, 1);
  EXPECT(to_host(data, 64) == ramp(64, 1));
}

CASE(a_launch_after_fork_fails_the_child) {
  int* data = to_device(ramp(64));
  const pid_t child = fork();
  if (child == 0) {
    add<<<1, 64>>>(data, 1);
    _exit(0);
  }
  EXPECT(status_of(child) != 0);
  EXPECT(to_host(data, 64) == ramp(64));
}
