/* A batched contraction in both forms: C[m,n,b] = alpha * sum over k of A[m,k,b] * B[k,n,b], then the same + beta * C. */
#include "sample.h"

enum { M = 37, N = 20, K = 45, BATCH = 3 };

static void on_host(float alpha, const float* a, const float* b, float beta, float* c) {
  for (int batch = 0; batch < BATCH; batch++)
    for (int n = 0; n < N; n++)
      for (int m = 0; m < M; m++, c++) {
        float sum = 0;
        for (int k = 0; k < K; k++) sum += a[m + M * (k + K * batch)] * b[k + K * (n + N * batch)];
        *c = alpha * sum + beta * *c;
      }
}

int main(void) {
  hiptensorHandle_t handle;
  CHECK_HIPTENSOR_ERROR(hiptensorCreate(&handle));
  Tensor a = make_tensor(handle, 3, (int64_t[]){M, K, BATCH});
  Tensor b = make_tensor(handle, 3, (int64_t[]){K, N, BATCH});
  Tensor c = make_tensor(handle, 3, (int64_t[]){M, N, BATCH});
  const int32_t modes_a[] = {'m', 'k', 'b'}, modes_b[] = {'k', 'n', 'b'}, modes_c[] = {'m', 'n', 'b'};
  const hiptensorOperator_t same = HIPTENSOR_OP_IDENTITY;
  const float alpha = 2, beta = -3;

  hiptensorOperationDescriptor_t operation;
  CHECK_HIPTENSOR_ERROR(hiptensorCreateContraction(handle, &operation, a.descriptor, modes_a, same, b.descriptor,
                                                   modes_b, same, NULL, NULL, same, c.descriptor, modes_c,
                                                   HIPTENSOR_COMPUTE_DESC_32F));
  Plan scale = make_plan(handle, operation);
  CHECK_HIPTENSOR_ERROR(hiptensorContract(handle, scale.plan, &alpha, a.device, b.device, NULL, NULL, c.device,
                                          scale.workspace, scale.workspace_size, NULL));
  on_host(alpha, a.host, b.host, 0, c.host);
  compare("scale contraction", c);

  CHECK_HIPTENSOR_ERROR(hiptensorCreateContraction(handle, &operation, a.descriptor, modes_a, same, b.descriptor,
                                                   modes_b, same, c.descriptor, modes_c, same, c.descriptor, modes_c,
                                                   HIPTENSOR_COMPUTE_DESC_32F));
  Plan bilinear = make_plan(handle, operation);
  CHECK_HIPTENSOR_ERROR(hiptensorContract(handle, bilinear.plan, &alpha, a.device, b.device, &beta, c.device, c.device,
                                          bilinear.workspace, bilinear.workspace_size, NULL));
  on_host(alpha, a.host, b.host, beta, c.host);
  compare("bilinear contraction", c);

  free_plan(scale), free_plan(bilinear);
  free_tensor(a), free_tensor(b), free_tensor(c);
  return hiptensorDestroy(handle);
}
