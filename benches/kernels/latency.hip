// latency ROUNDS: prints the seconds that an empty kernel takes to launch and synchronise, and those that it takes
// to wake another host thread and be woken by it.
#include <semaphore.h>

#include <thread>

#include "host.h"

constexpr int TRIPS = 2000;

__global__ void empty() {}

double kernel_trips() {
  return seconds([] {
    for (int trip = 0; trip < TRIPS; trip++) {
      empty<<<1, 1>>>();
      check(hipGetLastError());
      check(hipDeviceSynchronize());
    }
  });
}

double thread_trips() {
  sem_t there, back;
  sem_init(&there, 0, 0);
  sem_init(&back, 0, 0);
  std::thread other([&] {
    for (int trip = 0; trip < TRIPS; trip++) sem_wait(&there), sem_post(&back);
  });
  return seconds([&] {
    for (int trip = 0; trip < TRIPS; trip++) sem_post(&there), sem_wait(&back);
    other.join();
  });
}

int main(int argc, char** argv) {
  require(argc == 2, "usage: latency ROUNDS");
  kernel_trips();  // The first launch starts the runtime.
  double emulated = INFINITY, native = INFINITY;
  for (int round = atoi(argv[1]); round > 0; round--) {
    emulated = std::min(emulated, kernel_trips());
    native = std::min(native, thread_trips());
  }
  printf("%g %g\n", emulated / TRIPS, native / TRIPS);
}
