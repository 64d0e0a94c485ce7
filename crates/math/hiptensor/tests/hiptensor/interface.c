/* The C interface's statuses, logger, attributes, caches and lifetimes. It runs in an empty folder, on two GPUs. */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "sample.h"

#define REQUIRE(condition)                                                                      \
  if (!(condition)) {                                                                           \
    fprintf(stderr, "line %d: not so: %s\nlast logged: %s\n", __LINE__, #condition, last_line); \
    exit(1);                                                                                    \
  }
#define OK(call) REQUIRE((call) == 0)
/* The call must give the status, and log a line with `words` in it. */
#define FAILS(status, words, call) \
  last_line[0] = 0;                \
  REQUIRE((call) == HIPTENSOR_STATUS_##status && strstr(last_line, words) && strstr(last_line, #status))
#define LENS(...) ((int64_t[]){__VA_ARGS__})
#define MODES(...) ((int32_t[]){__VA_ARGS__})
#define SAME HIPTENSOR_OP_IDENTITY
#define F32 HIPTENSOR_COMPUTE_DESC_32F

static char last_line[4096], last_function[64];
static int last_level;
static hiptensorHandle_t handle;
static const float one = 1, zero = 0;

static void remember(int32_t level, const char* function, const char* line) {
  last_level = level;
  strcpy(last_function, function);
  strcpy(last_line, line);
}

static hiptensorTensorDescriptor_t describe(uint32_t rank, int64_t* lens, int64_t* strides, hiptensorDataType_t type) {
  hiptensorTensorDescriptor_t made;
  OK(hiptensorCreateTensorDescriptor(handle, &made, rank, lens, strides, type, 128));
  return made;
}

static void logger(void) {
  char line[4096], date[16], time[16];
  int process, used = 0;
  OK(hiptensorLoggerOpenFile("a log.txt"));
  OK(hiptensorLoggerSetCallback(remember));
  REQUIRE(hiptensorLoggerSetMask(32) == HIPTENSOR_STATUS_INVALID_VALUE && !last_line[0]);
  OK(hiptensorLoggerSetLevel(HIPTENSOR_LOG_LEVEL_ERROR));
  FAILS(INVALID_VALUE, "3 is not", hiptensorLoggerSetLevel(3));
  REQUIRE(last_level == 1 && !strcmp(last_function, "hiptensorLoggerSetLevel"));
  sscanf(last_line, "[%d][%10s %8s][hipTensor][Error][hiptensorLoggerSetLevel] %n", &process, date, time, &used);
  REQUIRE(used > 0 && process == getpid() && last_line[strlen(last_line) - 1] == '\n');
  REQUIRE(fgets(line, sizeof line, fopen("a log.txt", "r")) && !strcmp(line, last_line));

  FAILS(IO_ERROR, "null", hiptensorLoggerSetFile(NULL));
  FAILS(IO_ERROR, "empty", hiptensorLoggerOpenFile(""));
  FAILS(IO_ERROR, "no/such", hiptensorLoggerOpenFile("no/such"));
  OK(hiptensorLoggerSetFile(tmpfile()));
  memset(line, 'x', sizeof line - 1), line[sizeof line - 1] = 0;
  REQUIRE(hiptensorHandleWritePlanCacheToFile(handle, line) && strlen(last_line) == 2047);
  OK(hiptensorLoggerSetMask(HIPTENSOR_LOG_LEVEL_API_TRACE));
  OK(hiptensorHandleResizePlanCache(handle, 128));
  REQUIRE(strstr(last_line, "[API][hiptensorHandleResizePlanCache] handle=0x") && strstr(last_line, "numEntries=128"));
  OK(hiptensorLoggerSetMask(HIPTENSOR_LOG_LEVEL_ERROR));
}

static void bad_descriptors(void) {
  hiptensorTensorDescriptor_t t;
  const hiptensorDataType_t f32 = HIPTENSOR_R_32F;
  FAILS(INVALID_VALUE, "handle", hiptensorCreate(NULL));
  FAILS(NOT_INITIALIZED, "handle", hiptensorCreateTensorDescriptor(NULL, &t, 1, LENS(2), NULL, f32, 0));
  FAILS(INVALID_VALUE, "type 3", hiptensorCreateTensorDescriptor(handle, &t, 1, LENS(2), NULL, HIPTENSOR_R_8I, 0));
  FAILS(INVALID_VALUE, "lens", hiptensorCreateTensorDescriptor(handle, &t, 1, NULL, LENS(1), f32, 0));
  FAILS(INVALID_VALUE, "negative", hiptensorCreateTensorDescriptor(handle, &t, 1, LENS(-2), NULL, f32, 0));
  FAILS(INVALID_VALUE, "2^56", hiptensorCreateTensorDescriptor(handle, &t, 1, LENS(3), LENS(INT64_MIN), f32, 0));
  FAILS(INVALID_VALUE, "2^56", hiptensorCreateTensorDescriptor(handle, &t, 2, LENS(1L << 40, 1L << 40), LENS(0, 0), f32, 0));
  FAILS(NOT_SUPPORTED, "limit is 64", hiptensorCreateTensorDescriptor(handle, &t, UINT32_MAX, LENS(2), NULL, f32, 0));
  REQUIRE(t == NULL);

  hiptensorOperationDescriptor_t op;
  hiptensorTensorDescriptor_t square = describe(2, LENS(4, 4), NULL, f32), wide = describe(2, LENS(4, 5), NULL, f32);
  hiptensorTensorDescriptor_t row = describe(1, LENS(4), NULL, f32), folded = describe(2, LENS(4, 4), LENS(1, 2), f32);
  hiptensorTensorDescriptor_t complex = describe(2, LENS(4, 4), NULL, HIPTENSOR_C_32F);
  int32_t *mn = MODES('m', 'n'), *mk = MODES('m', 'k'), *kn = MODES('k', 'n'), *mm = MODES('m', 'm');
#define CONTRACT(a, operator, b, d, compute) \
  hiptensorCreateContraction(handle, &op, a, mk, operator, b, kn, SAME, NULL, NULL, SAME, d, mn, compute)
  FAILS(NOT_INITIALIZED, "descB", CONTRACT(square, SAME, NULL, square, F32));
  FAILS(INVALID_VALUE, "mode k has the extents 5 and 4", CONTRACT(wide, SAME, square, square, F32));
  FAILS(INVALID_VALUE, "one place", CONTRACT(square, SAME, square, folded, F32));
  FAILS(NOT_SUPPORTED, "unary", CONTRACT(square, HIPTENSOR_OP_ADD, square, square, F32));
  FAILS(NOT_SUPPORTED, "in f64", CONTRACT(square, SAME, square, square, HIPTENSOR_COMPUTE_DESC_64F));
  FAILS(NOT_SUPPORTED, "512", CONTRACT(square, SAME, square, square, HIPTENSOR_COMPUTE_DESC_32I));
  FAILS(NOT_SUPPORTED, "one type", CONTRACT(complex, SAME, square, square, F32));
  FAILS(NOT_SUPPORTED, "real", CONTRACT(complex, HIPTENSOR_OP_EXP, complex, complex, HIPTENSOR_COMPUTE_DESC_C32F));
  FAILS(NOT_INITIALIZED, "modeA", hiptensorCreatePermutation(handle, &op, square, NULL, SAME, square, mn, F32));
  FAILS(NOT_SUPPORTED, "mode k", hiptensorCreatePermutation(handle, &op, square, mk, SAME, square, mn, F32));
  FAILS(NOT_SUPPORTED, "repeated", hiptensorCreatePermutation(handle, &op, square, mm, SAME, square, mn, F32));
  FAILS(NOT_SUPPORTED, "repeated", hiptensorCreatePermutation(handle, &op, row, mn, SAME, square, mm, F32));
  FAILS(INVALID_VALUE, "extents", hiptensorCreatePermutation(handle, &op, wide, mn, SAME, square, mn, F32));
#define REDUCE(c_modes, d_modes, operator) \
  hiptensorCreateReduction(handle, &op, square, mn, SAME, row, c_modes, SAME, row, d_modes, operator, F32)
  FAILS(NOT_SUPPORTED, "like D", REDUCE(mn, mn + 1, HIPTENSOR_OP_ADD));
  FAILS(NOT_SUPPORTED, "A lacks", REDUCE(kn, kn, HIPTENSOR_OP_ADD));
  FAILS(NOT_SUPPORTED, "binary", REDUCE(mn, mn, HIPTENSOR_OP_SQRT));

  /* An elementwise operation's types are judged when it runs. */
  Tensor a = make_tensor(handle, 2, LENS(4, 4)), b = make_tensor(handle, 2, LENS(4, 4));
  OK(hiptensorCreatePermutation(handle, &op, square, mn, SAME, complex, mn, F32));
  FAILS(NOT_SUPPORTED, "one type", hiptensorPermute(handle, make_plan(handle, op).plan, &one, a.device, b.device, 0));
}

static void attributes(void) {
  hiptensorOperationDescriptor_t op;
  hiptensorPlanPreference_t preference;
  hiptensorPlan_t plan;
  hiptensorTensorDescriptor_t t = describe(2, LENS(4, 4), NULL, HIPTENSOR_R_16BF);
  OK(hiptensorCreatePermutation(handle, &op, t, MODES(1, 2), SAME, t, MODES(2, 1), HIPTENSOR_COMPUTE_DESC_16BF));
#define GET(name, ...) hiptensorOperationDescriptorGetAttribute(handle, op, HIPTENSOR_OPERATION_DESCRIPTOR_##name, __VA_ARGS__)
#define SET(name, ...) hiptensorOperationDescriptorSetAttribute(handle, op, HIPTENSOR_OPERATION_DESCRIPTOR_##name, __VA_ARGS__)
  uint32_t word = 9, pair[2] = {1, 2}, got[2];
  float flops = 1;
  REQUIRE(!GET(SCALAR_TYPE, &word, 4) && word == HIPTENSOR_R_16BF);
  REQUIRE(!GET(FLOPS, &flops, 4) && flops == 0);
  REQUIRE(!SET(TAG, &pair[1], 4) && !GET(TAG, &word, 4) && word == 2);
  REQUIRE(!SET(PADDING_LEFT, pair, 8) && !GET(PADDING_LEFT, got, 8) && !memcmp(got, pair, 8));
  FAILS(NOT_SUPPORTED, "PADDING", hiptensorCreatePlan(handle, &plan, op, NULL, 0));
  FAILS(INVALID_VALUE, "sizeInBytes is 8", GET(TAG, got, 8));
  FAILS(INVALID_VALUE, "buf", SET(TAG, NULL, 4));
  FAILS(NOT_SUPPORTED, "attribute 7", hiptensorOperationDescriptorGetAttribute(handle, op, 7, got, 4));
  FAILS(INVALID_VALUE, "hiptensorAlgo_t", hiptensorCreatePlanPreference(handle, &preference, 5, 0));
  OK(hiptensorCreatePlanPreference(handle, &preference, HIPTENSOR_ALGO_ACTOR_CRITIC, HIPTENSOR_JIT_MODE_DEFAULT));
  FAILS(NOT_SUPPORTED, "attribute 6", hiptensorPlanPreferenceSetAttribute(handle, preference, 6, &word, 4));
  FAILS(INVALID_VALUE, "sizeInBytes", hiptensorPlanPreferenceSetAttribute(handle, preference, 0, &word, 1));
}

/* The sum of a long vector has two candidates, split and whole, and both are one compiled kernel. */
static Tensor vector, total;

static hiptensorPlan_t plan_sum(uint32_t tag, hiptensorPlanPreference_t preference) {
  hiptensorOperationDescriptor_t op;
  hiptensorPlan_t plan;
  OK(hiptensorCreateReduction(handle, &op, vector.descriptor, MODES('k'), SAME, total.descriptor, NULL, SAME,
                              total.descriptor, NULL, HIPTENSOR_OP_ADD, F32));
  OK(SET(TAG, &tag, sizeof tag));
  OK(hiptensorCreatePlan(handle, &plan, op, preference, 1 << 20));
  OK(hiptensorDestroyOperationDescriptor(op));
  return plan;
}

static void sum(hiptensorPlan_t plan, size_t workspace_size) {
  void *workspace, *result;
  float got;
  OK(hipMalloc(&workspace, workspace_size) || hipMalloc(&result, sizeof got));
  OK(hiptensorReduce(handle, plan, &one, vector.device, &zero, result, result, workspace, workspace_size, NULL));
  OK(hipMemcpy(&got, result, sizeof got, hipMemcpyDeviceToHost) || hipFree(workspace) || hipFree(result));
  REQUIRE(got == total.host[0]);
}

static int is_cached(uint32_t tag) {
  OK(hiptensorLoggerSetMask(HIPTENSOR_LOG_LEVEL_ERROR | HIPTENSOR_LOG_LEVEL_HEURISTICS_TRACE));
  OK(hiptensorDestroyPlan(plan_sum(tag, NULL)));
  OK(hiptensorLoggerSetMask(HIPTENSOR_LOG_LEVEL_ERROR));
  return strstr(last_line, "from the plan cache") != NULL;
}

static void plan_cache(void) {
  uint32_t count;
  FAILS(INVALID_VALUE, "numEntries", hiptensorHandleResizePlanCache(handle, 0));
  OK(hiptensorHandleResizePlanCache(handle, 2));
  hiptensorPlan_t first = plan_sum(1, NULL);
  REQUIRE(!is_cached(1));
  sum(first, 4096), sum(plan_sum(2, NULL), 4096), sum(first, 0), sum(plan_sum(3, NULL), 4096);
  REQUIRE(is_cached(1) && !is_cached(2) && is_cached(3));

  OK(hiptensorHandleWritePlanCacheToFile(handle, "plans"));
  OK(hiptensorDestroy(handle) || hiptensorCreate(&handle));
  sum(first, 4096);
  REQUIRE(!is_cached(3));
  REQUIRE(!hiptensorHandleReadPlanCacheFromFile(handle, "plans", &count) && count == 2 && is_cached(3));
  FAILS(IO_ERROR, "cannot read", hiptensorHandleReadPlanCacheFromFile(handle, "missing", &count));
  FAILS(IO_ERROR, "another kind", hiptensorHandleReadPlanCacheFromFile(handle, "a log.txt", &count));
  OK(truncate("plans", 40));
  FAILS(IO_ERROR, "damaged", hiptensorHandleReadPlanCacheFromFile(handle, "plans", &count));
  REQUIRE(count == 0 && is_cached(3));

  hiptensorHandle_t without;
  OK(setenv("HIPTENSOR_DISABLE_PLAN_CACHE", "oN", 1) || hiptensorCreate(&without));
  OK(hiptensorHandleWritePlanCacheToFile(without, "unwritten"));
  REQUIRE(access("unwritten", F_OK) != 0);
}

static void autotuning(void) {
  hiptensorPlanPreference_t preference;
  const int32_t incremental = HIPTENSOR_AUTOTUNE_MODE_INCREMENTAL, trials = 4;
  OK(hiptensorCreatePlanPreference(handle, &preference, HIPTENSOR_ALGO_DEFAULT_PATIENT, HIPTENSOR_JIT_MODE_NONE));
  sum(plan_sum(4, preference), 4096);
  OK(hiptensorPlanPreferenceSetAttribute(handle, preference, HIPTENSOR_PLAN_PREFERENCE_AUTOTUNE_MODE, &incremental, 4));
  OK(hiptensorPlanPreferenceSetAttribute(handle, preference, HIPTENSOR_PLAN_PREFERENCE_INCREMENTAL_COUNT, &trials, 4));

  /* Each new plan carries on where the last stopped. */
  char names[3][64];
  float times[3], rate;
  OK(hiptensorLoggerSetMask(HIPTENSOR_LOG_LEVEL_PERF_TRACE));
  for (int run = 0; run < 3; run++) {
    sum(plan_sum(5, preference), 4096);
    const char* format = "KernelId: %*u KernelName: %63[^,], %f ms, %*f TFlops/s, %f GB/s";
    REQUIRE(sscanf(strstr(last_line, "KernelId"), format, names[run], &times[run], &rate) == 3);
  }
  OK(hiptensorLoggerSetMask(HIPTENSOR_LOG_LEVEL_ERROR));
  REQUIRE(!strcmp(names[0], "reduction_split") && !strcmp(names[1], "reduction"));
  REQUIRE(times[0] == times[1] || !strcmp(names[2], names[times[1] < times[0]]));
}

static void bad_executions(void) {
  hiptensorPlan_t plan = plan_sum(0, NULL);
  char *in = vector.device, *out = total.device;
  FAILS(NOT_INITIALIZED, "plan", hiptensorReduce(handle, NULL, &one, in, &zero, out, out, NULL, 0, 0));
  FAILS(NOT_INITIALIZED, "scalar of A", hiptensorReduce(handle, plan, NULL, in, &zero, out, out, NULL, 0, 0));
  FAILS(NOT_INITIALIZED, "D is null", hiptensorReduce(handle, plan, &one, in, &zero, out, NULL, NULL, 0, 0));
  FAILS(INVALID_VALUE, "multiple of 4", hiptensorReduce(handle, plan, &one, in + 1, &zero, out, out, NULL, 0, 0));
  FAILS(INVALID_VALUE, "overwrite", hiptensorReduce(handle, plan, &one, in, &zero, out, in, NULL, 0, 0));
  FAILS(INVALID_VALUE, "overwrite", hiptensorReduce(handle, plan, &one, in, &zero, out, in + 8, NULL, 0, 0));
  FAILS(INVALID_VALUE, "another function", hiptensorPermute(handle, plan, &one, in, out, 0));

  hiptensorOperationDescriptor_t op;
  hiptensorTensorDescriptor_t t = vector.descriptor;
  int32_t* k = MODES('k');
  OK(hiptensorCreateContractionTrinary(handle, &op, t, k, SAME, t, k, SAME, t, k, SAME, NULL, NULL, SAME,
                                       total.descriptor, NULL, F32));
  Plan p = make_plan(handle, op);
  uint64_t required;
  OK(hiptensorPlanGetAttribute(handle, p.plan, HIPTENSOR_PLAN_REQUIRED_WORKSPACE, &required, sizeof required));
  REQUIRE(required >= vector.count * sizeof(float) && required <= p.workspace_size);
#define TRINARY(alpha, size) hiptensorContractTrinary(handle, p.plan, alpha, in, in, in, NULL, NULL, out, p.workspace, size, 0)
  FAILS(INSUFFICIENT_WORKSPACE, "but has 64", TRINARY(&one, 64));
  FAILS(INVALID_VALUE, "scalar of A", TRINARY(NULL, required));
}

static void second_device(void) {
  hiptensorHandle_t first = handle;
  hiptensorPlan_t plan = plan_sum(0, NULL);
  OK(hipSetDevice(1) || hipDeviceEnablePeerAccess(0, 0));
  FAILS(ARCH_MISMATCH, "device 0",
        hiptensorReduce(handle, plan, &one, vector.device, &zero, total.device, total.device, NULL, 0, 0));
  OK(hiptensorCreate(&handle));
  sum(plan_sum(0, NULL), 4096);
  OK(hipSetDevice(0) || hiptensorDestroy(handle));
  handle = first;
}

static void* sum_often(void* plan) {
  for (int i = 0; i < 3; i++) sum(plan, 4096);
  return NULL;
}

static void threads(void) {
  pthread_t others[3];
  hiptensorPlan_t plan = plan_sum(0, NULL);
  for (int i = 0; i < 3; i++) OK(pthread_create(&others[i], NULL, sum_often, plan));
  for (int i = 0; i < 3; i++) OK(pthread_join(others[i], NULL));
}

static void empty_tensors(void) {
  hiptensorOperationDescriptor_t op;
  hiptensorTensorDescriptor_t empty = describe(1, LENS(0), NULL, HIPTENSOR_R_32F);
  OK(hiptensorCreatePermutation(handle, &op, empty, MODES('k'), SAME, empty, MODES('k'), F32));
  OK(hiptensorPermute(handle, make_plan(handle, op).plan, &one, NULL, NULL, 0));
  OK(hiptensorCreateReduction(handle, &op, empty, MODES('k'), SAME, total.descriptor, NULL, SAME, total.descriptor,
                              NULL, HIPTENSOR_OP_ADD, F32));
  OK(hiptensorReduce(handle, make_plan(handle, op).plan, &one, NULL, &zero, total.device, total.device, NULL, 0, 0));
  total.host[0] = 0;
  compare("the sum of nothing", total);
}

int main(void) {
  int hip_version;
  REQUIRE(hiptensorGetVersion() == HIPTENSOR_MAJOR_VERSION * 1000000 + HIPTENSOR_MINOR_VERSION * 1000 + HIPTENSOR_PATCH_VERSION);
  REQUIRE(!hipRuntimeGetVersion(&hip_version) && hiptensorGetHiprtVersion() == hip_version);
  REQUIRE(!strcmp(hiptensorGetErrorString(2), "HIPTENSOR_STATUS_UNKNOWN"));
  OK(hiptensorDestroy(NULL) || hiptensorDestroyPlan(NULL) || hiptensorDestroyTensorDescriptor(NULL));
  OK(hiptensorCreate(&handle));
  vector = make_tensor(handle, 1, LENS(40001)), total = make_tensor(handle, 0, NULL);
  total.host[0] = 0;
  for (size_t i = 0; i < vector.count; i++) total.host[0] += vector.host[i];

  logger();
  bad_descriptors();
  attributes();
  plan_cache();
  autotuning();
  bad_executions();
  second_device();
  threads();
  empty_tensors();

  last_line[0] = 0;
  OK(hiptensorLoggerForceDisable() || hiptensorLoggerSetMask(31));
  REQUIRE(hiptensorCreate(NULL) && !last_line[0]);
  puts("the interface holds");
}
