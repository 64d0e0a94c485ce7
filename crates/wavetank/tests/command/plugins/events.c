// Prints what it hears, so that the tests can hold the header against the host.
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <wavetank/plugin.h>

static atomic_int workgroups[2], waves[2], barriers;
static wavetank_plugin *self;

static int is_chosen(const wavetank_wave *wave) { return wave->workgroup[0] == 1 && wave->index == 0; }

static uint32_t choose(void *options, const wavetank_instruction *instruction) {
    if (!strcmp(instruction->name, "v_add_f32")) return WAVETANK_WATCH_REGISTERS;
    return instruction->category == WAVETANK_VECTOR_MEMORY ? WAVETANK_WATCH_ACCESSES | WAVETANK_WATCH_INSTRUCTION : 0;
}

static void instruction(void *options, const wavetank_wave *wave, const wavetank_instruction *instruction) {
    if (!strcmp(options, "give-up")) self->fail(self->host, "it has seen enough");
    if (!strcmp(options, "report")) wave->report(wave, instruction->pc, 3, "something <odd>", NULL);
    if (!is_chosen(wave) || *(char *)options) return;
    printf("%s, exec %" PRIx64, instruction->text, wave->exec);
    const wavetank_operand *result = &instruction->operands[0];
    if (wave->vectors && result->is_result && result->type == WAVETANK_F32) {
        float value;
        memcpy(&value, &wave->vectors[result->first * wave->lanes + 2], sizeof value);
        printf(", s2 is %u, lane 2 has %g", wave->scalars[2], value);
    }
    puts(";");
}

static uint64_t last_allocation;

static void access(void *options, const wavetank_wave *wave, const wavetank_instruction *instruction,
                   const wavetank_access *access) {
    if (is_chosen(wave) && access->kind == WAVETANK_LOAD && access->space == WAVETANK_SPACE_GLOBAL)
        printf("loads %u bytes in %" PRIx64 ", lane 63 at %" PRIu64 ";\n", access->bytes, access->lanes,
               access->addresses[63] - last_allocation);
}

static void dispatch_begin(void *options, const wavetank_dispatch *dispatch) {
    if (!dispatch->is_runtime)
        printf("%s on %s, %u x %u;\n", dispatch->kernel, dispatch->target, dispatch->grid[0], dispatch->block[0]);
}

static void dispatch_end(void *options, const wavetank_dispatch *dispatch) {
    printf("workgroups %d %d, waves %d %d, barriers %d;\n", workgroups[0], workgroups[1], waves[0], waves[1], barriers);
}

static void workgroup_begin(void *options, const wavetank_dispatch *dispatch, const uint32_t at[3]) { workgroups[0]++; }
static void workgroup_end(void *options, const wavetank_dispatch *dispatch, const uint32_t at[3]) { workgroups[1]++; }
static void wave_begin(void *options, const wavetank_wave *wave) { waves[0]++; }
static void wave_end(void *options, const wavetank_wave *wave) { waves[1]++; }
static void barrier(void *options, const wavetank_wave *wave, uint64_t pc) { barriers++; }

static void allocated(void *options, const wavetank_allocation *allocation) {
    last_allocation = allocation->address;
    printf("allocated %" PRIu64 " bytes for %s;\n", allocation->bytes, allocation->label);
}

static void freed(void *options, const wavetank_allocation *allocation) { printf("freed %s;\n", allocation->label); }
static void finish(void *options) { puts("finished;"); }

WAVETANK_PLUGIN_INIT(plugin, options) {
    self = plugin;
    *plugin = (wavetank_plugin){
        .fail = plugin->fail, .host = plugin->host, .data = strdup(options), .select = choose,
        .instruction = instruction, .access = access, .barrier = barrier, .dispatch_begin = dispatch_begin,
        .dispatch_end = dispatch_end, .workgroup_begin = workgroup_begin, .workgroup_end = workgroup_end,
        .wave_begin = wave_begin, .wave_end = wave_end, .allocated = allocated, .freed = freed, .finish = finish,
    };
}
