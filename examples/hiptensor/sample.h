/* What the samples share: f32 tensors on both sides, plans with their workspace, and a check of the result. */
#ifndef SAMPLE_H
#define SAMPLE_H

#include <hiptensor/hiptensor.h>
#include <math.h>

typedef struct {
  hiptensorTensorDescriptor_t descriptor;
  size_t count;
  float* host;
  void* device;
} Tensor;

/* A packed tensor of small random integers. Its first mode is the fastest. */
static inline Tensor make_tensor(hiptensorHandle_t handle, uint32_t rank, const int64_t* extents) {
  Tensor t = {.count = 1};
  CHECK_HIPTENSOR_ERROR(hiptensorCreateTensorDescriptor(handle, &t.descriptor, rank, extents, NULL, HIPTENSOR_R_32F, 0));
  for (uint32_t mode = 0; mode < rank; mode++) t.count *= extents[mode];
  t.host = malloc(t.count * sizeof(float));
  for (size_t i = 0; i < t.count; i++) t.host[i] = rand() % 7 - 3;
  CHECK_HIP_ERROR(hipMalloc(&t.device, t.count * sizeof(float)));
  CHECK_HIP_ERROR(hipMemcpy(t.device, t.host, t.count * sizeof(float), hipMemcpyHostToDevice));
  return t;
}

static inline void free_tensor(Tensor t) {
  CHECK_HIPTENSOR_ERROR(hiptensorDestroyTensorDescriptor(t.descriptor));
  CHECK_HIP_ERROR(hipFree(t.device));
  free(t.host);
}

typedef struct {
  hiptensorPlan_t plan;
  void* workspace;
  uint64_t workspace_size;
} Plan;

/* A plan stands alone, so this destroys `operation`. */
static inline Plan make_plan(hiptensorHandle_t handle, hiptensorOperationDescriptor_t operation) {
  Plan p = {0};
  hiptensorPlanPreference_t preference;
  CHECK_HIPTENSOR_ERROR(
      hiptensorCreatePlanPreference(handle, &preference, HIPTENSOR_ALGO_DEFAULT, HIPTENSOR_JIT_MODE_NONE));
  CHECK_HIPTENSOR_ERROR(
      hiptensorEstimateWorkspaceSize(handle, operation, preference, HIPTENSOR_WORKSPACE_DEFAULT, &p.workspace_size));
  CHECK_HIPTENSOR_ERROR(hiptensorCreatePlan(handle, &p.plan, operation, preference, p.workspace_size));
  CHECK_HIP_ERROR(hipMalloc(&p.workspace, p.workspace_size));
  CHECK_HIPTENSOR_ERROR(hiptensorDestroyPlanPreference(preference));
  CHECK_HIPTENSOR_ERROR(hiptensorDestroyOperationDescriptor(operation));
  return p;
}

static inline void free_plan(Plan p) {
  CHECK_HIPTENSOR_ERROR(hiptensorDestroyPlan(p.plan));
  CHECK_HIP_ERROR(hipFree(p.workspace));
}

/* Exits unless the device holds what the host does. */
static inline void compare(const char* what, Tensor t) {
  float* got = malloc(t.count * sizeof(float));
  CHECK_HIP_ERROR(hipMemcpy(got, t.device, t.count * sizeof(float), hipMemcpyDeviceToHost));
  for (size_t i = 0; i < t.count; i++) {
    if (got[i] != t.host[i]) {
      fprintf(stderr, "%s: element %zu is %g, not %g\n", what, i, got[i], t.host[i]);
      exit(EXIT_FAILURE);
    }
  }
  free(got);
  printf("%s: %zu elements are right\n", what, t.count);
}

#endif
