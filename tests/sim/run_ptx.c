/* Runs any PTX on the simulator, for tests that do not go through the compiler. It reads commands from its
 * standard input, and prints what the simulator found, a fact a line:
 *
 *     device CAPABILITY SEED ALLOW_UNFENCED_COPIES
 *     array NAME ELEMENT_BYTES     the file NAME.bin, which is written back at the end
 *     parameter                    starts the next argument, which the following three append to
 *     bytes COUNT BYTE...
 *     address ARRAY OFFSET         arrays are numbered from 0
 *     map ARRAY TYPE SWIZZLE RANK {EXTENT STRIDE BOX}...
 *     launch FILE ENTRY X Y Z THREADS SHARED_BYTES CLUSTER */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim/sim.h"

enum { MOST = 64, WORD_BYTES = 512, PARAMETER_BYTES = 4096 };

typedef struct Array {
    char path[WORD_BYTES + 4];
    CudaAddress address;
    size_t size;
} Array;

typedef struct Script {
    const CudaDriver *driver;
    Simulator *sim;
    Array arrays[MOST];
    void *arguments[MOST];
    int array_count, argument_count;
    char parameters[PARAMETER_BYTES];
    size_t parameter_bytes;
} Script;

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "run_ptx: cannot %s\n", what);
        exit(2);
    }
}

static char *next_word(char word[WORD_BYTES])
{
    require(scanf("%511s", word) == 1, "read a word");
    return word;
}

static uint64_t next_number(void)
{
    char word[WORD_BYTES];
    return strtoull(next_word(word), NULL, 10);
}

static char *read_file(const char *path, size_t *size)
{
    FILE *file = fopen(path, "rb");
    require(file && fseek(file, 0, SEEK_END) == 0, "open a file");
    *size = ftell(file);
    rewind(file);
    char *bytes = calloc(*size + 1, 1);
    require(bytes && fread(bytes, 1, *size, file) == *size, "read a file");
    fclose(file);
    return bytes;
}

static void print_text(void *user, const char *text)
{
    (void)user;
    printf("print %.*s\n", (int)strcspn(text, "\n"), text);
}

static void open_device(Script *script)
{
    SimOptions options = {.collect_stats = true, .print = print_text};
    options.compute_capability = (int)next_number();
    options.seed = next_number();
    options.allow_unfenced_copies = next_number();
    script->sim = sim_create(&options);
}

static void add_array(Script *script)
{
    char name[WORD_BYTES];
    require(script->array_count < MOST, "take so many arrays");
    Array *array = &script->arrays[script->array_count++];
    snprintf(array->path, sizeof array->path, "%s.bin", next_word(name));
    char *bytes = read_file(array->path, &array->size);
    require(!script->driver->cuMemAlloc(&array->address, array->size), "allocate");
    script->driver->cuMemcpyHtoD(array->address, bytes, array->size);
    sim_name_allocation(script->sim, array->address, name, next_number());
    free(bytes);
}

static void save_array(const Script *script, const Array *array)
{
    char *bytes = malloc(array->size + 1);
    FILE *file = fopen(array->path, "wb");
    require(bytes && file && !script->driver->cuMemcpyDtoH(bytes, array->address, array->size),
            "fetch an array");
    require(fwrite(bytes, 1, array->size, file) == array->size && fclose(file) == 0, "write a file");
    free(bytes);
}

static void append(Script *script, const void *bytes, size_t size)
{
    require(script->parameter_bytes + size <= PARAMETER_BYTES, "take so many parameters");
    memcpy(script->parameters + script->parameter_bytes, bytes, size);
    script->parameter_bytes += size;
}

static CudaAddress next_array(const Script *script)
{
    return script->arrays[next_number() % MOST].address;
}

static void append_map(Script *script)
{
    CudaAddress address = next_array(script);
    int type = (int)next_number(), swizzle = (int)next_number();
    uint32_t rank = (uint32_t)next_number() % 8, box[8], steps[8];
    uint64_t extents[8], strides[8];
    for (uint32_t axis = 0; axis < rank; axis++) {
        extents[axis] = next_number();
        strides[axis] = next_number();
        box[axis] = (uint32_t)next_number();
        steps[axis] = 1;
    }
    CudaTensorMap map = {0};
    void *base;
    memcpy(&base, &address, sizeof base);
    if (script->driver->cuTensorMapEncodeTiled(&map, type, rank, base, extents, strides + 1, box, steps, 0,
                                               swizzle, 0, 0))
        puts("refused map");
    append(script, &map, sizeof map);
}

