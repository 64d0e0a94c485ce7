/* hipTensor 2's C interface, as wavetank implements it. The manual is wavetank's docs/reference/hiptensor.md. */
#ifndef HIPTENSOR_H
#define HIPTENSOR_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <hip/hip_runtime.h>

#include <hip/hip_complex.h>
#include <hip/library_types.h>

#include "hiptensor_types.h"
#include "internal/hiptensor-export.h"
#include "internal/hiptensor-version.h"

#define HIPTENSOR_EXIT_UNLESS_(type, success, describe, expression)                                          \
  do {                                                                                                       \
    const type hiptensor_status_ = (expression);                                                             \
    if (hiptensor_status_ != success) {                                                                      \
      fprintf(stderr, "%s:%d: %s gave %s\n", __FILE__, __LINE__, #expression, describe(hiptensor_status_)); \
      exit(EXIT_FAILURE);                                                                                    \
    }                                                                                                        \
  } while (0)

/* On failure these print the call and exit. They are blocks, as programs use them with and without a semicolon. */
#ifndef CHECK_HIP_ERROR
#define CHECK_HIP_ERROR(expression) \
  { HIPTENSOR_EXIT_UNLESS_(hipError_t, hipSuccess, hipGetErrorString, expression); }
#endif
#ifndef CHECK_HIPTENSOR_ERROR
#define CHECK_HIPTENSOR_ERROR(expression) \
  { HIPTENSOR_EXIT_UNLESS_(hiptensorStatus_t, HIPTENSOR_STATUS_SUCCESS, hiptensorGetErrorString, expression); }
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Handles and their caches ---- */

/** Makes a handle that is tied to the current device. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorCreate(hiptensorHandle_t* handle);

/** Plans and descriptors may outlive their handle. Null is accepted, as by every Destroy function. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorDestroy(hiptensorHandle_t handle);

/** Sets how many choices of kernel the handle remembers: 128 at first. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorHandleResizePlanCache(hiptensorHandle_t handle, const uint32_t numEntries);

/** Saves the choices. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorHandleWritePlanCacheToFile(
    const hiptensorHandle_t handle, const char fileName[]);

/** Replaces the choices and the capacity with saved ones. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorHandleReadPlanCacheFromFile(
    hiptensorHandle_t handle, const char fileName[], uint32_t* numCachelinesRead);

/** Saves the kernels that this process has for the handle's device. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorWriteKernelCacheToFile(
    const hiptensorHandle_t handle, const char fileName[]);

/** Adds saved kernels. Those for another compiler or target are never used. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorReadKernelCacheFromFile(hiptensorHandle_t handle, const char fileName[]);

/* ---- Descriptors. Each copies what it is given ---- */

/** Strides count elements, and may be 0 or negative. Null strides mean packed, with the first mode fastest. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorCreateTensorDescriptor(
    const hiptensorHandle_t handle, hiptensorTensorDescriptor_t* desc, const uint32_t numModes, const int64_t lens[],
    const int64_t strides[], hiptensorDataType_t dataType, uint32_t alignmentRequirement);

HIPTENSOR_EXPORT hiptensorStatus_t hiptensorDestroyTensorDescriptor(hiptensorTensorDescriptor_t desc);

/** D = alpha * sum(opA(A) * opB(B)) + beta * opC(C), over the modes that D lacks. descC may be null. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorCreateContraction(
    const hiptensorHandle_t handle, hiptensorOperationDescriptor_t* desc, const hiptensorTensorDescriptor_t descA,
    const int32_t modeA[], hiptensorOperator_t opA, const hiptensorTensorDescriptor_t descB, const int32_t modeB[],
    hiptensorOperator_t opB, const hiptensorTensorDescriptor_t descC, const int32_t modeC[], hiptensorOperator_t opC,
    const hiptensorTensorDescriptor_t descD, const int32_t modeD[], hiptensorComputeDescriptor_t descCompute);

/** E = alpha * sum(opA(A) * opB(B) * opC(C)) + beta * opD(D). descD may be null. It needs a workspace. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorCreateContractionTrinary(
    const hiptensorHandle_t handle, hiptensorOperationDescriptor_t* desc, const hiptensorTensorDescriptor_t descA,
    const int32_t modeA[], hiptensorOperator_t opA, const hiptensorTensorDescriptor_t descB, const int32_t modeB[],
    hiptensorOperator_t opB, const hiptensorTensorDescriptor_t descC, const int32_t modeC[], hiptensorOperator_t opC,
    const hiptensorTensorDescriptor_t descD, const int32_t modeD[], hiptensorOperator_t opD,
    const hiptensorTensorDescriptor_t descE, const int32_t modeE[], hiptensorComputeDescriptor_t descCompute);

/** B = alpha * opA(A) */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorCreatePermutation(
    const hiptensorHandle_t handle, hiptensorOperationDescriptor_t* desc, const hiptensorTensorDescriptor_t descA,
    const int32_t modeA[], hiptensorOperator_t opA, const hiptensorTensorDescriptor_t descB, const int32_t modeB[],
    hiptensorComputeDescriptor_t descCompute);

/** D = opAC(alpha * opA(A), gamma * opC(C)) */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorCreateElementwiseBinary(
    const hiptensorHandle_t handle, hiptensorOperationDescriptor_t* desc, const hiptensorTensorDescriptor_t descA,
    const int32_t modeA[], hiptensorOperator_t opA, const hiptensorTensorDescriptor_t descC, const int32_t modeC[],
    hiptensorOperator_t opC, const hiptensorTensorDescriptor_t descD, const int32_t modeD[], hiptensorOperator_t opAC,
    hiptensorComputeDescriptor_t descCompute);

/** D = opABC(opAB(alpha * opA(A), beta * opB(B)), gamma * opC(C)) */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorCreateElementwiseTrinary(
    const hiptensorHandle_t handle, hiptensorOperationDescriptor_t* desc, const hiptensorTensorDescriptor_t descA,
    const int32_t modeA[], hiptensorOperator_t opA, const hiptensorTensorDescriptor_t descB, const int32_t modeB[],
    hiptensorOperator_t opB, const hiptensorTensorDescriptor_t descC, const int32_t modeC[], hiptensorOperator_t opC,
    const hiptensorTensorDescriptor_t descD, const int32_t modeD[], hiptensorOperator_t opAB, hiptensorOperator_t opABC,
    hiptensorComputeDescriptor_t descCompute);

/** D = alpha * opReduce(opA(A)) + beta * opC(C), over the modes that D lacks. C and D are described alike. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorCreateReduction(
    const hiptensorHandle_t handle, hiptensorOperationDescriptor_t* desc, const hiptensorTensorDescriptor_t descA,
    const int32_t modeA[], hiptensorOperator_t opA, const hiptensorTensorDescriptor_t descC, const int32_t modeC[],
    hiptensorOperator_t opC, const hiptensorTensorDescriptor_t descD, const int32_t modeD[],
    hiptensorOperator_t opReduce, hiptensorComputeDescriptor_t descCompute);

HIPTENSOR_EXPORT hiptensorStatus_t hiptensorDestroyOperationDescriptor(hiptensorOperationDescriptor_t desc);

/** sizeInBytes must be exactly the attribute's size, here and below. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorOperationDescriptorSetAttribute(
    const hiptensorHandle_t handle, hiptensorOperationDescriptor_t desc, hiptensorOperationDescriptorAttribute_t attr,
    const void* buf, size_t sizeInBytes);

HIPTENSOR_EXPORT hiptensorStatus_t hiptensorOperationDescriptorGetAttribute(
    const hiptensorHandle_t handle, hiptensorOperationDescriptor_t desc, hiptensorOperationDescriptorAttribute_t attr,
    void* buf, size_t sizeInBytes);

/* ---- Plans ---- */

/** Where a preference is asked for, null means the defaults. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorCreatePlanPreference(
    const hiptensorHandle_t handle, hiptensorPlanPreference_t* pref, hiptensorAlgo_t algo, hiptensorJitMode_t jitMode);

HIPTENSOR_EXPORT hiptensorStatus_t hiptensorDestroyPlanPreference(hiptensorPlanPreference_t pref);

HIPTENSOR_EXPORT hiptensorStatus_t hiptensorPlanPreferenceSetAttribute(
    const hiptensorHandle_t handle, hiptensorPlanPreference_t pref, hiptensorPlanPreferenceAttribute_t attr,
    const void* buf, size_t sizeInBytes);

/** The bytes of device memory to offer to hiptensorCreatePlan. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorEstimateWorkspaceSize(
    const hiptensorHandle_t handle, const hiptensorOperationDescriptor_t desc, const hiptensorPlanPreference_t planPref,
    const hiptensorWorksizePreference_t workspacePref, uint64_t* workspaceSizeEstimate);

/** Chooses the kernels, and compiles those that no cache holds. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorCreatePlan(
    const hiptensorHandle_t handle, hiptensorPlan_t* plan, const hiptensorOperationDescriptor_t desc,
    const hiptensorPlanPreference_t pref, uint64_t workspaceSizeLimit);

HIPTENSOR_EXPORT hiptensorStatus_t hiptensorPlanGetAttribute(
    const hiptensorHandle_t handle, const hiptensorPlan_t plan, hiptensorPlanAttribute_t attr, void* buf,
    size_t sizeInBytes);

HIPTENSOR_EXPORT hiptensorStatus_t hiptensorDestroyPlan(hiptensorPlan_t plan);

/* ---- Execution. Scalars are on the host and tensors on the device. A tensor whose scalar is 0 is not read ---- */

HIPTENSOR_EXPORT hiptensorStatus_t hiptensorContract(
    const hiptensorHandle_t handle, const hiptensorPlan_t plan, const void* alpha, const void* A, const void* B,
    const void* beta, const void* C, void* D, void* workspace, uint64_t workspaceSize, hipStream_t stream);

HIPTENSOR_EXPORT hiptensorStatus_t hiptensorContractTrinary(
    const hiptensorHandle_t handle, const hiptensorPlan_t plan, const void* alpha, const void* A, const void* B,
    const void* C, const void* beta, const void* D, void* E, void* workspace, uint64_t workspaceSize,
    hipStream_t stream);

HIPTENSOR_EXPORT hiptensorStatus_t hiptensorPermute(
    const hiptensorHandle_t handle, const hiptensorPlan_t plan, const void* alpha, const void* A, void* B,
    const hipStream_t stream);

HIPTENSOR_EXPORT hiptensorStatus_t hiptensorElementwiseBinaryExecute(
    const hiptensorHandle_t handle, const hiptensorPlan_t plan, const void* alpha, const void* A, const void* gamma,
    const void* C, void* D, hipStream_t stream);

HIPTENSOR_EXPORT hiptensorStatus_t hiptensorElementwiseTrinaryExecute(
    const hiptensorHandle_t handle, const hiptensorPlan_t plan, const void* alpha, const void* A, const void* beta,
    const void* B, const void* gamma, const void* C, void* D, hipStream_t stream);

HIPTENSOR_EXPORT hiptensorStatus_t hiptensorReduce(
    const hiptensorHandle_t handle, const hiptensorPlan_t plan, const void* alpha, const void* A, const void* beta,
    const void* C, void* D, void* workspace, uint64_t workspaceSize, hipStream_t stream);

/* ---- The logger. A process has one, which starts with mask 0 and writes to stdout ---- */

/** Lines go to the callback as well as to the file. Null removes it. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorLoggerSetCallback(hiptensorLoggerCallback_t callback);

/** The caller still owns the file. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorLoggerSetFile(FILE* file);

/** Truncates the file. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorLoggerOpenFile(const char* logFile);

/** Makes one level the whole mask. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorLoggerSetLevel(hiptensorLogLevel_t level);

HIPTENSOR_EXPORT hiptensorStatus_t hiptensorLoggerSetMask(int32_t mask);

/** Turns logging off for the rest of the process. */
HIPTENSOR_EXPORT hiptensorStatus_t hiptensorLoggerForceDisable(void);

/* ---- Names and versions ---- */

/** The enumerator's name. */
HIPTENSOR_EXPORT const char* hiptensorGetErrorString(const hiptensorStatus_t error);

/** What hipRuntimeGetVersion gives, or -1. */
HIPTENSOR_EXPORT int hiptensorGetHiprtVersion(void);

/** major * 1000000 + minor * 1000 + patch */
HIPTENSOR_EXPORT size_t hiptensorGetVersion(void);

#ifdef __cplusplus
}
#endif

#endif
