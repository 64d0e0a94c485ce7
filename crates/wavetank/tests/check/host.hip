// Bugs in the host's code, each with its correct twin. `PROGRAM NAME` runs a bug, and `PROGRAM twins NAME...` runs twins,
// or all of them. The line that a finding must name ends in a comment with its case's name.
#include <dlfcn.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>
#include <wavetank/annotate.h>

#include <cstring>
#include <thread>

#include "../hip/cases.h"

static bool bug;
constexpr int COUNT = 4096, BYTES = COUNT * sizeof(int);

__global__ void poke(int* data, long index) { data[index] = 7; }  // pool_overrun pool_stale block_overrun block_stale registered_overrun mapped_overrun mapped_stale
__global__ void fill(int* data, int value) { data[INDEX] = value; }
__global__ void copy(int* to, const int* from) { to[INDEX] = from[INDEX]; }

static void launch_fill(int* data, int value, hipStream_t stream = nullptr) { fill<<<COUNT / 256, 256, 0, stream>>>(data, value); }
static void launch_copy(int* to, int* from, hipStream_t stream = nullptr) { copy<<<COUNT / 256, 256, 0, stream>>>(to, from); }
static int* device_array() { return to_device(ramp(COUNT)); }
__attribute__((noinline)) static int read_now(const int* data) { return *(const volatile int*)data; }  // early_read early_download early_graph device_pointer managed_variable other_part own_handler stale_event

static int* pinned_array() {
  int* data;
  HIP(hipHostMalloc(&data, BYTES));
  memset(data, 0, BYTES);
  return data;
}

static hipEvent_t recorded(hipStream_t stream) {
  hipEvent_t event;
  HIP(hipEventCreateWithFlags(&event, hipEventDisableTiming));
  HIP(hipEventRecord(event, stream));
  return event;
}

// Allocations.

CASE(pool_overrun) {
  int *first, *second;
  hipStream_t stream = new_stream();
  HIP(hipMallocAsync((void**)&first, BYTES, stream));
  HIP(hipMallocAsync((void**)&second, BYTES, stream));
  poke<<<1, 1, 0, stream>>>(first, bug ? COUNT : COUNT - 1);
  HIP(hipFreeAsync(first, stream));
  HIP(hipFreeAsync(second, stream));
}

CASE(pool_stale) {
  hipStream_t stream = new_stream();
  int* data;
  // The same memory comes back each time, with other bounds.
  for (int count : {1000, 990, 1000}) {
    HIP(hipMallocAsync((void**)&data, count * sizeof(int), stream));
    poke<<<1, 1, 0, stream>>>(data, count - 1);
    HIP(hipFreeAsync(data, stream));
  }
  if (bug) poke<<<1, 1, 0, stream>>>(data, 0);
}

static int* annotated_block() {
  int* pool = device_array();
  wavetank_pool(pool, BYTES);
  wavetank_allocated(pool, 400);
  wavetank_allocated(pool + 128, 400);
  return pool + 128;
}

CASE(block_overrun) { poke<<<1, 1>>>(annotated_block(), bug ? 100 : 99); }

CASE(block_stale) {
  int* block = annotated_block();
  poke<<<1, 1>>>(block, 0);
  wavetank_freed(block);
  if (!bug) wavetank_allocated(block, 8);
  poke<<<1, 1>>>(block, 1);
}

CASE(block_behind_a_wait) {
  int *flag = pinned_flag(), *block = annotated_block();
  await<<<1, 1>>>(flag);
  poke<<<1, 1>>>(block, 99);
  wavetank_freed(block);
  wavetank_allocated(block, 8);
  __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
}

CASE(block_copy) {
  int values[101] = {};
  HIP(hipMemcpy(annotated_block(), values, bug ? 404 : 400, hipMemcpyHostToDevice));  // block_copy
}

CASE(registered_overrun) {
  alignas(4096) static int array[1024];
  HIP(hipHostRegister(array, 400, hipHostRegisterDefault));
  poke<<<1, 1>>>(array, bug ? 100 : 99);
  HIP(hipHostUnregister(array));
}

__device__ int table[64], other_table[64];
__constant__ int factors[12];
__global__ void look_up(int* result) { result[threadIdx.x] = table[threadIdx.x]; }  // device_array_overrun
__global__ void look_up_factor(int* result) { result[threadIdx.x] = factors[threadIdx.x]; }  // constant_overrun
CASE(device_array_overrun) { look_up<<<1, 64 + bug>>>(device_array()); }
CASE(constant_overrun) { look_up_factor<<<1, 12 + bug>>>(device_array()); }

