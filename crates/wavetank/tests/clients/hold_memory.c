// hold_memory MIB COMMAND...   runs the command while this process has that much device memory, and a page of the host's
//
// With no command, it prints the MiB that are then left. Its status is 3 if it can't have the memory.
#include "kfd.h"

#include <sys/wait.h>

int main(int count, char** words) {
  start();
  struct buffer freed = new_buffer(1 << 20, VRAM);
  MUST(KFD(FREE, freed.handle));
  if (!new_buffer(atol(words[1]) << 20, VRAM).va_addr || !new_buffer(4096, GTT).va_addr) return 3;
  struct { uint64_t available; uint32_t gpu_id, pad; } memory = {.gpu_id = gpu};
  MUST(KFD(AVAILABLE_MEMORY, memory));
  if (count == 2) return printf("%lu left\n", memory.available >> 20), 0;
  int status;
  if (!fork()) execvp(words[2], words + 2), exit(127);
  wait(&status);
  return status != 0;
}
