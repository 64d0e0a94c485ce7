/* The interface for wavetank's plugins: tools of your own, which `--plugin FILE.so[=OPTIONS]` loads.
 *
 * A plugin defines WAVETANK_PLUGIN_INIT, fills in the callbacks that it wants, and links to nothing of wavetank's.
 * Callbacks run on several threads at once, but all of one workgroup's on the same thread. A wave's come in program
 * order. Whatever a callback is pointed to lasts only until it returns, and no exception may leave one. */
#ifndef WAVETANK_PLUGIN_H
#define WAVETANK_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Any change to the layouts below gets a new version. */
#define WAVETANK_PLUGIN_VERSION 1

typedef struct {
    const char *kernel; /* The mangled name. */
    const char *target; /* Such as "gfx942". */
    uint64_t entry;     /* The address of the first instruction. */
    uint32_t grid[3];   /* In workgroups. */
    uint32_t block[3];  /* In work-items. */
    uint32_t is_runtime; /* Whether it is one of the runtime's own kernels, which copy and fill. */
} wavetank_dispatch;

enum {
    WAVETANK_MATRIX,
    WAVETANK_VECTOR_ALU,
    WAVETANK_VECTOR_MEMORY,
    WAVETANK_LDS,
    WAVETANK_SCALAR_MEMORY,
    WAVETANK_SCALAR_ALU,
    WAVETANK_BRANCH,
    WAVETANK_BARRIER,
    WAVETANK_WAIT,
    WAVETANK_CLASSES
};

enum { WAVETANK_BITS, WAVETANK_F16, WAVETANK_BF16, WAVETANK_F32, WAVETANK_F64 };

/* An operand in vector registers. Accumulation registers are numbered from 256. */
typedef struct {
    uint32_t is_result;
    uint32_t first, count;
    uint32_t type; /* WAVETANK_BITS for integers and for untyped data. */
} wavetank_operand;

typedef struct {
    uint64_t pc;
    const char *name;  /* The same on all targets, such as "v_fma_f32". */
    const char *text;  /* As disassembled. */
    uint32_t category; /* WAVETANK_MATRIX and so on. */
    uint32_t operand_count;
    const wavetank_operand *operands;
} wavetank_instruction;

/* What `select` can ask for. Instructions that it asks nothing for run at full speed. */
enum {
    WAVETANK_WATCH_INSTRUCTION = 1, /* Call `instruction`. */
    WAVETANK_WATCH_ACCESSES = 2,    /* Call `access`. */
    WAVETANK_WATCH_REGISTERS = 4    /* Call `instruction` with the registers as it has left them. This is slow. */
};

typedef struct wavetank_wave {
    const wavetank_dispatch *dispatch;
    uint32_t workgroup[3];
    uint32_t index; /* In its workgroup. */
    uint32_t lanes; /* 32 or 64. */
    uint64_t exec;  /* The active lanes, as the instruction found them; 0 in `access`. */
    /* Null but in `instruction` with WAVETANK_WATCH_REGISTERS, and in `wave_begin`. There are 129 scalars: s0 to s105,
     * VCC at 106, M0 at 124, EXEC at 126 and SCC at 128. Vector register r has lane l at r * lanes + l, of 32768. */
    const uint32_t *scalars;
    const uint32_t *vectors;
    /* Reports a finding at the instruction at `pc`, as `--check` does. `lane` may be -1, and `help` null. */
    void (*report)(const struct wavetank_wave *, uint64_t pc, int32_t lane, const char *summary, const char *help);
    const void *host;
} wavetank_wave;

enum { WAVETANK_LOAD, WAVETANK_STORE, WAVETANK_ATOMIC };
enum { WAVETANK_SPACE_GLOBAL, WAVETANK_SPACE_LDS, WAVETANK_SPACE_SCRATCH };

/* An instruction with several addresses or spaces makes several. */
typedef struct {
    uint32_t kind, space;
    uint32_t bytes; /* At each address. */
    uint64_t lanes; /* Those that take part. An access for the whole wave has only bit 0. */
    /* One for each of those lanes, in order. Outside global memory they count from the start of the segment. */
    const uint64_t *addresses;
} wavetank_access;

/* If an address is allocated again without being freed, the same memory is now known more exactly. */
typedef struct {
    uint64_t address, bytes;
    const char *label; /* Such as "hipMalloc(400)". */
} wavetank_allocation;

/* It starts out as zeros, but for `fail` and `host`. Each callback gets `data` first, and may stay null. */
typedef struct wavetank_plugin {
    /* Gives up: prints the message, ends the callbacks, and has the process exit with 2 in place of 0. */
    void (*fail)(const void *host, const char *message);
    const void *host;
    void *data;

    /* Asked whenever an instruction is translated, which may be more than once. It gives WAVETANK_WATCH_ bits. */
    uint32_t (*select)(void *, const wavetank_instruction *);
    /* These two come after the instruction has run, so one that faults has neither. */
    void (*instruction)(void *, const wavetank_wave *, const wavetank_instruction *);
    void (*access)(void *, const wavetank_wave *, const wavetank_instruction *, const wavetank_access *);
    /* A wave has arrived at a barrier, or begun to wait for a split one. */
    void (*barrier)(void *, const wavetank_wave *, uint64_t pc);

    /* A fault cuts a dispatch short. Of the ends, only `dispatch_end` comes then. */
    void (*dispatch_begin)(void *, const wavetank_dispatch *);
    void (*dispatch_end)(void *, const wavetank_dispatch *);
    void (*workgroup_begin)(void *, const wavetank_dispatch *, const uint32_t position[3]);
    void (*workgroup_end)(void *, const wavetank_dispatch *, const uint32_t position[3]);
    void (*wave_begin)(void *, const wavetank_wave *);
    void (*wave_end)(void *, const wavetank_wave *);

    void (*allocated)(void *, const wavetank_allocation *);
    void (*freed)(void *, const wavetank_allocation *);
    /* A process that has run a kernel is calling `exit`. */
    void (*finish)(void *);
} wavetank_plugin;

#define WAVETANK_EXPORT __attribute__((visibility("default")))
WAVETANK_EXPORT extern const uint32_t wavetank_plugin_version;
WAVETANK_EXPORT void wavetank_plugin_init(wavetank_plugin *plugin, const char *options);

/* Starts the function that sets a plugin up. It runs once in the command, and once in each process that opens a GPU.
 * `options` is what follows the `=`, or empty. To refuse them, call `fail`. */
#define WAVETANK_PLUGIN_INIT(plugin, options)                           \
    const uint32_t wavetank_plugin_version = WAVETANK_PLUGIN_VERSION; \
    void wavetank_plugin_init(wavetank_plugin *plugin, const char *options)

#ifdef __cplusplus
}
#endif

#endif
