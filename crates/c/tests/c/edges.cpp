// Every field and status of the header, from C++. It takes axpy.cl's code object.
#include <wavetank.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) \
  ((condition) ? void() : (fprintf(stderr, "line %d: %s\n%s\n", __LINE__, #condition, wavetank_message()), exit(1)))
#define FAILS(call, status, part) EXPECT((call) == (status) && strstr(wavetank_message(), part))

static char code[1 << 16];
static float x[128], y[128], a = 3;

int main(int, char** argv) {
  size_t size = fread(code, 1, sizeof code, fopen(argv[1], "rb"));
  wavetank_module* module = reinterpret_cast<wavetank_module*>(code);
  FAILS(wavetank_open("no such file", nullptr, &module), WAVETANK_BAD_INPUT, "no such file");
  EXPECT(module == nullptr && wavetank_kernel_name(module, 0) == nullptr);
  FAILS(wavetank_open(nullptr, nullptr, &module), WAVETANK_BAD_INPUT, "`path` is NULL");
  FAILS(wavetank_load(code, size, nullptr, nullptr), WAVETANK_BAD_INPUT, "`module` is NULL");
  FAILS(wavetank_load(code, size / 2, nullptr, &module), WAVETANK_BAD_INPUT, "truncated");
  struct {
    wavetank_options options;
    const char* part;
  } refused[] = {{{"w7900", nullptr, 0, 0, 0}, "gfx1100"},
                 {{nullptr, "steam", 0, 0, 0}, "engines"},
                 {{nullptr, nullptr, 5000, 0, 0}, "`threads`"},
                 {{nullptr, nullptr, 0, 64, 0}, "`flags`"},
                 {{nullptr, nullptr, 0, 0, -1}, "`timeout`"}};
  for (auto& one : refused) FAILS(wavetank_load(code, size, &one.options, &module), WAVETANK_BAD_INPUT, one.part);

  wavetank_options options = {"mi210", "interp", 1, WAVETANK_POISON, 60};
  EXPECT(wavetank_load(code, size, &options, &module) == WAVETANK_OK && !*wavetank_message());
  EXPECT(!strcmp(wavetank_kernel_name(module, 0), "axpy") && !wavetank_kernel_name(module, 1));
  wavetank_arg args[] = {{WAVETANK_INOUT, y, sizeof y}, {WAVETANK_IN, x, sizeof x}, {WAVETANK_VALUE, &a, sizeof a}};
  wavetank_shape shape = {{2}, {64}, 0, {}}, empty = {}, roomy = {{2}, {64}, 1 << 20, {}}, paired = {{2}, {64}, 0, {2}};
  wavetank_stats stats;
  FAILS(wavetank_launch(module, "gemm", &shape, args, 3, &stats), WAVETANK_BAD_INPUT, "no kernel `gemm`");
  FAILS(wavetank_launch(module, nullptr, &shape, args, 2, nullptr), WAVETANK_BAD_INPUT, "3 arguments");
  FAILS(wavetank_launch(module, nullptr, &shape, nullptr, 3, nullptr), WAVETANK_BAD_INPUT, "`args` is NULL");
  FAILS(wavetank_launch(module, nullptr, &empty, args, 3, nullptr), WAVETANK_BAD_INPUT, "at least 1");
  FAILS(wavetank_launch(module, nullptr, &roomy, args, 3, nullptr), WAVETANK_BAD_INPUT, "LDS");
  FAILS(wavetank_launch(module, nullptr, &paired, args, 3, nullptr), WAVETANK_BAD_INPUT, "clusters");
  args[0].kind = WAVETANK_IN;
  FAILS(wavetank_launch(module, nullptr, &shape, args, 3, &stats), WAVETANK_FAULT, "read-only");
  EXPECT(stats.waves == 0);
  args[0].kind = WAVETANK_INOUT, x[127] = 5;
  EXPECT(wavetank_launch(module, nullptr, &shape, args, 3, &stats) == WAVETANK_OK && y[127] == 15);
  EXPECT(stats.waves == 2 && stats.wave_instructions > 2 && stats.findings == 0 && stats.seconds > 0);
  wavetank_close(module);

  // Both rows of the grid update the same elements.
  options.flags = WAVETANK_CHECK, shape.grid[1] = 2;
  EXPECT(wavetank_open(argv[1], &options, &module) == WAVETANK_OK);
  FAILS(wavetank_launch(module, nullptr, &shape, args, 3, &stats), WAVETANK_FINDINGS, "global-race");
  EXPECT(stats.findings > 0);
  wavetank_close(module);
  wavetank_close(nullptr);
  puts(wavetank_version());
}
