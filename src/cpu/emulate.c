/* Links AArch64 code and runs it, with no cross compiler and no AArch64 libc.
 *
 * The shared object's segments go into a static executable behind a few fixed instructions, which map a file
 * that holds the arrays, call the entry, and leave its result in that file. */
#include "base/bits.h"
#include "base/file.h"
#include "base/process.h"
#include "cpu/run.h"

#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PAGE = 65536,
    STUB_ADDRESS = 0x400000,
    IMAGE_ADDRESS = 0x1000000,
    MOST_SEGMENTS = 8,
    FENCE_BYTES = 16384, /* on each side of an array, to show a stray write */
    FENCE_BYTE = 0xA5,
};
#define DATA_ADDRESS UINT64_C(0x1000000000)

/* What the instructions below read; they name these offsets. */
typedef struct Control {
    uint64_t data, data_bytes;
    uint64_t arguments[5], entry;
    uint64_t no_core_file[2];
    char path[4096];
} Control;

typedef struct Stub {
    Elf64_Ehdr header;
    Elf64_Phdr segments[1 + MOST_SEGMENTS];
    uint32_t code[64];
    Control control;
} Stub;

enum { REPORT_INSTRUCTION = 27, PAUSE_INSTRUCTION = 32 };
_Static_assert(sizeof(CpuReport) == 272, "the stub writes a whole report");

static const uint32_t instructions[] = {
    0x10000813, /* adr x19, control */
    0xd2800080, /* mov x0, #RLIMIT_CORE */
    0x91010261, /* add x1, x19, #no_core_file */
    0xd2801488, /* mov x8, #setrlimit */
    0xd4000001, /* svc #0 */
    0x92800c60, /* mov x0, #AT_FDCWD */
    0x91014261, /* add x1, x19, #path */
    0xd2800042, /* mov x2, #O_RDWR */
    0xd2800708, /* mov x8, #openat */
    0xd4000001, /* svc #0 */
    0xaa0003e4, /* mov x4, x0 */
    0xa9400660, /* ldp x0, x1, [x19, #data] */
    0xd2800062, /* mov x2, #(PROT_READ | PROT_WRITE) */
    0xd2800223, /* mov x3, #(MAP_SHARED | MAP_FIXED) */
    0xd2800005, /* mov x5, #0 */
    0xd2801bc8, /* mov x8, #mmap */
    0xd4000001, /* svc #0 */
    0xaa0003f4, /* mov x20, x0 */
    0xa9410660, /* ldp x0, x1, [x19, #arguments] */
    0xa9420e62, /* ldp x2, x3, [x19, #arguments + 16] */
    0xa9431664, /* ldp x4, x5, [x19, #arguments + 32] */
    0xd63f00a0, /* blr x5 */
    0x11000400, /* add w0, w0, #1 */
    0xb9000280, /* str w0, [x20] */
    0xd2800000, /* mov x0, #0 */
    0xd2800ba8, /* mov x8, #exit */
    0xd4000001, /* svc #0 */
    0xd2800020, /* report: mov x0, #STDOUT_FILENO */
    0xd2802202, /* mov x2, #sizeof(CpuReport) */
    0xd2800808, /* mov x8, #write */
    0xd4000001, /* svc #0 */
    0xd65f03c0, /* ret */
    0xd35afc20, /* pause: lsr x0, x1, #26: with one thread, so long a wait will not end */
    0xd65f03c0, /* ret */
};

/* The start of the data file. The argument block, the workspace and the arrays follow. */
typedef struct DataHead {
    uint64_t result_plus_one;
    uint64_t report, pause; /* a CpuHost */
} DataHead;

typedef struct Data {
    const char *path;
    unsigned char *bytes;
    size_t size, workspace;
} Data;

/* ---- Linking ---- */

static const char *find_tool(Context *context, const char *const *names, const char *purpose,
                             const char *package)
{
    for (const char *const *name = names; *name; name++)
        if (process_find(context, *name))
            return process_find(context, *name);
    error_at(context, NULL, "%s needs %s, which is not on PATH; it is in the package %s", purpose, names[0],
             package);
}

const char *cpu_find_lld(Context *context, const char *purpose)
{
    static const char *const names[] = {"ld.lld", "ld.lld-22", "ld.lld-21", "ld.lld-20", "ld.lld-19", NULL};
    return find_tool(context, names, purpose, "lld");
}

