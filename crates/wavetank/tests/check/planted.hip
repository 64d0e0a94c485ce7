// One planted fault a case, each with a twin that differs only by being correct. `PROGRAM NAME` runs the faulty
// one, and `PROGRAM twins` all the others. A finding must name the line that ends with the case's name.
#include "../hip/cases.h"

static bool faulty;

static int* zeroed(size_t count) { return to_device(std::vector<int>(count)); }

__global__ void differences(const int* in, int* out, unsigned count) {
  if (INDEX < count) out[INDEX] = in[INDEX + 1] - in[INDEX];  // overrun overrun_of_whole_pages
}
CASE(overrun) { differences<<<1, 64>>>(to_device(ramp(37)), zeroed(37), faulty ? 37 : 36); }
CASE(overrun_of_whole_pages) {
  int *in = to_device(ramp(1024)), *neighbour = zeroed(1024);
  differences<<<4, 256>>>(in, neighbour, faulty ? 1024 : 1023);
}

__global__ void poke(int* data, size_t index) { data[index] = 1; }  // wild_store stale_pointer
CASE(wild_store) { poke<<<1, 1>>>(zeroed(1), faulty ? size_t(1) << 44 : 0); }
CASE(stale_pointer) {
  int* old = zeroed(16);
  HIP(hipFree(old));
  int* fresh = zeroed(16);
  poke<<<1, 1>>>(faulty ? old : fresh, 3);
}

__global__ void accumulate(int* total) { total[INDEX] += 5; }  // never_cleared unordered_streams
CASE(never_cleared) {
  int* total;
  HIP(hipMalloc(&total, 64 * sizeof(int)));
  HIP(hipMemset(total, 0, (faulty ? 63 : 64) * sizeof(int)));
  accumulate<<<1, 64>>>(total);
}
// Never faulty: the host overwrites what it read back, unseen. HIP pins a large buffer, and stages a small one.
CASE(reused_host_buffer) {
  for (size_t count : {64, 1 << 19}) {
    int *junk, *total;
    HIP(hipMalloc(&junk, count * sizeof(int)));
    HIP(hipMalloc(&total, count * sizeof(int)));
    std::vector<int> host = to_host(junk, count);
    host.assign(count, 1);
    HIP(hipMemcpy(total, host.data(), count * sizeof(int), hipMemcpyHostToDevice));
    accumulate<<<1, 64>>>(total);
  }
}
CASE(unordered_streams) {
  int* total = zeroed(64);
  hipStream_t first = new_stream(), second = new_stream();
  hipEvent_t done;
  HIP(hipEventCreate(&done));
  accumulate<<<1, 64, 0, first>>>(total);
  if (!faulty) {
    HIP(hipEventRecord(done, first));
    HIP(hipStreamWaitEvent(second, done, 0));
  }
  accumulate<<<1, 64, 0, second>>>(total);
  if (faulty) return;
  // The other ways to order streams: the host waits, polls, or follows a copy.
  HIP(hipStreamSynchronize(second));
  accumulate<<<1, 64, 0, first>>>(total);
  while (hipStreamQuery(first) == hipErrorNotReady) {}
  accumulate<<<1, 64, 0, second>>>(total);
  HIP(hipMemcpyAsync(pinned_flag(), total, sizeof(int), hipMemcpyDeviceToHost, second));
  HIP(hipStreamSynchronize(second));
  accumulate<<<1, 64, 0, first>>>(total);
  EXPECT(to_host(total, 64) == std::vector<int>(64, 25));
}

__global__ void rotate(int* data, bool skip_barrier) {
  __shared__ int ring[128];
  ring[threadIdx.x] = data[INDEX];
  if (!skip_barrier) __syncthreads();
  data[INDEX] = ring[(threadIdx.x + 64) % 128];  // missing_barrier
}
CASE(missing_barrier) { rotate<<<1, 128>>>(to_device(ramp(128)), faulty); }

__global__ void histogram(int* bins, bool plain) {
  int* bin = bins + threadIdx.x;
  if (plain) *bin += blockIdx.x + 1;  // plain_update
  else atomicAdd(bin, blockIdx.x + 1);
}
CASE(plain_update) { histogram<<<4, 64>>>(zeroed(64), faulty); }

template <bool wait> __global__ void load_by_hand(int* data) {
  int value = 0;
#if __HIP_DEVICE_COMPILE__
  if (wait) asm volatile("global_load_dword %0, %1, off\ns_waitcnt vmcnt(0)" : "=&v"(value) : "v"(data + INDEX));
  else asm volatile("global_load_dword %0, %1, off" : "=&v"(value) : "v"(data + INDEX));
#endif
  data[64 + INDEX] = value * 3;  // load_in_flight
}
CASE(load_in_flight) { (faulty ? load_by_hand<false> : load_by_hand<true>)<<<1, 64>>>(zeroed(128)); }

// A DPP instruction needs two wait states after a write of its source.
#define SHIFT(gap) asm volatile("v_mov_b32 %0, 7\n" gap "v_mov_b32_dpp %0, %0 row_shr:1" : "=v"(value))
template <bool wait> __global__ void shift_by_hand(int* data) {
  int value = 0;
#if __HIP_DEVICE_COMPILE__
  if (wait) SHIFT("s_nop 1\n");
  else SHIFT("");  // early_dpp
#endif
  data[INDEX] = value;
}
CASE(early_dpp) { (faulty ? shift_by_hand<false> : shift_by_hand<true>)<<<1, 64>>>(zeroed(64)); }

__global__ void guarded(int* data, unsigned count) {
  if (threadIdx.x < count) {
    data[INDEX] = 1;
    __syncthreads();  // guarded_barrier
  }
  data[128 + INDEX] = 2;
}
CASE(guarded_barrier) { guarded<<<1, 128>>>(zeroed(256), faulty ? 100 : 128); }

__global__ void wait_for(int* flag) { while (!__atomic_load_n(flag, __ATOMIC_ACQUIRE)) {} }  // forgotten_flag
CASE(forgotten_flag) {
  int* flag = pinned_flag();
  wait_for<<<1, 64>>>(flag);
  if (faulty) return;
  // Longer than it takes to find a deadlock. The flush makes HIP submit the kernel.
  (void)hipStreamQuery(nullptr);
  timespec pause{2, 0};
  nanosleep(&pause, nullptr);
  __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
}

__global__ void take_ticket(int* next, int* order) { order[atomicAdd(next, 1)] = blockIdx.x; }

int main(int, char** argv) {
  std::string name = argv[1];
  faulty = name != "twins";
  if (name == "order") {
    int* order = zeroed(32);
    take_ticket<<<32, 1>>>(zeroed(1), order);
    for (int block : to_host(order, 32)) printf("%d ", block);
  } else if (name == "fresh") {
    int* fresh;
    HIP(hipMalloc(&fresh, 4));
    printf("%x", to_host(fresh, 1)[0]);
  }
  for (auto& [key, run] : cases) {
    if (faulty && key != name) continue;
    run();
    HIP(hipDeviceSynchronize());
  }
}
