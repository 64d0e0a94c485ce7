/* Runs axpy.cl's kernel on two arrays, with the checker on. Usage: axpy CODE_OBJECT */
#include <stdio.h>
#include <wavetank.h>

enum { COUNT = 256 };

int main(int argc, char** argv) {
  float x[COUNT], y[COUNT], a = 2;
  for (int i = 0; i < COUNT; i++) x[i] = (float)i, y[i] = 1;

  wavetank_options options = {.flags = WAVETANK_CHECK};
  wavetank_shape shape = {.grid = {COUNT / 64}, .block = {64}};
  wavetank_arg args[] = {{WAVETANK_INOUT, y, sizeof y}, {WAVETANK_IN, x, sizeof x}, {WAVETANK_VALUE, &a, sizeof a}};
  wavetank_module* module;
  wavetank_stats stats;

  wavetank_status status = wavetank_open(argc > 1 ? argv[1] : "axpy.o", &options, &module);
  if (status == WAVETANK_OK) status = wavetank_launch(module, "axpy", &shape, args, 3, &stats);
  if (status == WAVETANK_OK)
    printf("y[%d] = %g, from %d waves\n", COUNT - 1, y[COUNT - 1], (int)stats.waves);
  else
    fprintf(stderr, "%s\n", wavetank_message());
  wavetank_close(module);
  return (int)status;
}