// One of the two arrays has the other behind it.
__global__ void set_both(int first, int second) {
  table[first] = 7;
  other_table[second] += 1;
}
CASE(loaded_index_overrun) { set_both<<<1, 1>>>(63 + bug, 63 + bug); }

// The compiler makes these start from outside their arrays.
__global__ void from_the_end(int* result) { *result = table[64 - long(blockDim.x)]; }
__global__ void from_one(int* result) { *result = other_table[long(blockDim.x) - 1]; }
CASE(folded_indices) {
  from_the_end<<<1, 1>>>(device_array());
  from_one<<<1, 1>>>(device_array());
}

#if HIP_VERSION_MAJOR >= 6
static void with_mapping(void (*use)(int* data, size_t bytes)) {
  hipMemAllocationProp properties = {};
  properties.type = hipMemAllocationTypePinned;
  properties.location.type = hipMemLocationTypeDevice;
  const size_t bytes = 2 << 20;
  const hipMemAccessDesc access = {properties.location, hipMemAccessFlagsProtReadWrite};
  hipMemGenericAllocationHandle_t handle;
  void* data;
  HIP(hipMemCreate(&handle, bytes, &properties, 0));
  HIP(hipMemAddressReserve(&data, 2 * bytes, 0, nullptr, 0));
  HIP(hipMemMap(data, bytes, 0, handle, 0));
  HIP(hipMemSetAccess(data, bytes, &access, 1));
  use((int*)data, bytes);
}

CASE(mapped_overrun) {
  with_mapping([](int* data, size_t bytes) { poke<<<1, 1>>>(data, bytes / sizeof(int) - !bug); });
}

CASE(mapped_stale) {
  with_mapping([](int* data, size_t bytes) {
    poke<<<1, 1>>>(data, 0);
    HIP(hipDeviceSynchronize());
    HIP(hipMemUnmap(data, bytes));
    if (bug) poke<<<1, 1>>>(data, 0);
  });
}
#endif

// Streams. The test gives them all one hardware queue.

// A kernel in one stream reads what one in another writes, and the twin calls `link` between them.
static void two_kernels(hipStream_t first, hipStream_t second, void (*link)(hipStream_t, hipStream_t)) {
  int *data = device_array(), *result = device_array();
  launch_fill(data, 1, first);
  if (!bug) link(first, second);
  launch_copy(result, data, second);
}

CASE(no_event) {
  two_kernels(new_stream(), new_stream(), [](auto first, auto second) { HIP(hipStreamWaitEvent(second, recorded(first), 0)); });
}

CASE(no_query) {
  two_kernels(new_stream(), new_stream(), [](auto first, auto) { while (hipStreamQuery(first) == hipErrorNotReady) {} });
}

CASE(no_free) {
  static int* spare;
  spare = device_array();
  two_kernels(new_stream(), new_stream(), [](auto, auto) { HIP(hipFree(spare)); });
}

CASE(null_stream) {
  hipStream_t stream;
  HIP(hipStreamCreateWithFlags(&stream, bug ? hipStreamNonBlocking : hipStreamDefault));
  two_kernels(nullptr, stream, [](auto, auto) {});
  two_kernels(stream, nullptr, [](auto, auto) {});
}

CASE(thread_stream) { two_kernels(hipStreamPerThread, bug ? new_stream() : nullptr, [](auto, auto) {}); }

CASE(found_by_name) {
  two_kernels(new_stream(), new_stream(), [](auto first, auto) {
    void* library = dlopen(("libamdhip64.so." + std::to_string(HIP_VERSION_MAJOR)).c_str(), RTLD_NOW);
    HIP(((hipError_t(*)(hipStream_t))dlsym(library, "hipStreamSynchronize"))(first));
  });
}

CASE(no_callback) {
  two_kernels(new_stream(), new_stream(), [](auto first, auto) {
    int is_done = 0;
    const auto finish = [](hipStream_t, hipError_t, void* flag) { __atomic_store_n((int*)flag, 1, __ATOMIC_RELEASE); };
    HIP(hipStreamAddCallback(first, finish, &is_done, 0));
    while (!__atomic_load_n(&is_done, __ATOMIC_ACQUIRE)) std::this_thread::yield();
  });
}

