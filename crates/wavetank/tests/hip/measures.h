// Benchmarks of the driver, which docs/results/performance.md quotes. The tests don't run them.
#pragma once
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <thread>

#include "modules.h"
#include "streams.h"

inline double cpu_seconds(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

inline double resident_mib() {
  size_t size, resident;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * 4096.0 / (1 << 20);
}

template <class Round> void measure_growth(int rounds, Round round) {
  for (int i = 0; i < rounds / 10; i++) round(i);
  const double before = resident_mib(), start = now();
  for (int i = 0; i < rounds; i++) round(i);
  printf("%d rounds of %.0f us: %.1f MiB before, %.1f MiB after\n", rounds, (now() - start) / rounds * 1e6, before,
         resident_mib());
}

CASE(measure_latency) {
  std::vector<double> times(5000);
  for (double& time : times) {
    const double start = now();
    nothing<<<1, 1>>>();
    HIP(hipDeviceSynchronize());
    time = (now() - start) * 1e6;
  }
  std::sort(times.begin(), times.end());
  printf("launch and synchronise: median %.1f us, 99th percentile %.1f us\n", times[2500], times[4950]);
}

CASE(measure_idle) {
  greet<<<1, 1>>>();
  to_host(to_device(ramp(1 << 20)), 1 << 20);
  const double before = cpu_seconds(CLOCK_PROCESS_CPUTIME_ID);
  sleep(3);
  printf("idle: %.2f%% of a core\n", (cpu_seconds(CLOCK_PROCESS_CPUTIME_ID) - before) / 3 * 100);
}

CASE(measure_waiting) {
  int* flag = pinned_flag();
  await<<<1, 1>>>(flag);
  std::thread release([=] { sleep(1), __atomic_store_n(flag, 1, __ATOMIC_RELEASE); });
  const double before = cpu_seconds(CLOCK_THREAD_CPUTIME_ID);
  HIP(hipDeviceSynchronize());
  printf("a waiting thread: %.2f%% of a core\n", (cpu_seconds(CLOCK_THREAD_CPUTIME_ID) - before) * 100);
  release.join();
}

CASE(measure_launches) {
  measure_growth(100000, [](int round) {
    nothing<<<1, 1>>>();
    if (round % 100 == 0) HIP(hipDeviceSynchronize());
  });
}

CASE(measure_allocations) {
  measure_growth(10000, [](int round) {
    int* data;
    HIP(round % 3 ? hipMalloc(&data, size_t(4096) << round % 13) : hipMallocManaged(&data, 4096));
    add<<<1, 64>>>(data, 1);
    HIP(hipFree(data));
  });
}

CASE(measure_module_loads) {
  int* out = pinned_flag();
  const std::vector<char> modules[] = {compile_store(20), compile_store(21)};
  measure_growth(10000, [&](int round) { EXPECT(run_store(modules[round % 2], out) == 20 + round % 2); });
}
