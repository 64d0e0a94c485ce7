// A small HIP program: allocate, copy, launch, copy back, check. With an argument, it does the work without HIP.
#include "host.h"

constexpr unsigned COUNT = 1024, BLOCK = 256;

__global__ void square(unsigned* numbers) {
  const unsigned i = blockIdx.x * BLOCK + threadIdx.x;
  numbers[i] *= numbers[i];
}

int main(int argc, char**) {
  unsigned numbers[COUNT];
  for (unsigned i = 0; i < COUNT; i++) numbers[i] = i;
  if (argc > 1) {
    for (unsigned& number : numbers) number *= number;
  } else {
    unsigned* buffer;
    check(hipMalloc(&buffer, sizeof numbers));
    check(hipMemcpy(buffer, numbers, sizeof numbers, hipMemcpyHostToDevice));
    square<<<COUNT / BLOCK, BLOCK>>>(buffer);
    check(hipMemcpy(numbers, buffer, sizeof numbers, hipMemcpyDeviceToHost));
    check(hipFree(buffer));
  }
  for (unsigned i = 0; i < COUNT; i++) require(numbers[i] == i * i, "wrong result: a square differs from the host's");
}
