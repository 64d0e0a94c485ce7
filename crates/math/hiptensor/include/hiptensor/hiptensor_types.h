/* The types of hipTensor 2's C interface, as wavetank implements it. */
#ifndef HIPTENSOR_TYPES_H
#define HIPTENSOR_TYPES_H

#include <stddef.h>
#include <stdint.h>

/** What a call returns. Each failure is also logged, with its cause. */
typedef enum {
  HIPTENSOR_STATUS_SUCCESS = 0,
  HIPTENSOR_STATUS_NOT_INITIALIZED = 1, /**< A handle, descriptor, plan or list of modes is null. */
  HIPTENSOR_STATUS_ALLOC_FAILED = 3,
  HIPTENSOR_STATUS_INVALID_VALUE = 7,
  HIPTENSOR_STATUS_ARCH_MISMATCH = 8, /**< Another device is current than when the handle was made. */
  HIPTENSOR_STATUS_EXECUTION_FAILED = 13,
  HIPTENSOR_STATUS_INTERNAL_ERROR = 14,
  HIPTENSOR_STATUS_NOT_SUPPORTED = 15,
  HIPTENSOR_STATUS_CK_ERROR = 17, /**< Never returned. */
  HIPTENSOR_STATUS_HIP_ERROR = 18,
  HIPTENSOR_STATUS_INSUFFICIENT_WORKSPACE = 19,
  HIPTENSOR_STATUS_INSUFFICIENT_DRIVER = 20, /**< No HIP runtime can be loaded. */
  HIPTENSOR_STATUS_IO_ERROR = 21,
} hiptensorStatus_t;

/** Element types. A tensor may have R_16F, R_16BF, R_32F, R_64F, C_32F or C_64F. */
typedef enum {
  HIPTENSOR_R_32F = 0,
  HIPTENSOR_R_64F = 1,
  HIPTENSOR_R_16F = 2,
  HIPTENSOR_R_8I = 3,
  HIPTENSOR_C_32F = 4,
  HIPTENSOR_C_64F = 5,
  HIPTENSOR_C_16F = 6,
  HIPTENSOR_C_8I = 7,
  HIPTENSOR_R_8U = 8,
  HIPTENSOR_C_8U = 9,
  HIPTENSOR_R_32I = 10,
  HIPTENSOR_C_32I = 11,
  HIPTENSOR_R_32U = 12,
  HIPTENSOR_C_32U = 13,
  HIPTENSOR_R_16BF = 14,
  HIPTENSOR_C_16BF = 15,
  HIPTENSOR_R_4I = 16,
  HIPTENSOR_C_4I = 17,
  HIPTENSOR_R_4U = 18,
  HIPTENSOR_C_4U = 19,
  HIPTENSOR_R_16I = 20,
  HIPTENSOR_C_16I = 21,
  HIPTENSOR_R_16U = 22,
  HIPTENSOR_C_16U = 23,
  HIPTENSOR_R_64I = 24,
  HIPTENSOR_C_64I = 25,
  HIPTENSOR_R_64U = 26,
  HIPTENSOR_C_64U = 27,
} hiptensorDataType_t;

/** The least precision of the arithmetic, and the type of alpha, beta and gamma. Integers are not supported. */
typedef enum {
  HIPTENSOR_COMPUTE_DESC_NONE = 0,
  HIPTENSOR_COMPUTE_DESC_16F = 1,
  HIPTENSOR_COMPUTE_DESC_32F = 4,
  HIPTENSOR_COMPUTE_DESC_64F = 16,
  HIPTENSOR_COMPUTE_DESC_8U = 64,
  HIPTENSOR_COMPUTE_DESC_32U = 128,
  HIPTENSOR_COMPUTE_DESC_8I = 256,
  HIPTENSOR_COMPUTE_DESC_32I = 512,
  HIPTENSOR_COMPUTE_DESC_16BF = 1024,
  HIPTENSOR_COMPUTE_DESC_C32F = 2048,
  HIPTENSOR_COMPUTE_DESC_C64F = 4096,
} hiptensorComputeDescriptor_t;

/** ADD, MUL, MAX and MIN combine two values. The others apply to each element of an input. */
typedef enum {
  HIPTENSOR_OP_IDENTITY = 1,
  HIPTENSOR_OP_SQRT = 2,
  HIPTENSOR_OP_ADD = 3,
  HIPTENSOR_OP_MUL = 5,
  HIPTENSOR_OP_MAX = 6,
  HIPTENSOR_OP_MIN = 7,
  HIPTENSOR_OP_RELU = 8,
  HIPTENSOR_OP_CONJ = 9,
  HIPTENSOR_OP_RCP = 10,
  HIPTENSOR_OP_SIGMOID = 11,
  HIPTENSOR_OP_TANH = 12,
  HIPTENSOR_OP_EXP = 22,
  HIPTENSOR_OP_LOG = 23,
  HIPTENSOR_OP_ABS = 24,
  HIPTENSOR_OP_NEG = 25,
  HIPTENSOR_OP_SIN = 26,
  HIPTENSOR_OP_COS = 27,
  HIPTENSOR_OP_TAN = 28,
  HIPTENSOR_OP_SINH = 29,
  HIPTENSOR_OP_COSH = 30,
  HIPTENSOR_OP_ASIN = 31,
  HIPTENSOR_OP_ACOS = 32,
  HIPTENSOR_OP_ATAN = 33,
  HIPTENSOR_OP_ASINH = 34,
  HIPTENSOR_OP_ACOSH = 35,
  HIPTENSOR_OP_ATANH = 36,
  HIPTENSOR_OP_CEIL = 37,
  HIPTENSOR_OP_FLOOR = 38,
  HIPTENSOR_OP_UNKNOWN = 126,
} hiptensorOperator_t;

