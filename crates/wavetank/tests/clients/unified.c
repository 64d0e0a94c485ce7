// A target region that maps none of its memory.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#pragma omp requires unified_shared_memory

int main(void) {
  int* results = calloc(2, sizeof(int));
#pragma omp target
  results[0] = 42, results[1] = omp_is_initial_device();
  printf("%d on the %s\n", results[0], results[1] ? "host" : "GPU");
}
