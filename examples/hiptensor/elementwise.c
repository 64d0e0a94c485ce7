/* C[m,n] = max(alpha * |A[n,m]|, gamma * C[m,n]), then C[m,n] = (alpha * A[n,m] + beta * B[m]) * gamma * C[m,n]. */
#include "sample.h"

enum { M = 70, N = 35 };

int main(void) {
  hiptensorHandle_t handle;
  CHECK_HIPTENSOR_ERROR(hiptensorCreate(&handle));
  Tensor a = make_tensor(handle, 2, (int64_t[]){N, M});
  Tensor b = make_tensor(handle, 1, (int64_t[]){M});
  Tensor c = make_tensor(handle, 2, (int64_t[]){M, N});
  const int32_t modes_a[] = {'n', 'm'}, modes_b[] = {'m'}, modes_c[] = {'m', 'n'};
  const hiptensorOperator_t same = HIPTENSOR_OP_IDENTITY;
  const float alpha = 2, beta = -1, gamma = 3;

  hiptensorOperationDescriptor_t operation;
  CHECK_HIPTENSOR_ERROR(hiptensorCreateElementwiseBinary(handle, &operation, a.descriptor, modes_a, HIPTENSOR_OP_ABS,
                                                         c.descriptor, modes_c, same, c.descriptor, modes_c,
                                                         HIPTENSOR_OP_MAX, HIPTENSOR_COMPUTE_DESC_32F));
  Plan binary = make_plan(handle, operation);
  CHECK_HIPTENSOR_ERROR(
      hiptensorElementwiseBinaryExecute(handle, binary.plan, &alpha, a.device, &gamma, c.device, c.device, NULL));
  for (int i = 0; i < M * N; i++) c.host[i] = fmaxf(alpha * fabsf(a.host[i / M + N * (i % M)]), gamma * c.host[i]);
  compare("binary elementwise", c);

  /* B lacks the mode n, so it is broadcast along it. */
  CHECK_HIPTENSOR_ERROR(hiptensorCreateElementwiseTrinary(
      handle, &operation, a.descriptor, modes_a, same, b.descriptor, modes_b, same, c.descriptor, modes_c, same,
      c.descriptor, modes_c, HIPTENSOR_OP_ADD, HIPTENSOR_OP_MUL, HIPTENSOR_COMPUTE_DESC_32F));
  Plan trinary = make_plan(handle, operation);
  CHECK_HIPTENSOR_ERROR(hiptensorElementwiseTrinaryExecute(handle, trinary.plan, &alpha, a.device, &beta, b.device,
                                                           &gamma, c.device, c.device, NULL));
  for (int i = 0; i < M * N; i++) c.host[i] *= (alpha * a.host[i / M + N * (i % M)] + beta * b.host[i % M]) * gamma;
  compare("trinary elementwise", c);

  free_plan(binary), free_plan(trinary);
  free_tensor(a), free_tensor(b), free_tensor(c);
  return hiptensorDestroy(handle);
}
