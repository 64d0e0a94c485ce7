/* `write` saves the kernel of a row-major transposition. `read` loads it, and runs it by way of a graph. */
#include <string.h>

#include "sample.h"

enum { M = 13 * 7, N = 40 };

int main(int argc, char** argv) {
  const int reads = argc > 1 && !strcmp(argv[1], "read");
  hiptensorHandle_t handle;
  hiptensorOperationDescriptor_t operation;
  setenv("HIPTENSOR_DEFAULT_STRIDES_COL_MAJOR", "0", 1);
  CHECK_HIPTENSOR_ERROR(hiptensorCreate(&handle));
  if (reads) CHECK_HIPTENSOR_ERROR(hiptensorReadKernelCacheFromFile(handle, "kernels"));
  Tensor a = make_tensor(handle, 2, (int64_t[]){M, N}), b = make_tensor(handle, 2, (int64_t[]){N, M});
  CHECK_HIPTENSOR_ERROR(hiptensorCreatePermutation(handle, &operation, a.descriptor, (int32_t[]){'m', 'n'},
                                                   HIPTENSOR_OP_IDENTITY, b.descriptor, (int32_t[]){'n', 'm'},
                                                   HIPTENSOR_COMPUTE_DESC_32F));
  Plan p = make_plan(handle, operation);
  if (!reads) return hiptensorWriteKernelCacheToFile(handle, "kernels");

  /* Timing would wait for the stream, which a capture forbids. */
  CHECK_HIPTENSOR_ERROR(hiptensorLoggerSetMask(HIPTENSOR_LOG_LEVEL_ERROR | HIPTENSOR_LOG_LEVEL_PERF_TRACE));
  const float alpha = 3;
  hipStream_t stream;
  hipGraph_t graph;
  hipGraphExec_t runnable;
  CHECK_HIP_ERROR(hipStreamCreate(&stream));
  CHECK_HIP_ERROR(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  CHECK_HIPTENSOR_ERROR(hiptensorPermute(handle, p.plan, &alpha, a.device, b.device, stream));
  CHECK_HIP_ERROR(hipStreamEndCapture(stream, &graph));
  CHECK_HIP_ERROR(hipGraphInstantiate(&runnable, graph, NULL, NULL, 0));
  CHECK_HIP_ERROR(hipGraphLaunch(runnable, stream));
  CHECK_HIP_ERROR(hipStreamSynchronize(stream));
  for (int i = 0; i < M * N; i++) b.host[i] = alpha * a.host[i % M * N + i / M];
  compare("transposition", b);
}
