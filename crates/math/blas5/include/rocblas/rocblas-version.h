/* rocBLAS 5.2, of ROCm 7.2. Include <rocblas/rocblas.h> instead. */
#define ROCBLAS_VERSION_MAJOR 5
#define ROCBLAS_VERSION_MINOR 2
#define ROCBLAS_VERSION_PATCH 0
