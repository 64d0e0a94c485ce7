/* A plugin that counts the instructions that waves execute, by class.
 *
 *     cc -O2 -shared -fPIC -Icrates/tools/plugin/include crates/tools/plugin/examples/mix.c -o mix.so
 *     wavetank run --plugin mix.so -- ./app           # every class
 *     wavetank run --plugin mix.so=matrix -- ./app    # only one, while the rest runs at full speed
 */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wavetank/plugin.h>

static const char *const NAMES[WAVETANK_CLASSES] = {
    "matrix", "vector-alu", "vector-memory", "lds", "scalar-memory", "scalar-alu", "branch", "barrier", "wait",
};

/* Threads that shared counters would fight over their cache line, so each takes one of these. */
enum { SHARDS = 64 };
typedef struct {
    _Alignas(128) atomic_uint_fast64_t counts[WAVETANK_CLASSES];
} Shard;

typedef struct {
    Shard shards[SHARDS];
    int only; /* A class, or -1. */
} Mix;

static uint32_t select_instruction(void *data, const wavetank_instruction *instruction) {
    const Mix *mix = data;
    return mix->only < 0 || instruction->category == (uint32_t)mix->only ? WAVETANK_WATCH_INSTRUCTION : 0;
}

static void count(void *data, const wavetank_wave *wave, const wavetank_instruction *instruction) {
    static atomic_uint threads;
    static _Thread_local unsigned thread;
    if (!thread) thread = ++threads;
    Shard *shard = &((Mix *)data)->shards[thread % SHARDS];
    if (!wave->dispatch->is_runtime)
        atomic_fetch_add_explicit(&shard->counts[instruction->category], 1, memory_order_relaxed);
}

static void print(void *data) {
    Mix *mix = data;
    for (int category = 0; category < WAVETANK_CLASSES; category++) {
        uint64_t total = 0;
        for (int shard = 0; shard < SHARDS; shard++) total += mix->shards[shard].counts[category];
        if (total) fprintf(stderr, "%14" PRIu64 " %s\n", total, NAMES[category]);
    }
}

WAVETANK_PLUGIN_INIT(plugin, options) {
    Mix *mix = aligned_alloc(_Alignof(Mix), sizeof(Mix));
    if (!mix) {
        plugin->fail(plugin->host, "out of memory");
        return;
    }
    memset(mix, 0, sizeof(Mix));
    mix->only = -1;
    for (int category = 0; category < WAVETANK_CLASSES; category++)
        if (!strcmp(options, NAMES[category])) mix->only = category;
    if (*options && mix->only < 0) plugin->fail(plugin->host, "its option is a class, such as `matrix` or `lds`");
    plugin->data = mix;
    plugin->select = select_instruction;
    plugin->instruction = count;
    plugin->finish = print;
}
