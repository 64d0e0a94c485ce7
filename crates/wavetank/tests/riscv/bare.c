// A bare-metal program for HARTS harts. It exits with the line of a check that fails, or else prints `ok` and exits
// with 0. qemu-system-riscv64 7.2 agrees, with `-M spike`.
typedef unsigned long u64;
__attribute__((section(".tohost"))) volatile u64 tohost, fromhost;
#define GET(csr) ({ u64 v; asm volatile("csrr %0, " #csr : "=r"(v) :: "memory"); v; })
#define PUT(how, csr, v) ({ asm volatile(#how " " #csr ", %0" :: "r"((u64)(v)) : "memory"); })
#define CHECK(holds) while (!(holds)) tohost = __LINE__ << 1 | 1
#define AT(address) (*(volatile u64 *)(address))
#define SOFTWARE(hart) ((volatile unsigned *)0x2000000)[hart]
#define COMPARE(hart) AT(0x2004000 + 8 * (hart))
#define TIME AT(0x200bff8)
enum { V = 1, R = 2, W = 4, X = 8, U = 16, A = 64, D = 128, MPRV = 1 << 17, SUM = 1 << 18, MXR = 1 << 19 };

static _Alignas(4096) volatile u64 tables[3][512], pages[2][512];
static volatile u64 causes[HARTS], value, delegated, by_amo, by_sc, locked, lock, arrived;
_Alignas(16) char stacks[HARTS][4096];
asm(".globl _start; _start: csrr a0, mhartid; addi t0, a0, 1; slli t0, t0, 12; la sp, stacks; add sp, sp, t0; j start");

// An environment call or a failed fetch goes on in machine mode, and any other exception after its instruction.
__attribute__((interrupt("machine"), aligned(4))) static void machine_trap(void) {
  u64 hart = GET(mhartid), cause = causes[hart] = GET(mcause);
  value = GET(mtval);
  if ((long)cause < 0) COMPARE(hart) = -1, SOFTWARE(hart) = 0;
  else PUT(csrw, mepc, cause == 12 ? GET(mscratch) : GET(mepc) + 4);
  if (cause == 8 || cause == 9 || cause == 12) PUT(csrs, mstatus, 3 << 11);
}
__attribute__((interrupt("supervisor"), aligned(4))) static void supervisor_trap(void) {
  delegated = GET(scause);
  PUT(csrc, sie, 0x20);
}
// Runs some instructions in a mode, with an operand in a0, and gives a0.
#define IN(mode, code, operand) ({                                                                            \
  register u64 a0 asm("a0") = (u64)(operand);                                                                 \
  causes[0] = 0, PUT(csrc, mstatus, 3 << 11), PUT(csrs, mstatus, mode << 11);                                 \
  asm volatile(".option push; .option norvc; la t0, 1f; csrw mepc, t0; la t0, 2f; csrw mscratch, t0; mret;"   \
               "1:" code "; ecall; 2: .option pop" : "+r"(a0) :: "t0", "memory"); a0; })
// The cause of the trap for a supervisor's access, made from machine mode with some bits of mstatus.
#define ACCESS(code, address, bits) ({                                                                        \
  causes[0] = 0, PUT(csrc, mstatus, 3 << 11);                                                                 \
  asm volatile(".option push; .option norvc; sfence.vma; csrs mstatus, %1;" code " t0, (%0); csrc mstatus, %1;" \
               ".option pop" :: "r"((u64)(address)), "r"((u64)(MPRV | 1 << 11 | bits)) : "t0", "memory"); causes[0]; })
#define ENTRY(page, flags) ((u64)(page) >> 2 | (flags))