/** How a plan chooses its kernel. */
typedef enum {
  HIPTENSOR_ALGO_DEFAULT = -1, /**< From the shape and the GPU. */
  HIPTENSOR_ALGO_DEFAULT_PATIENT = -6, /**< By timing every candidate. */
  HIPTENSOR_ALGO_ACTOR_CRITIC = -8, /**< As DEFAULT. */
} hiptensorAlgo_t;

/** What a workspace estimate should allow for. */
typedef enum {
  HIPTENSOR_WORKSPACE_MIN = 1, /**< The most frugal candidate. */
  HIPTENSOR_WORKSPACE_DEFAULT = 2, /**< The preferred candidate. */
  HIPTENSOR_WORKSPACE_MAX = 3, /**< Any candidate. */
} hiptensorWorksizePreference_t;

/** The bits of the logger's mask. */
typedef enum {
  HIPTENSOR_LOG_LEVEL_OFF = 0,
  HIPTENSOR_LOG_LEVEL_ERROR = 1,
  HIPTENSOR_LOG_LEVEL_PERF_TRACE = 2, /**< Makes each execution wait for its kernels, to time them. */
  HIPTENSOR_LOG_LEVEL_PERF_HINT = 4,
  HIPTENSOR_LOG_LEVEL_HEURISTICS_TRACE = 8,
  HIPTENSOR_LOG_LEVEL_API_TRACE = 16,
} hiptensorLogLevel_t;

/** Attributes of an operation. */
typedef enum {
  HIPTENSOR_OPERATION_DESCRIPTOR_TAG = 0, /**< uint32_t: part of the plan cache's key. */
  HIPTENSOR_OPERATION_DESCRIPTOR_SCALAR_TYPE = 1, /**< hiptensorDataType_t: how scalars are read. */
  HIPTENSOR_OPERATION_DESCRIPTOR_FLOPS = 2, /**< float: only stored. */
  HIPTENSOR_OPERATION_DESCRIPTOR_MOVED_BYTES = 3, /**< float: only stored. */
  HIPTENSOR_OPERATION_DESCRIPTOR_PADDING_LEFT = 4, /**< uint32_t, or one a mode: must be 0 in a plan. */
  HIPTENSOR_OPERATION_DESCRIPTOR_PADDING_RIGHT = 5, /**< The same. */
  HIPTENSOR_OPERATION_DESCRIPTOR_PADDING_VALUE = 6, /**< A pointer, or one element: only stored. */
} hiptensorOperationDescriptorAttribute_t;

/** Attributes of a plan preference. */
typedef enum {
  HIPTENSOR_PLAN_PREFERENCE_AUTOTUNE_MODE = 0, /**< hiptensorAutotuneMode_t */
  HIPTENSOR_PLAN_PREFERENCE_CACHE_MODE = 1, /**< hiptensorCacheMode_t */
  HIPTENSOR_PLAN_PREFERENCE_INCREMENTAL_COUNT = 2, /**< int32_t: how many executions try a candidate. */
  HIPTENSOR_PLAN_PREFERENCE_ALGO = 3, /**< hiptensorAlgo_t */
  HIPTENSOR_PLAN_PREFERENCE_KERNEL_RANK = 4, /**< int32_t: above 0, the candidate to use. */
  HIPTENSOR_PLAN_PREFERENCE_JIT = 5, /**< hiptensorJitMode_t */
} hiptensorPlanPreferenceAttribute_t;

/** Attributes of a plan. */
typedef enum {
  HIPTENSOR_PLAN_REQUIRED_WORKSPACE = 0, /**< uint64_t, in bytes. */
} hiptensorPlanAttribute_t;

/** Whether executions try several kernels, and keep the fastest. */
typedef enum {
  HIPTENSOR_AUTOTUNE_MODE_NONE = 0,
  HIPTENSOR_AUTOTUNE_MODE_INCREMENTAL = 1,
} hiptensorAutotuneMode_t;

/** Whether a plan uses the handle's plan cache. */
typedef enum {
  HIPTENSOR_CACHE_MODE_NONE = 0,
  HIPTENSOR_CACHE_MODE_PEDANTIC = 1,
} hiptensorCacheMode_t;

/** Kernels are compiled at run time under both modes. */
typedef enum {
  HIPTENSOR_JIT_MODE_NONE = 0,
  HIPTENSOR_JIT_MODE_DEFAULT = 1,
} hiptensorJitMode_t;

typedef struct hiptensorHandle* hiptensorHandle_t;
typedef struct hiptensorTensorDescriptor* hiptensorTensorDescriptor_t;
typedef struct hiptensorOperationDescriptor* hiptensorOperationDescriptor_t;
typedef struct hiptensorPlanPreference* hiptensorPlanPreference_t;
typedef struct hiptensorPlan* hiptensorPlan_t;

/** Receives a line's bit of the mask, the function that logged it, and the whole line. */
typedef void (*hiptensorLoggerCallback_t)(int32_t logContext, const char* funcName, const char* msg);

#endif