Text cpu_link(Context *context, Text object, const char *entry)
{
    const char *linker = cpu_find_lld(context, "linking AArch64 code");
    const char *folder = file_scratch_folder(context);
    const char *input = arena_format(&context->arena, "%s/kernel.o", folder);
    const char *output = arena_format(&context->arena, "%s/kernel.so", folder);
    file_write(context, input, object.data, object.length);
    process_check(context,
                  (const char *[]){linker, "-shared", "-zdefs", "-Bsymbolic", "-zmax-page-size=65536",
                                   "--build-id=sha1", "--hash-style=both", "--threads=1", "-o", output, input,
                                   entry ? "-e" : NULL, entry, NULL});
    return file_read(context, output);
}

/* ---- The data file ---- */

static void unmap(void *object)
{
    Data *data = object;
    munmap(data->bytes, data->size);
}

static bool is_array(const Invocation *invocation, int i)
{
    return invocation->parameters[i].type->scalar == SCALAR_PTR && invocation->run->arguments[i].data;
}

/* The first parameter that has the same array, which may be this one. */
static int first_holder(const Invocation *invocation, int i)
{
    const CpuArgument *arguments = invocation->run->arguments;
    int first = 0;
    while (!is_array(invocation, first) || arguments[first].data != arguments[i].data)
        first++;
    return first;
}

static size_t place_arrays(Invocation *invocation, size_t end)
{
    for (int i = 0; i < invocation->count; i++) {
        if (!is_array(invocation, i))
            continue;
        if (first_holder(invocation, i) != i) {
            invocation->addresses[i] = invocation->addresses[first_holder(invocation, i)];
            continue;
        }
        size_t start = (size_t)round_up((int64_t)end + FENCE_BYTES, 256);
        invocation->addresses[i] = DATA_ADDRESS + start;
        end = start + invocation->run->arguments[i].bytes + FENCE_BYTES;
    }
    return (size_t)round_up((int64_t)end, PAGE);
}

static unsigned char *array_in(const Data *data, const Invocation *invocation, int i)
{
    return data->bytes + (invocation->addresses[i] - DATA_ADDRESS);
}

