// A bare-metal program that asks the host for its arguments, a key and a file, as Berkeley's proxy kernel does.
// It exits with the number of arguments, or with the line of a check that fails.

enum { OPENAT = 56, CLOSE, LSEEK = 62, READ, WRITE, PREAD = 67, PWRITE, FSTAT = 80, EXIT = 93, GETMAINVARS = 2011 };
enum { HERE = -100, CREATE_FOR_BOTH = 0102, BAD_FILE = -9, NO_MEMORY = -12 };

#define CHECK(truth) if (!(truth)) call(EXIT, __LINE__, 0, 0, 0, 0)

volatile unsigned long tohost, fromhost;
static long words[64];
static char bytes[8];

__asm__(".globl _start; _start: li sp, 0x80100000; j start");

static unsigned long ask(unsigned long request) {
    __sync_synchronize();
    fromhost = 0;
    tohost = request;
    while (!fromhost) {}
    __sync_synchronize();
    return fromhost;
}

static long call(long number, long a, long b, long c, long d, long e) {
    volatile long block[7] = {number, a, b, c, d, e, 0};
    ask((long)block);
    return block[0];
}

static long length(const volatile char *text) {
    long count = 0;
    while (text[count]) count++;
    return count;
}

void start(void) {
    CHECK(call(GETMAINVARS, (long)words, 16, 0, 0, 0) == NO_MEMORY);
    CHECK(call(GETMAINVARS, (long)words, sizeof words, 0, 0, 0) == 0);
    long count = words[0], path = words[2];
    CHECK(words[count + 1] == 0 && words[count + 2] == 0);
    for (long *argument = words + 1; *argument; argument++) {
        call(WRITE, 1, *argument, length((char *)*argument), 0, 0);
        call(WRITE, 1, (long)"|", 1, 0, 0);
    }

    bytes[0] = ask(1ul << 56);
    long file = call(OPENAT, HERE, path, length((char *)path) + 1, CREATE_FOR_BOTH, 0600);
    CHECK(call(WRITE, file, (long)"abcdef", 6, 0, 0) == 6);
    CHECK(call(PWRITE, file, (long)bytes, 1, 1, 0) == 1);
    CHECK(call(LSEEK, file, 4, 0, 0, 0) == 4);
    CHECK(call(READ, file, (long)bytes, 8, 0, 0) == 2 && bytes[0] == 'e');
    CHECK(call(PREAD, file, (long)bytes, 1, 2, 0) == 1 && bytes[0] == 'c');
    CHECK(call(FSTAT, file, (long)words, 0, 0, 0) == 0 && words[6] == 6);
    CHECK(call(CLOSE, file, 0, 0, 0, 0) == 0);
    CHECK(call(CLOSE, file, 0, 0, 0, 0) == BAD_FILE);
    call(EXIT, count, 0, 0, 0, 0);
}
