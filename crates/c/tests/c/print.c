/* The first line is still in the C library's buffer when the kernel prints. */
#include <stdio.h>
#include <wavetank.h>

int main(int argc, char** argv) {
  int one = 1;
  wavetank_shape shape = {.grid = {1}, .block = {1}};
  wavetank_arg arg = {WAVETANK_VALUE, &one, sizeof one};
  wavetank_module* module;
  if (argc != 2 || wavetank_open(argv[1], NULL, &module) != WAVETANK_OK) return 1;
  puts("before");
  wavetank_status status = wavetank_launch(module, NULL, &shape, &arg, 1, NULL);
  puts("after");
  wavetank_close(module);
  return (int)status;
}