static void launch(Script *script)
{
    const CudaDriver *driver = script->driver;
    char path[WORD_BYTES], entry[WORD_BYTES];
    size_t size;
    char *text = read_file(next_word(path), &size);
    next_word(entry);
    CudaLaunchAttribute cluster = {CUDA_LAUNCH_CLUSTER_DIMENSION, {.cluster = {1, 1, 1}}};
    CudaLaunchConfig config = {.block = {1, 1, 1}, .attributes = &cluster, .attribute_count = 1};
    for (int axis = 0; axis < 3; axis++)
        config.grid[axis] = (unsigned)next_number();
    config.block[0] = (unsigned)next_number();
    config.shared_bytes = (unsigned)next_number();
    cluster.value.cluster[0] = (unsigned)next_number();
    void *module, *function;
    if (!driver->cuModuleLoadData(&module, text)) {
        require(!driver->cuModuleGetFunction(&function, module, entry), "find the entry");
        driver->cuFuncSetAttribute(function, CUDA_FUNCTION_MAX_DYNAMIC_SHARED, (int)config.shared_bytes);
        driver->cuLaunchKernelEx(&config, function, script->arguments, NULL);
        driver->cuModuleUnload(module);
    }
    free(text);
}

static void print_fault(const SimFault *fault)
{
    static const char *const kinds[] = {
        [SIM_FAULT_PTX] = "ptx",           [SIM_FAULT_LAUNCH] = "launch",
        [SIM_FAULT_BOUNDS] = "bounds",     [SIM_FAULT_MISALIGNED] = "misaligned",
        [SIM_FAULT_RACE] = "race",         [SIM_FAULT_UNWRITTEN] = "unwritten",
        [SIM_FAULT_MISSING_WAIT] = "wait", [SIM_FAULT_MISSING_FENCE] = "fence",
        [SIM_FAULT_DEADLOCK] = "deadlock", [SIM_FAULT_CONFLICT] = "conflict",
        [SIM_FAULT_ILLEGAL] = "illegal",   [SIM_FAULT_ASSERTION] = "assertion",
        [SIM_FAULT_MEMORY] = "memory",
    };
    printf("kind %s\nmessage %s\n", kinds[fault->kind], fault->message);
    if (fault->at.file)
        printf("at %s:%d:%d\n", fault->at.file, fault->at.line, fault->at.column);
    if (fault->at.ptx_line)
        printf("ptx %d: %s\n", fault->at.ptx_line, fault->at.ptx_text);
    if (fault->note)
        printf("other %d: %s\n", fault->other.ptx_line, fault->other.ptx_text);
    for (const char *line = fault->detail; line && *line; line = strchr(line, '\n') + 1)
        printf("detail %.*s\n", (int)strcspn(line, "\n"), line);
}

static void print_stats(const Simulator *sim)
{
    size_t count;
    const SimLineStats *rows = sim_stats(sim, &count);
    for (size_t i = 0; i < count; i++) {
        const SimLineStats *row = &rows[i];
        printf("stats %d loaded %" PRIu64 " stored %" PRIu64 " sectors %" PRIu64 " used %" PRIu64
               " wide %" PRIu64 " conflicts %" PRIu64 " barriers %" PRIu64 " tma %" PRIu64 " waits %" PRIu64
               " shared %" PRIu64 "\n",
               row->line, row->bytes_loaded, row->bytes_stored, row->sectors, row->sector_bytes_used,
               row->accesses_by_width[SIM_WIDTH_COUNT - 1], row->bank_conflicts, row->barriers,
               row->bytes_by_tma, row->waits, row->shared_bytes);
    }
}

static void obey(Script *script, const char *command)
{
    if (strcmp(command, "array") == 0) {
        add_array(script);
    } else if (strcmp(command, "parameter") == 0) {
        require(script->argument_count < MOST, "take so many arguments");
        script->arguments[script->argument_count++] = script->parameters + script->parameter_bytes;
    } else if (strcmp(command, "bytes") == 0) {
        for (uint64_t count = next_number(); count > 0; count--)
            append(script, &(uint8_t){(uint8_t)next_number()}, 1);
    } else if (strcmp(command, "address") == 0) {
        CudaAddress address = next_array(script);
        address += next_number();
        append(script, &address, sizeof address);
    } else if (strcmp(command, "map") == 0) {
        append_map(script);
    } else {
        require(strcmp(command, "launch") == 0, "understand a command");
        launch(script);
    }
}

int main(void)
{
    static Script script;
    char command[WORD_BYTES];
    script.driver = sim_driver();
    require(strcmp(next_word(command), "device") == 0, "start without a device");
    open_device(&script);
    while (scanf("%511s", command) == 1)
        obey(&script, command);
    for (int i = 0; i < script.array_count; i++)
        save_array(&script, &script.arrays[i]);
    if (sim_fault(script.sim))
        print_fault(sim_fault(script.sim));
    print_stats(script.sim);
    sim_destroy(script.sim);
    return 0;
}
