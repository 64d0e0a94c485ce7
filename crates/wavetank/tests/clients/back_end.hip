// A library that a program loads with dlopen, or with -DPROGRAM a program. Like many, it checks no errors.
#include <hip/hip_runtime.h>

__global__ void store(int* data) { *data = 1; }

extern "C" void compute() {
  int* data;
  (void)hipMalloc(&data, sizeof(int));
  store<<<1, 1>>>(data);
  (void)hipDeviceSynchronize();
}

#ifdef PROGRAM
int main() { compute(); }
#endif