static Data *make_data(Context *context, const char *folder, Invocation *invocation)
{
    Data *data = NEW(&context->arena, Data);
    data->path = arena_format(&context->arena, "%s/data", folder);
    data->workspace = (size_t)round_up(
        sizeof(DataHead) + invocation->layout.size + sizeof(CpuExtent) * invocation->count, 256);
    data->size = place_arrays(invocation, data->workspace + (size_t)invocation->workspace_bytes);
    int file = open(data->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    bool made = file >= 0 && posix_fallocate(file, 0, (off_t)data->size) == 0;
    data->bytes = made ? mmap(NULL, data->size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
    if (file >= 0)
        close(file);
    if (data->bytes == MAP_FAILED)
        error_at(context, NULL, "cannot make room for %zu bytes of arrays in %s", data->size, folder);
    context_defer(context, unmap, data);

    uint64_t code = STUB_ADDRESS + offsetof(Stub, code), workspace = DATA_ADDRESS + data->workspace;
    DataHead head = {.report = code + 4 * REPORT_INSTRUCTION, .pause = code + 4 * PAUSE_INSTRUCTION};
    Text block = invocation_block(context, invocation);
    memcpy(block.data + CPU_BLOCK_WORKSPACE, &workspace, sizeof workspace);
    memcpy(data->bytes, &head, sizeof head);
    memcpy(data->bytes + sizeof head, block.data, block.length);
    for (int i = 0; i < invocation->count; i++) {
        const CpuArgument *argument = &invocation->run->arguments[i];
        if (!is_array(invocation, i))
            continue;
        memset(array_in(data, invocation, i) - FENCE_BYTES, FENCE_BYTE, FENCE_BYTES);
        memset(array_in(data, invocation, i) + argument->bytes, FENCE_BYTE, FENCE_BYTES);
        memcpy(array_in(data, invocation, i), argument->data, argument->bytes);
    }
    return data;
}

static bool is_intact(const unsigned char *fence)
{
    return fence[0] == FENCE_BYTE && memcmp(fence, fence + 1, FENCE_BYTES - 1) == 0;
}

static void fetch_arrays(Context *context, const Data *data, const Invocation *invocation)
{
    for (int i = 0; i < invocation->count; i++) {
        const CpuArgument *argument = &invocation->run->arguments[i];
        if (!is_array(invocation, i))
            continue;
        const unsigned char *array = array_in(data, invocation, i);
        if (!is_intact(array - FENCE_BYTES) || !is_intact(array + argument->bytes))
            error_at(context, NULL, "the kernel wrote %s of %s; run its source to see where",
                     is_intact(array - FENCE_BYTES) ? "beyond the end" : "before the start",
                     invocation->parameters[i].name);
        memcpy(argument->data, array, argument->bytes);
    }
}

/* ---- The executable ---- */

static void add_segments(Context *context, Stub *stub, const unsigned char *image)
{
    Elf64_Ehdr header;
    memcpy(&header, image, sizeof header);
    for (int i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        memcpy(&segment, image + header.e_phoff + i * sizeof segment, sizeof segment);
        if (segment.p_type != PT_LOAD)
            continue;
        if (stub->header.e_phnum == COUNT_OF(stub->segments))
            error_at(context, NULL, "the linked code has more segments than any that tritonc writes");
        segment.p_offset += PAGE;
        segment.p_vaddr += IMAGE_ADDRESS;
        stub->segments[stub->header.e_phnum++] = segment;
    }
}

static void write_executable(Context *context, const char *path, const void *image, size_t size,
                             const Control *control)
{
    Stub *stub = arena_alloc(&context->arena, PAGE + size);
    stub->header =
        (Elf64_Ehdr){.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                     .e_type = ET_EXEC,
                     .e_machine = EM_AARCH64,
                     .e_version = EV_CURRENT,
                     .e_entry = STUB_ADDRESS + offsetof(Stub, code),
                     .e_phoff = offsetof(Stub, segments),
                     .e_ehsize = sizeof(Elf64_Ehdr),
                     .e_phentsize = sizeof(Elf64_Phdr),
                     .e_phnum = 1};
    stub->segments[0] = (Elf64_Phdr){PT_LOAD, PF_R | PF_X, 0, STUB_ADDRESS, STUB_ADDRESS, PAGE, PAGE, PAGE};
    add_segments(context, stub, image);
    memcpy(stub->code, instructions, sizeof instructions);
    stub->control = *control;
    memcpy((char *)stub + PAGE, image, size);
    file_write(context, path, stub, PAGE + size);
    chmod(path, 0700);
}

static ProcessResult execute(Context *context, const char *path)
{
#ifdef __aarch64__
    return process_run(context, (const char *[]){path, NULL});
#else
    static const char *const names[] = {"qemu-aarch64", "qemu-aarch64-static", NULL};
    const char *qemu = find_tool(context, names, "running AArch64 code on this machine", "qemu-user");
    return process_run(context, (const char *[]){qemu, path, NULL});
#endif
}

uint32_t cpu_emulate(Context *context, const void *image, size_t size, uint64_t entry, Invocation *invocation)
{
    const char *folder = file_scratch_folder(context),
               *path = arena_format(&context->arena, "%s/kernel", folder);
    const Data *data = make_data(context, folder, invocation);
    Control control = {.data = DATA_ADDRESS,
                       .data_bytes = data->size,
                       .arguments = {DATA_ADDRESS + sizeof(DataHead), DATA_ADDRESS + data->workspace, 0,
                                     invocation_programs(context, invocation),
                                     DATA_ADDRESS + offsetof(DataHead, report)},
                       .entry = IMAGE_ADDRESS + entry};
    strncpy(control.path, data->path, sizeof control.path - 1);
    write_executable(context, path, image, size, &control);
    ProcessResult result = execute(context, path);

    DataHead head;
    memcpy(&head, data->bytes, sizeof head);
    if (result.signal == SIGSEGV || result.signal == SIGBUS)
        error_at(context, NULL,
                 "the kernel crashed on an access outside its arrays; run its source to see where");
    if (result.status || !head.result_plus_one)
        error_at(context, NULL, "the AArch64 process ended with status %d: %.400s", result.status,
                 text_string(&result.output));
    CpuReport report;
    for (size_t at = 0; invocation->report && at + sizeof report <= result.output.length;
         at += sizeof report) {
        memcpy(&report, result.output.data + at, sizeof report);
        invocation->report(invocation->listener, &report);
    }
    fetch_arrays(context, data, invocation);
    return (uint32_t)head.result_plus_one - 1;
}
