// An RCCL all-reduce over every GPU: in one process, or with one rank a GPU under `mpirun`.
// With an argument, even ranks then overrun their sums, and odd ones race on them. See docs/results/compatibility.md.
#define OMPI_SKIP_MPICXX
#include <mpi.h>
#include <rccl/rccl.h>

#include "../hip/cases.h"

#define NCCL(call) EXPECT((call) == ncclSuccess)

__global__ void overrun(int* sums, size_t count) { sums[count + threadIdx.x] = 0; }
__global__ void race(int* sums) { sums[0] += blockIdx.x + 1; }

int main(int argc, char** argv) {
  const size_t count = 100000;
  int rank, ranks, gpus;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  HIP(hipGetDeviceCount(&gpus));
  const size_t members = ranks == 1 ? gpus : ranks;
  EXPECT(members >= 2);

  const std::vector<int> own = ranks == 1 ? ramp(gpus) : std::vector<int>{rank};
  std::vector<ncclComm_t> communicators(own.size());
  if (ranks == 1) {
    NCCL(ncclCommInitAll(communicators.data(), gpus, own.data()));
  } else {
    ncclUniqueId id;
    if (rank == 0) NCCL(ncclGetUniqueId(&id));
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    HIP(hipSetDevice(rank % gpus));
    NCCL(ncclCommInitRank(&communicators[0], ranks, id, rank));
  }

  std::vector<int*> data;
  NCCL(ncclGroupStart());
  for (size_t i = 0; i < own.size(); i++) {
    HIP(hipSetDevice(own[i] % gpus));
    data.push_back(to_device(ramp(count, 1000 * own[i])));
    NCCL(ncclAllReduce(data[i], data[i], count, ncclInt, ncclSum, communicators[i], new_stream()));
  }
  NCCL(ncclGroupEnd());

  for (size_t i = 0; i < own.size(); i++) {
    HIP(hipSetDevice(own[i] % gpus));
    const auto sums = to_host(data[i], count);
    for (size_t k = 0; k < count; k++) EXPECT(sums[k] == members * k + 500 * members * (members - 1));
    printf("GPU %d has the sums\n", own[i]);
  }
  if (argc > 1 && rank % 2 == 0) overrun<<<1, 1>>>(data[0], count);
  if (argc > 1 && rank % 2 == 1) race<<<2, 1>>>(data[0]);
  HIP(hipDeviceSynchronize());
  for (auto communicator : communicators) NCCL(ncclCommDestroy(communicator));
  MPI_Finalize();
}
