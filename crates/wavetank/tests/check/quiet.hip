// Correct code that looks like a bug, as libraries and compilers write it. `PROGRAM NAME` runs that, and
// `PROGRAM NAME bug` a twin with the real bug, which the same rule must not excuse.
#include "../hip/cases.h"

static bool faulty;

static int* zeroed(size_t count) { return to_device(std::vector<int>(count)); }
static int* unwritten(size_t count) {
  int* data;
  HIP(hipMalloc(&data, count * sizeof(int)));
  return data;
}

// The last tile of a scan offers a sum that includes padding, to a successor that doesn't exist.
__global__ void offer(const int* padding, int* sum, int* flag) {
  *sum = *padding + 1;
  __threadfence();
  __hip_atomic_store(flag, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
__global__ void offer_with_flag(const unsigned* padding, uint64_t* message) {
  __hip_atomic_store(message, uint64_t(1) << 32 | (*padding + 1), __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
__global__ void take(const int* sum, int* out) { *out = *sum + 1; }
CASE(unread_message) {
  int* sum = zeroed(1);
  offer<<<1, 1>>>(unwritten(1), sum, zeroed(1));
  if (faulty) take<<<1, 1>>>(sum, zeroed(1));
}

CASE(unread_packed_message) {
  int* message = zeroed(2);
  offer_with_flag<<<1, 1>>>(reinterpret_cast<unsigned*>(unwritten(1)), reinterpret_cast<uint64_t*>(message));
  if (faulty) take<<<1, 1>>>(message, zeroed(1));
}

// A function saves and restores a register that nothing has written, and later code spills it for good.
template <bool restores> __global__ void spill(int* stack) {
  asm volatile("global_store_dword %0, v90, off\ns_waitcnt vmcnt(0)" ::"v"(stack + INDEX) : "v90", "memory");
  if (restores) asm volatile("global_load_dword v90, %0, off\ns_waitcnt vmcnt(0)" ::"v"(stack + INDEX) : "v90");
  asm volatile("global_store_dword %0, v90, off" ::"v"(stack + 64 + INDEX) : "v90", "memory");
}
CASE(stack_in_global_memory) { (faulty ? spill<false> : spill<true>)<<<1, 64>>>(zeroed(128)); }

// Every workgroup sets a variable to the same value before it reads that.
__global__ void set_and_read(int* setting, int* out, int step) {
  *setting = 16 + step * blockIdx.x;
  asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
  out[blockIdx.x] = *setting;
}
CASE(same_setting) { set_and_read<<<4, 1>>>(zeroed(1), zeroed(4), faulty); }

// The same, where a counter with no fences puts the others' stores before the read.
__global__ void set_meet_and_read(int* setting, int* count, int* out, int step) {
  *setting = 16 + step * blockIdx.x;
  asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
  atomicAdd(count, 1);
  while (atomicAdd(count, 0) < gridDim.x) {}
  asm volatile("" ::: "memory");
  out[blockIdx.x] = *setting;
}
CASE(same_setting_in_order) { set_meet_and_read<<<4, 1>>>(zeroed(1), zeroed(1), zeroed(4), faulty); }

// Each wave is one thread. The second looks at its mailbox once between any two barriers, until there is mail.
template <bool waits> __global__ void mail(int* box) {
  if (__builtin_amdgcn_readfirstlane(threadIdx.x) == 0) {
    asm volatile("s_barrier\ns_barrier" ::: "memory");
    *box = 1;
    return;
  }
  asm volatile(R"(
    1: s_barrier
       v_writelane_b32 v90, %0, 0
       s_mov_b64 exec, 1
       global_load_dword v90, v90, %2
       s_waitcnt vmcnt(0)
       v_readlane_b32 s40, v90, 0
       s_cmp_eq_u32 s40, 0
       s_cselect_b32 vcc_lo, 1, 0
       s_mov_b32 vcc_hi, 0
       .if %1
       s_cbranch_vccnz 1b
       .else
       s_barrier
       v_mov_b32 v90, 0
       global_load_dword v90, v90, %2
       s_waitcnt vmcnt(0)
       v_mov_b32 v91, 4
       global_store_dword v91, v90, %2
       .endif)" ::"s"(0), "n"(int(waits)), "s"(box) : "v90", "v91", "s40", "scc", "vcc", "memory");
}
CASE(mailbox) { (faulty ? mail<false> : mail<true>)<<<1, 128>>>(zeroed(2)); }

// Such a thread turns its other lanes on only for vector work.
template <bool parks> __global__ void one_lane(int* out) {
  if (parks) asm volatile("s_and_saveexec_b64 s[40:41], 1\ns_barrier\ns_or_b64 exec, exec, s[40:41]" ::: "s40", "s41", "scc");
  else asm volatile("s_mov_b64 exec, 1\ns_barrier\ns_mov_b64 exec, -1");
  asm volatile("global_store_dword %0, %1, off" ::"v"(out + INDEX), "v"(1) : "memory");
}
CASE(thread_a_wave) { (faulty ? one_lane<true> : one_lane<false>)<<<1, 128>>>(zeroed(128)); }

// The compiler restores EXEC after the barrier that follows an `if`, unless the barrier is inside that.
template <bool guards> __global__ void late_restore(int* out) {
  asm volatile(R"(v_cmp_gt_u32 vcc, 10, %0
       s_and_saveexec_b64 s[40:41], vcc
       .if %1
       s_cbranch_execz 1f
       .endif
       s_barrier
    1: s_or_b64 exec, exec, s[40:41]
       global_store_dword %2, %0, off)" ::"v"(INDEX), "n"(int(guards)), "v"(out + INDEX) : "s40", "s41", "vcc", "scc", "memory");
}
CASE(exec_restored_late) { (faulty ? late_restore<true> : late_restore<false>)<<<1, 128>>>(zeroed(128)); }

// One GPU waits for a word with plain loads, and the other writes it once the first has begun to.
template <bool waits> __global__ void receive(int* word) {
  asm volatile(R"(1: global_load_dword v90, %0, off
       s_waitcnt vmcnt(0)
       v_cmp_eq_u32 vcc, 0, v90
       .if %1
       s_cbranch_vccnz 1b
       .endif)" ::"v"(word), "n"(int(waits)) : "v90", "vcc", "memory");
}
__global__ void send(int* word) { *word = 1; }
CASE(other_gpu_polls) {
  int* word = pinned_flag();
  (faulty ? receive<false> : receive<true>)<<<1, 1>>>(word);
  // This makes HIP submit the kernel, and orders nothing as long as that is still running.
  if (!faulty) (void)hipStreamQuery(nullptr);
  timespec pause{0, 500'000'000};
  nanosleep(&pause, nullptr);
  HIP(hipSetDevice(1));
  send<<<1, 1>>>(word);
  HIP(hipDeviceSynchronize());
  HIP(hipSetDevice(0));
}

// The rest are bugs with many sites. This one lacks a barrier.
template <typename T> __device__ __forceinline__ void exchange(T* data) {
  __shared__ T tile[128];
  tile[threadIdx.x] = 0;
  __syncthreads();
  T sum = 0;
#pragma unroll
  for (int step = 1; step <= 4; step++) sum += tile[(threadIdx.x + 17 * step) % 128] * step;
  tile[threadIdx.x] = sum + 1;
  __syncthreads();
  data[threadIdx.x] = tile[127 - threadIdx.x];
}

namespace library {
template <typename Work, typename T> __global__ void launch(Work work, T* data) { work(data); }
template <typename T> void smooth(T* data) { launch<<<1, 128>>>([] __device__(T* data) { exchange(data); }, data); }
template <typename T> void sharpen(T* data) { launch<<<1, 128>>>([] __device__(T* data) { exchange(data + 1); }, data); }
}
CASE(instances) {
  library::smooth(zeroed(512));
  library::smooth(reinterpret_cast<double*>(zeroed(512)));
  library::sharpen(zeroed(512));
}

__global__ void use_twice(const int* in, int* first, int* second) {
  int value = in[INDEX];
  first[INDEX] = value + 1;
  second[INDEX] = value * 3;
}
CASE(uses) { use_twice<<<1, 64>>>(unwritten(64), zeroed(64), zeroed(64)); }

// It has the name and the race of an entry in the list of known bugs. The twin also passes it a short buffer.
namespace rocsolver::v1 {
__global__ void stein_kernel(int* data) { exchange(data); }
}
CASE(library_bug) { rocsolver::v1::stein_kernel<<<1, 128>>>(zeroed(faulty ? 127 : 128)); }

int main(int count, char** words) {
  faulty = count > 2;
  cases.at(words[1])();
  HIP(hipDeviceSynchronize());
}
