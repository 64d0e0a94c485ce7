/* C[n] = alpha * sum over j and k of A[j,n,k] + beta * C[n] */
#include "sample.h"

enum { J = 300, N = 5, K = 41 };

int main(void) {
  hiptensorHandle_t handle;
  CHECK_HIPTENSOR_ERROR(hiptensorCreate(&handle));
  Tensor a = make_tensor(handle, 3, (int64_t[]){J, N, K});
  Tensor c = make_tensor(handle, 1, (int64_t[]){N});
  const int32_t modes_a[] = {'j', 'n', 'k'}, modes_c[] = {'n'};
  const float alpha = 2, beta = 3;

  hiptensorOperationDescriptor_t operation;
  CHECK_HIPTENSOR_ERROR(hiptensorCreateReduction(handle, &operation, a.descriptor, modes_a, HIPTENSOR_OP_IDENTITY,
                                                 c.descriptor, modes_c, HIPTENSOR_OP_IDENTITY, c.descriptor, modes_c,
                                                 HIPTENSOR_OP_ADD, HIPTENSOR_COMPUTE_DESC_32F));
  Plan p = make_plan(handle, operation);
  CHECK_HIPTENSOR_ERROR(hiptensorReduce(handle, p.plan, &alpha, a.device, &beta, c.device, c.device, p.workspace,
                                        p.workspace_size, NULL));

  for (int n = 0; n < N; n++) c.host[n] *= beta;
  for (int i = 0; i < J * N * K; i++) c.host[i / J % N] += alpha * a.host[i];
  compare("reduction", c);

  free_plan(p);
  free_tensor(a), free_tensor(c);
  return hiptensorDestroy(handle);
}
