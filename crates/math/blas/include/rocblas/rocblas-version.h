/* rocBLAS 4.4, of ROCm 6.4. Include <rocblas/rocblas.h> instead. */
#define ROCBLAS_VERSION_MAJOR 4
#define ROCBLAS_VERSION_MINOR 4
#define ROCBLAS_VERSION_PATCH 1
