// Builds without the HIP headers.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);

__device__ int table[2] = {3, 5};
__device__ int* second = &table[1];

__device__ inline void put(int* out, int value) {
    *out = value; // line 11
}

template <int N> __global__ void scale(int* out, short by) {
    put(out, N * by * *second); // line 15
}
template __global__ void scale<2>(int*, short);
template __global__ void scale<3>(int*, short);

typedef double real;
struct Pair { int a, b; };
extern "C" __global__ void f(const real* __restrict__ in, Pair* pairs, void** any, unsigned long count) {}
