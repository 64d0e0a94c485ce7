/* D[m,n] = alpha * sum over j and k of A[m,j] * B[j,k] * C[k,n] + beta * D[m,n] */
#include "sample.h"

enum { M = 21, J = 9, K = 33, N = 18 };

int main(void) {
  hiptensorHandle_t handle;
  CHECK_HIPTENSOR_ERROR(hiptensorCreate(&handle));
  Tensor a = make_tensor(handle, 2, (int64_t[]){M, J});
  Tensor b = make_tensor(handle, 2, (int64_t[]){J, K});
  Tensor c = make_tensor(handle, 2, (int64_t[]){K, N});
  Tensor d = make_tensor(handle, 2, (int64_t[]){M, N});
  const int32_t modes_a[] = {'m', 'j'}, modes_b[] = {'j', 'k'}, modes_c[] = {'k', 'n'}, modes_d[] = {'m', 'n'};
  const hiptensorOperator_t same = HIPTENSOR_OP_IDENTITY;
  const float alpha = 2, beta = 5;

  hiptensorOperationDescriptor_t operation;
  CHECK_HIPTENSOR_ERROR(hiptensorCreateContractionTrinary(
      handle, &operation, a.descriptor, modes_a, same, b.descriptor, modes_b, same, c.descriptor, modes_c, same,
      d.descriptor, modes_d, same, d.descriptor, modes_d, HIPTENSOR_COMPUTE_DESC_32F));
  Plan p = make_plan(handle, operation);
  CHECK_HIPTENSOR_ERROR(hiptensorContractTrinary(handle, p.plan, &alpha, a.device, b.device, c.device, &beta, d.device,
                                                 d.device, p.workspace, p.workspace_size, NULL));

  for (int n = 0; n < N; n++)
    for (int m = 0; m < M; m++) {
      float sum = 0;
      for (int j = 0; j < J; j++)
        for (int k = 0; k < K; k++) sum += a.host[m + M * j] * b.host[j + J * k] * c.host[k + K * n];
      d.host[m + M * n] = alpha * sum + beta * d.host[m + M * n];
    }
  compare("trinary contraction", d);

  free_plan(p);
  free_tensor(a), free_tensor(b), free_tensor(c), free_tensor(d);
  return hiptensorDestroy(handle);
}