static void paging(void) {
  tables[0][0] = ENTRY(tables[1], V), tables[1][0] = ENTRY(tables[2], V);
  tables[0][2] = ENTRY(0x80000000, V | R | W | X | A | D), tables[1][1] = ENTRY(0x80001000, V | R | A);
  tables[2][1] = ENTRY(pages[1], V | R | W), tables[2][2] = ENTRY(pages[0], V | R | A);
  tables[2][3] = ENTRY(pages[0], V | R | U | A), tables[2][4] = ENTRY(pages[0], V | X | A);
  PUT(csrw, satp, 8ul << 60 | (u64)tables >> 12);
  CHECK(ACCESS("ld", 0x1000, 0) == 0 && (tables[2][1] & (A | D)) == A);
  CHECK(ACCESS("sd", 0x1000, 0) == 0 && tables[2][1] & D);
  CHECK(ACCESS("sd", 0x2008, 0) == 15 && value == 0x2008 && ACCESS("sd", 0x1ffc, 0) == 15 && value == 0x2000);
  CHECK(ACCESS("ld", 0x3000, 0) == 13 && ACCESS("ld", 0x3000, SUM) == 0);
  CHECK(ACCESS("ld", 0x4000, 0) == 13 && ACCESS("ld", 0x4000, MXR) == 0);
  CHECK(ACCESS("ld", 0x5000, 0) == 13 && ACCESS("ld", 0x200000, 0) == 13 && ACCESS("ld", 1ul << 39 | 0x1000, 0) == 13);
  pages[1][511] = 0x2222222200000000, pages[0][0] = 0x11111111;
  CHECK(IN(1, "ld a0, (a0)", 0x1ffc) == 0x1111111122222222 && causes[0] == 9);
  IN(1, "jr a0", 0x2000);
  CHECK(causes[0] == 12 && value == 0x2000);
  PUT(csrw, satp, 0);
}

static void protection(void) {
  PUT(csrw, pmpaddr0, (u64)&pages[0][1] >> 2), PUT(csrw, pmpaddr1, -1), PUT(csrw, pmpcfg0, 0x1f11);
  CHECK(ACCESS("sw", &pages[0][0], 0) == 0 && ACCESS("lw", &pages[0][1], 0) == 0 && ACCESS("sw", &pages[0][1], 0) == 7);
  CHECK(IN(0, "csrr a0, mscratch", 5) == 5 && causes[0] == 8 && IN(0, "rdtime a0", 5) == 5);
  PUT(csrw, mideleg, 0x20), PUT(csrw, stvec, supervisor_trap);
  PUT(csrs, mie, 0x20), PUT(csrs, mip, 0x20), IN(0, "nop", 0);
  CHECK(delegated == (1ul << 63 | 5) && causes[0] == 8);
}

void start(u64 hart) {
  PUT(csrw, mtvec, machine_trap), COMPARE(hart) = -1, PUT(csrw, mie, 0x88);
  // Each hart sleeps until its own timer, and all but the first again until the one before wakes it.
  u64 due = COMPARE(hart) = TIME + 500 * (hart + 1);
  while (!causes[hart]) asm volatile("wfi; csrsi mstatus, 8; csrci mstatus, 8" ::: "memory");
  CHECK(causes[hart] == (1ul << 63 | 7) && TIME >= due);
  while (hart && causes[hart] != (1ul << 63 | 3)) asm volatile("wfi; csrsi mstatus, 8; csrci mstatus, 8" ::: "memory");
  while (hart + 1 < HARTS && !causes[hart + 1]) {}
  if (hart + 1 < HARTS) SOFTWARE(hart + 1) = 1;
  for (__atomic_fetch_add(&arrived, 1, 5); arrived < HARTS;) {}
  for (int i = 0; i < 3000; i++) {
    __atomic_fetch_add(&by_amo, 1, 0);
    for (u64 old = by_sc; !__atomic_compare_exchange_n(&by_sc, &old, old + 1, 0, 5, 5);) {}
    while (__atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE)) {}
    locked++, __atomic_store_n(&lock, 0, __ATOMIC_RELEASE);
  }
  for (__atomic_fetch_add(&arrived, 1, 5); hart || arrived < 2 * HARTS;) if (hart) asm volatile("wfi");
  CHECK(by_amo == 3000 * HARTS && by_sc == by_amo && locked == by_amo);

  // A timer interrupts a loop too.
  causes[0] = 0, COMPARE(0) = TIME + 50, PUT(csrs, mstatus, 8);
  while (!causes[0]) {}
  PUT(csrw, pmpaddr0, -1), PUT(csrw, pmpcfg0, 0x1f);
  paging(), protection();
  // Code that has run is changed: `li a0, N; ret`.
  for (u64 n = 1; n < 3; n++) {
    pages[1][0] = 0x806700000513 | n << 20;
    asm volatile("fence.i" ::: "memory");
    CHECK(((u64 (*)(void))pages[1])() == n);
  }
  for (const char *text = "ok\n"; *text; text++)
    for (tohost = 0x0101ul << 48 | *text; tohost;) {}
  for (;;) tohost = 1;
}