CASE(no_value) {
  two_kernels(new_stream(), new_stream(), [](auto first, auto second) {
    int* flag;
    HIP(hipExtMallocWithFlags((void**)&flag, 8, hipMallocSignalMemory));
    HIP(hipStreamWriteValue32(first, flag, 5, 0));
    HIP(hipStreamWaitValue32(second, flag, 5, hipStreamWaitValueEq, ~0u));
  });
}

CASE(graph_and_stream) {
  int *data = device_array(), *between = device_array(), *result = device_array();
  hipStream_t stream = new_stream(), branch = new_stream();
  hipGraph_t graph;
  hipGraphExec_t executable;
  HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  launch_fill(data, 1, stream);
  HIP(hipStreamWaitEvent(branch, recorded(stream), 0));
  launch_copy(between, data, branch);
  HIP(hipStreamWaitEvent(stream, recorded(branch), 0));
  launch_copy(data, between, stream);
  HIP(hipStreamEndCapture(stream, &graph));
  HIP(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  for (int round = 0; round < 2; round++) HIP(hipGraphLaunch(executable, stream));
  launch_copy(result, between, bug ? new_stream() : stream);
}

CASE(threads_share_a_stream) {
  int* data = device_array();
  const auto work = [&] { for (int round = 0; round < 50; round++) add<<<1, 64>>>(data, 1); };
  std::thread other(work);
  work();
  other.join();
  EXPECT(to_host(data, 1)[0] == 100);
}

// Copies and fills.

CASE(download_race) {
  int *data = device_array(), *result = pinned_array();
  hipStream_t stream = new_stream();
  launch_fill(data, 1, stream);
  HIP(hipMemcpyAsync(result, data, BYTES, hipMemcpyDeviceToHost, bug ? new_stream() : stream));  // download_race
}

CASE(upload_race) {
  int *data = device_array(), *result = device_array();
  hipStream_t stream = new_stream();
  HIP(hipMemcpyAsync(data, pinned_array(), BYTES, hipMemcpyHostToDevice, stream));
  launch_copy(result, data, bug ? new_stream() : stream);
}

CASE(blocking_copy_race) {
  int* data = device_array();
  std::vector<int> result(COUNT);
  launch_fill(data, 1, bug ? new_stream() : nullptr);
  HIP(hipMemcpy(result.data(), data, BYTES, hipMemcpyDeviceToHost));  // blocking_copy_race
}

CASE(fill_race) {
  int *data = device_array(), *other = device_array();
  hipStream_t first = new_stream(), second = new_stream();
  // The left half of each row, and then the right half or a little more.
  HIP(hipMemset2DAsync(data, 256, 0, 128, 64, first));
  HIP(hipMemcpy2DAsync(data + (bug ? 31 : 32), 256, other, 256, 128, 64, hipMemcpyDeviceToDevice, second));  // fill_race
}

CASE(free_race) {
  hipStream_t first = new_stream(), second = new_stream();
  int* data;
  HIP(hipMallocAsync((void**)&data, BYTES, first));
  launch_fill(data, 1, first);
  HIP(hipFreeAsync(data, bug ? second : first));  // free_race
}

// The host's own accesses.

CASE(early_read) {
  int* data;
  HIP(hipMallocManaged(&data, BYTES));
  launch_fill(data, 1);
  // However long it takes, the host hasn't waited.
  if (bug) usleep(20000); else HIP(hipDeviceSynchronize());
  EXPECT(read_now(data + COUNT - 1) == 1);
}

// Only from gfx940 on does an atomic say whether it is meant for the host.
__global__ void count(int* total) { atomicAdd(total, 1); }
__global__ void count_for_host(int* total) { atomicAdd_system(total, 1); }
CASE(early_sum) {
  int* total = pinned_flag();
  (bug ? count : count_for_host)<<<2, 64>>>(total);
  while (read_now(total) != 128) {}
}

__managed__ int shared_array[COUNT] = {1};
__global__ void fill_shared() { shared_array[INDEX] = 1; }
CASE(managed_variable) {
  fill_shared<<<1, 64>>>();
  if (!bug) HIP(hipDeviceSynchronize());
  EXPECT(read_now(shared_array + 5) == 1);
}

CASE(early_download) {
  int* result = pinned_array();
  hipStream_t stream = new_stream();
  HIP(hipMemcpyAsync(result, device_array(), BYTES, hipMemcpyDeviceToHost, stream));
  if (!bug) HIP(hipStreamSynchronize(stream));
  EXPECT(read_now(result + 5) == 5);
}

CASE(early_graph) {
  int *data = device_array(), *result = pinned_array();
  hipStream_t stream = new_stream();
  hipGraph_t graph;
  hipGraphExec_t executable;
  HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  HIP(hipMemsetAsync(data, 0, BYTES, stream));
  add<<<1, 64, 0, stream>>>(data, 3);
  HIP(hipMemcpyAsync(result, data, BYTES, hipMemcpyDeviceToHost, stream));
  HIP(hipStreamEndCapture(stream, &graph));
  HIP(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  for (int round = 0; round < 2; round++) HIP(hipGraphLaunch(executable, stream));
  if (!bug) HIP(hipStreamSynchronize(stream));
  EXPECT(read_now(result + 5) == 3);
}

CASE(stale_event) {
  int* result = pinned_array();
  hipStream_t stream = new_stream();
  hipEvent_t before = recorded(stream);
  launch_fill(result, 1, stream);
  HIP(hipEventSynchronize(bug ? before : recorded(stream)));
  EXPECT(read_now(result) == 1);
}

CASE(reused_buffer) {
  int* staging = pinned_array();
  hipStream_t stream = new_stream();
  HIP(hipMemcpyAsync(device_array(), staging, BYTES, hipMemcpyHostToDevice, stream));
  EXPECT(read_now(staging + 9) == 0);
  if (!bug) HIP(hipEventSynchronize(recorded(stream)));
  *(volatile int*)(staging + 9) = 1;  // reused_buffer
}

CASE(reused_input) {
  int *input = pinned_array(), *result = device_array();
  launch_copy(result, input);
  if (!bug) HIP(hipDeviceSynchronize());
  *(volatile int*)(input + 9) = read_now(input + 9) + 1;  // reused_input
}

CASE(device_pointer) {
  int* data = device_array();
  EXPECT((bug ? read_now(data + 5) : to_host(data, 6)[5]) == 5);
}

CASE(other_part) {
  int* data = pinned_array();
  fill<<<1, 100>>>(data, 1);
  for (int index = 100; index < 200; index++) *(volatile int*)(data + index) = index;
  EXPECT(read_now(data + (bug ? 99 : 199)) != 0);
}

CASE(system_calls) {
  int *data = pinned_array(), ends[2];
  EXPECT(pipe(ends) == 0);
  data[200] = 42;
  fill<<<1, 100>>>(data, 1);
  EXPECT(write(ends[1], data + (bug ? 99 : 200), 8) == 8);  // system_calls
  EXPECT(read(ends[0], data + 300, 8) == 8 && (bug || data[300] == 42));
}

CASE(own_handler) {
  static sigjmp_buf caught;
  int *data = pinned_array(), *forbidden = (int*)mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const auto before = signal(SIGSEGV, [](int) { siglongjmp(caught, 1); });
  fill<<<1, 100>>>(data, 1);
  EXPECT(sigsetjmp(caught, 1) == 0);
  EXPECT(read_now(data + (bug ? 0 : 100)) == bug);
  if (sigsetjmp(caught, 1) == 0) read_now(forbidden), exit(1);
  signal(SIGSEGV, before);
}

template <bool IsAtomic> __global__ void publish(int* data, int* flag) {
  data[0] = 5;
  if (IsAtomic) return __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
  __threadfence_system();
  *(volatile int*)flag = 1;
}
CASE(polled_flag) {
  for (auto kernel : {publish<false>, publish<true>}) {
    int *data = pinned_array(), *result = device_array(), *flag = pinned_flag();
    kernel<<<1, 1, 0, new_stream()>>>(data, flag);
    while (read_now(flag) == 0) {}
    EXPECT(read_now(data) == 5);
    launch_copy(result, data, new_stream());
  }
}

// The kernel still runs when the host acts on its flag.
__global__ void converse(int* data, int* told, int* answered) {
  data[0] = 5;
  __atomic_store_n(told, 1, __ATOMIC_RELEASE);
  while (__atomic_load_n(answered, __ATOMIC_ACQUIRE) == 0) {}
}
CASE(running_kernel) {
  int *data = pinned_array(), *told = pinned_flag(), *answered = pinned_flag(), *result = device_array();
  converse<<<1, 1, 0, new_stream()>>>(data, told, answered);
  while (read_now(told) == 0) {}
  launch_copy(result, data, new_stream());
  EXPECT(read_now(data) == 5);
  __atomic_store_n(answered, 1, __ATOMIC_RELEASE);
}

static long resident_mib() {
  long size, pages;
  FILE* file = fopen("/proc/self/statm", "r");
  EXPECT(fscanf(file, "%ld %ld", &size, &pages) == 2);
  fclose(file);
  return pages >> 8;
}

__global__ void fill_all(int* data, int count) {
  for (int at = INDEX; at < count; at += gridDim.x * blockDim.x) data[at] = at;
}
CASE(shadow_is_small_and_given_back) {
  constexpr int MIB = 128;
  fill_all<<<1, 256>>>(device_array(), COUNT);
  HIP(hipDeviceSynchronize());
  const long before = resident_mib();
  int* data;
  HIP(hipMalloc(&data, MIB << 20));
  fill_all<<<256, 256>>>(data, MIB << 18);
  HIP(hipDeviceSynchronize());
  EXPECT(resident_mib() - before < MIB + MIB / 2);
  HIP(hipFree(data));
  EXPECT(resident_mib() - before < MIB / 16);
}

// Atomics.

__global__ void add_unsafely(float* sum) { unsafeAtomicAdd(sum, 1.f); }  // fine_grained_sum
CASE(fine_grained_sum) {
  float* sum;
  HIP(hipHostMalloc(&sum, sizeof(float), bug ? hipHostMallocCoherent : hipHostMallocNonCoherent));
  *sum = 0;
  add_unsafely<<<1, 64>>>(sum);
}

__global__ void count_widely(int* result, int word) {
  __shared__ unsigned long long counters[2];
  counters[threadIdx.x] = 0;
  atomicAdd((unsigned long long*)((int*)counters + word), 1);  // odd_counter
  result[threadIdx.x] = counters[threadIdx.x];
}
CASE(odd_counter) { count_widely<<<1, 2>>>(device_array(), 2 - bug); }

// On request.

CASE(leak) {
  int *plain, *pooled;
  hipStream_t stream = new_stream();
  HIP(hipMalloc(&plain, BYTES));  // leak
  HIP(hipMallocAsync((void**)&pooled, BYTES, stream));
  HIP(hipFreeAsync(pooled, stream));
  if (!bug) HIP(hipFree(plain));
}

CASE(undefined_copy) {
  int *data, result[COUNT];
  HIP(hipMalloc(&data, BYTES));
  fill<<<COUNT / 256 - bug, 256>>>(data, 1);
  HIP(hipMemcpy(result, data, BYTES, hipMemcpyDeviceToHost));  // undefined_copy
  HIP(hipFree(data));
}

__global__ void sample(float* to, hipTextureObject_t texture) { to[INDEX] = tex2D<float>(texture, 3.f, INDEX); }  // unfilled_array

// The last row is sampled too.
CASE(unfilled_array) {
  hipResourceDesc resource = {};
  hipTextureDesc settings = {};
  hipTextureObject_t texture;
  hipChannelFormatDesc format = hipCreateChannelDesc<float>();
  float *results, texels[64] = {};
  HIP(hipMalloc(&results, 8 * sizeof(float)));
  HIP(hipMallocArray(&resource.res.array.array, &format, 8, 8));
  HIP(hipMemcpy2DToArray(resource.res.array.array, 0, 0, texels, 32, 32, 8 - bug, hipMemcpyHostToDevice));
  HIP(hipCreateTextureObject(&texture, &resource, &settings, nullptr));
  sample<<<1, 8>>>(results, texture);
  HIP(hipFree(results));
}

CASE(failed_call) {
  nothing<<<1, bug ? 2048 : 1024>>>();  // failed_call
  while (hipStreamQuery(nullptr) == hipErrorNotReady) {}
}

int main(int count, char** names) {
  const auto run = [](void (*test)()) { test(), HIP(hipDeviceSynchronize()); };
  bug = strcmp(names[1], "twins") != 0;
  for (int index = bug ? 1 : 2; index < count; index++) run(cases.at(names[index]));
  if (!bug && count == 2) for (auto [name, test] : cases) run(test);
}
