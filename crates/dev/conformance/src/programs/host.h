// Runs kernels on the host, each work-item as a coroutine that gives way at barriers.
// Reads the input buffer from a file, and writes each kernel's output buffer to stdout.

#include <stdio.h>
#include <ucontext.h>

u32 ITEM, GROUP;
static ucontext_t scheduler, items[ITEMS];
static u32 posted[ITEMS], finished;
static _Alignas(16) u8 input[INPUT_BYTES], output[OUTPUT_BYTES], stacks[ITEMS][1 << 16];
static void (*kernel)(const u8 *, u8 *, u32, u64);

void BARRIER(void) { swapcontext(&items[ITEM], &scheduler); }

u32 SHUFFLE(u32 x, u32 lane) {
  posted[ITEM] = x;
  BARRIER();
  x = posted[(ITEM & ~31u) | (lane & 31)];
  BARRIER();
  return x;
}

u32 BALLOT(_Bool x) {
  u32 bits = 0;
  posted[ITEM] = x;
  BARRIER();
  for (u32 lane = 0; lane < 32; lane++) bits |= posted[(ITEM & ~31u) | lane] << lane;
  BARRIER();
  return bits;
}

static void run_item(void) {
  kernel(input, output, AT(u32, , input, 0), AT(u64, , input, 1));
  finished++;
}

static void run_group(void) {
  for (ITEM = 0; ITEM < ITEMS; ITEM++) {
    getcontext(&items[ITEM]);
    items[ITEM].uc_stack = (stack_t){.ss_sp = stacks[ITEM], .ss_size = sizeof stacks[ITEM]};
    items[ITEM].uc_link = &scheduler;
    makecontext(&items[ITEM], run_item, 0);
  }
  for (finished = 0; finished < ITEMS;)
    for (ITEM = 0; ITEM < ITEMS; ITEM++) swapcontext(&scheduler, &items[ITEM]);
}

int main(int count, char **arguments) {
  FILE *file = count == 2 ? fopen(arguments[1], "rb") : 0;
  if (!file || fread(input, sizeof input, 1, file) != 1) return 1;
  for (u32 index = 0; index < sizeof kernels / sizeof *kernels; index++) {
    kernel = kernels[index];
    for (u32 byte = 0; byte < sizeof output; byte++) output[byte] = input[byte % sizeof input];
    for (GROUP = 0; GROUP < GROUPS; GROUP++) run_group();
    fwrite(output, sizeof output, 1, stdout);
  }
}
