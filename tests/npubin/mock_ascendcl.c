/* A mock of libascendcl.so, written from the vendor's documentation. It is not the vendor's runtime, and its
 * "device" is this process: it loads a kernel with dlopen, as the AI CPU does, and calls it on a copy of the
 * block. The blocks of a launch are threads, of which it starts at most MOCK_CORES. It logs each call, and
 * refuses the one that MOCK_REFUSES names. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REFUSED = 507018, MISUSED = 100000, MOST_BLOCKS = 8 };

typedef struct Options {
    struct {
        int type;
        int32_t value, reserved[3];
    } * items;
    size_t count;
} Options;

static int enter(const char *call)
{
    const char *refused = getenv("MOCK_REFUSES");
    printf("mock: %s\n", call);
    return refused && strcmp(refused, call) == 0 ? REFUSED : 0;
}

int aclrtBinaryLoadFromData(const void *data, size_t size, const Options *options, void **binary)
{
    if (enter("load"))
        return REFUSED;
    if (!options || options->count != 1 || options->items->type != 3 || options->items->value != 2)
        return MISUSED;
    FILE *file = fopen("device.so", "wb");
    if (!file)
        return MISUSED;
    fwrite(data, 1, size, file);
    fclose(file);
    *binary = dlopen("./device.so", RTLD_LAZY | RTLD_GLOBAL);
    return *binary ? 0 : MISUSED;
}

int aclrtRegisterCpuFunc(void *binary, const char *symbol, const char *op_type, void **function)
{
    if (enter("register"))
        return REFUSED;
    *function = dlsym(binary, symbol);
    return *function && op_type ? 0 : MISUSED;
}

typedef struct Block {
    uint32_t (*function)(void *);
    void *arguments;
    uint32_t result;
    pthread_t thread;
} Block;

static void *run_block(void *state)
{
    Block *block = state;
    block->result = block->function(block->arguments);
    return NULL;
}

int aclrtLaunchKernelWithHostArgs(void *function, uint32_t blocks, void *stream, void *configuration,
                                  void *arguments, size_t size, void *placeholders, size_t placeholder_count)
{
    uint64_t copy[32];
    if (enter(blocks > 1 ? "spread" : "launch"))
        return REFUSED;
    if (blocks == 0 || blocks > MOST_BLOCKS || strcmp(stream, "stream") != 0 || configuration ||
        placeholders || placeholder_count || size > sizeof copy)
        return MISUSED;
    memset(copy, 0xFF, sizeof copy);
    memcpy(copy, arguments, size);
    const char *cores = getenv("MOCK_CORES");
    blocks = cores && strtoul(cores, NULL, 10) < blocks ? (uint32_t)strtoul(cores, NULL, 10) : blocks;
    Block all[MOST_BLOCKS];
    for (uint32_t i = 0; i < blocks; i++) {
        all[i] = (Block){.function = (uint32_t(*)(void *))function, .arguments = copy};
        pthread_create(&all[i].thread, NULL, run_block, &all[i]);
    }
    uint32_t result = 0;
    for (uint32_t i = 0; i < blocks; i++) {
        pthread_join(all[i].thread, NULL);
        result |= all[i].result;
    }
    return (int)result;
}

int aclrtBinaryUnLoad(void *binary)
{
    enter("unload");
    return dlclose(binary);
}
