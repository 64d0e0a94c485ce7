/* B[c,w,h] = alpha * A[w,h,c] */
#include "sample.h"

enum { W = 13, H = 7, C = 40 };

int main(void) {
  hiptensorHandle_t handle;
  CHECK_HIPTENSOR_ERROR(hiptensorCreate(&handle));
  Tensor a = make_tensor(handle, 3, (int64_t[]){W, H, C});
  Tensor b = make_tensor(handle, 3, (int64_t[]){C, W, H});
  const float alpha = 0.5f;

  hiptensorOperationDescriptor_t operation;
  CHECK_HIPTENSOR_ERROR(hiptensorCreatePermutation(handle, &operation, a.descriptor, (int32_t[]){'w', 'h', 'c'},
                                                   HIPTENSOR_OP_IDENTITY, b.descriptor, (int32_t[]){'c', 'w', 'h'},
                                                   HIPTENSOR_COMPUTE_DESC_32F));
  Plan p = make_plan(handle, operation);
  CHECK_HIPTENSOR_ERROR(hiptensorPermute(handle, p.plan, &alpha, a.device, b.device, NULL));

  for (int c = 0; c < C; c++)
    for (int pixel = 0; pixel < W * H; pixel++) b.host[c + C * pixel] = alpha * a.host[pixel + W * H * c];
  compare("permutation", b);

  free_plan(p);
  free_tensor(a), free_tensor(b);
  return hiptensorDestroy(handle);
}
