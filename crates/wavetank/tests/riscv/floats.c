// Prints a digest of each float instruction's results and flags, on operands near every edge, in each rounding mode.
// floats.txt is what qemu-riscv64 7.2 prints for the argument 2400, which is the number of operands.
#include <stdio.h>
#include <stdlib.h>

typedef unsigned long u64;
static u64 state = 1;
static u64 next(void) { return state ^= state << 13, state ^= state >> 7, state ^= state << 17; }

// Runs of ones and zeros make ties and carries, and the exponents lie at the ends of both formats and of the integers.
static u64 operand(int wide) {
  int fraction = wide ? 52 : 23, top = wide ? 2047 : 255, one = top / 2;
  int near[] = {0, 0, top, one, one, one, one + 31, one + 63, one / 2, one + one / 2, one - 126, one - 149, one + 127};
  u64 exponent = (near[next() % 13] + (next() % 2 ? next() % 5 - 2 : next() % 4 ? 0 : next() % 64 - 32)) & top;
  u64 runs[] = {0, -1, next(), -1ul << next() % 64, 1ul << next() % 53, next() << next() % 64, -1ul >> next() % 64};
  u64 bits = (runs[next() % 7] ^ (next() % 4 ? 0 : runs[next() % 7])) & ((1ul << fraction) - 1);
  if (next() % 8 == 0) return (long)runs[next() % 7] >> next() % 64;
  return bits | exponent << fraction | (next() & 1) << (wide ? 63 : 31) | (wide ? 0 : -1ul << 32);
}

// Mode 5 rounds to the nearest with the inexact flag already up. Every other addend nearly cancels the product.
#define TRY(text, wide)                                                                                              \
  digest = 0;                                                                                                        \
  for (long i = 0; i < count; i++) {                                                                                 \
    u64 a = operand(wide), b = operand(wide), c = operand(wide), x, f, flags, mode = i % 6;                          \
    if (i / 6 % 2)                                                                                                   \
      asm("fmv.d.x f1, %1; fmv.d.x f2, %2; .if " #wide "; fmul.d f0, f1, f2, rtz; .else;"                            \
          "fmul.s f0, f1, f2, rtz; .endif; fmv.x.d %0, f0" : "=r"(c) : "r"(a), "r"(b) : "f0", "f1", "f2");           \
    asm volatile("fmv.d.x f1, %3; fmv.d.x f2, %4; fmv.d.x f3, %5; fmv.d.x f0, zero; mv t0, %3; fscsr %6;" text       \
                 "; mv %0, t0; fmv.x.d %1, f0; frflags %2"                                                           \
                 : "=r"(x), "=r"(f), "=r"(flags)                                                                     \
                 : "r"(a), "r"(b), "r"(c), "r"(mode == 5 ? 1 : mode << 5)                                            \
                 : "t0", "f0", "f1", "f2", "f3");                                                                    \
    digest = ((digest ^ digest >> 29) * 0x9e3779b97f4a7c15 + x) * 31 + (f ^ f >> 32) * 1021 + flags;                 \
  }                                                                                                                  \
  printf("%08x%c", (unsigned)(digest ^ digest >> 32), ++printed % 12 ? ' ' : '\n');
#define BOTH(before, after) TRY(before "s" after, 0) TRY(before "d" after, 1)
#define CONVERT(integer) BOTH("fcvt." integer ".", " t0, f1") BOTH("fcvt.", "." integer " f0, t0")

int main(int given, char **arguments) {
  long count = atol(arguments[given - 1]), printed = 0;
  u64 digest;
#define EACH(a, b, c, operands) BOTH(a ".", operands) BOTH(b ".", operands) BOTH(c ".", operands)
  EACH("fadd", "fsub", "fmul", " f0, f1, f2") EACH("fdiv", "fmin", "fmax", " f0, f1, f2")
  EACH("fsgnj", "fsgnjn", "fsgnjx", " f0, f1, f2") EACH("feq", "flt", "fle", " t0, f1, f2")
  EACH("fmadd", "fmsub", "fnmadd", " f0, f1, f2, f3") BOTH("fnmsub.", " f0, f1, f2, f3")
  BOTH("fsqrt.", " f0, f1") BOTH("fclass.", " t0, f1") BOTH("fadd.", " f0, f1, f2, rmm")
  CONVERT("w") CONVERT("wu") CONVERT("l") CONVERT("lu")
  TRY("fcvt.s.d f0, f1", 1) TRY("fcvt.d.s f0, f1", 0) TRY("fmv.x.w t0, f1", 1) TRY("fmv.w.x f0, t0", 1)
  TRY("fadd.s f0, f1, f2", 1) TRY("fcvt.d.s f0, f1", 1)
}
