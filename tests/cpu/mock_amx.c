/* AMX for a machine that has AVX-512 but no AMX, as a library to preload. It makes CPUID trap, to claim the
 * feature, and carries out each tile instruction when the processor refuses it. Like the real thing, it
 * allows none before Linux has given leave and the tiles are configured. With MOCK_AMX_REFUSED set, there is
 * no leave.
 */
#include <asm/prctl.h>
#include <cpuid.h>
#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { ROWS = 16, BYTES = 64, WORDS = BYTES / 4, REGISTERS = 8 };
enum { PREFIX_NONE, PREFIX_66, PREFIX_F3, PREFIX_F2 };

typedef union Tile {
    int8_t bytes[ROWS][BYTES];
    uint16_t halves[ROWS][BYTES / 2];
    int32_t integers[ROWS][WORDS];
    float reals[ROWS][WORDS];
} Tile;

static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
    bool configured;
    Tile tiles[REGISTERS];
} unit;
static bool permitted;
static long (*real_syscall)(long, ...);

long syscall(long number, ...)
{
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18, MOST_ARGUMENTS = 6 };
    long a[MOST_ARGUMENTS];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < MOST_ARGUMENTS; i++)
        a[i] = va_arg(arguments, long);
    va_end(arguments);
    if (!real_syscall)
        real_syscall = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    if (number != SYS_arch_prctl || (int)a[0] != REQUEST_PERMISSION || (int)a[1] != TILE_DATA)
        return real_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    permitted = !getenv("MOCK_AMX_REFUSED");
    errno = ENOSPC;
    return permitted ? 0 : -1;
}

static void answer_cpuid(int number, siginfo_t *info, void *context)
{
    greg_t *r = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (info->si_code != SI_KERNEL || memcmp((const void *)r[REG_RIP], "\x0F\xA2", 2) != 0) {
        signal(number, SIG_DFL);
        return;
    }
    unsigned leaf = (unsigned)r[REG_RAX], part = (unsigned)r[REG_RCX], a, b, c, d;
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
    __cpuid_count(leaf, part, a, b, c, d);
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0);
    r[REG_RAX] = a;
    r[REG_RBX] = b;
    r[REG_RCX] = c;
    r[REG_RDX] = d | (leaf == 7 && part == 0 ? 1 << 22 | 1 << 24 | 1 << 25 : 0);
    r[REG_RIP] += 2;
}

/* ---- Decoding ---- */

typedef struct Instruction {
    int prefix, opcode, reg, rm, third, length;
    bool in_memory;
    char *base;
    int64_t stride;
} Instruction;

static Instruction decode(const greg_t *r)
{
    static const int names[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    const uint8_t *code = (const uint8_t *)r[REG_RIP];
    if (code[0] != 0xC4 || (code[1] & 0x1F) != 2)
        abort();
    int mode = code[4] >> 6, high_index = code[1] & 0x40 ? 0 : 8, high_base = code[1] & 0x20 ? 0 : 8;
    Instruction i = {code[2] & 3, code[3], code[4] >> 3 & 7, code[4] & 7, ~code[2] >> 3 & 15, 5, mode != 3,
                     NULL,        0};
    if (!i.in_memory)
        return i;
    int base = i.rm;
    if (i.rm == 4) {
        int sib = code[i.length++], index = (sib >> 3 & 7) + high_index;
        base = sib & 7;
        i.stride = index == 4 ? 0 : r[names[index]] * (1 << (sib >> 6));
    }
    bool relative = mode == 0 && base == 5;
    int32_t displacement = mode == 1 ? code[i.length] - 2 * (code[i.length] & 0x80) : 0;
    if (mode == 2 || relative)
        memcpy(&displacement, code + i.length, sizeof displacement);
    i.length += relative || mode == 2 ? 4 : mode;
    i.base = (char *)(relative ? r[REG_RIP] + i.length : r[names[base + high_base]]) + displacement;
    return i;
}

/* ---- Instructions ---- */

/* This knows one configuration: every register at its full size. */
static void configure(const uint8_t *table)
{
    uint8_t full[64] = {1};
    for (int i = 0; i < REGISTERS; i++) {
        full[16 + 2 * i] = BYTES;
        full[48 + i] = ROWS;
    }
    if (memcmp(table, full, sizeof full) != 0)
        abort();
    memset(&unit, 0, sizeof unit);
    unit.configured = true;
}

static float flushed(float x)
{
    return fpclassify(x) == FP_SUBNORMAL ? copysignf(0, x) : x;
}

static float widened(uint16_t half)
{
    uint32_t bits = (uint32_t)half << 16;
    float x;
    memcpy(&x, &bits, sizeof x);
    return flushed(x);
}

/* The even and the odd products are summed apart. */
static void multiply_bf16(Tile *sum, const Tile *a, const Tile *b)
{
    for (int m = 0; m < ROWS; m++)
        for (int n = 0; n < WORDS; n++) {
            float parts[2] = {0};
            for (int k = 0; k < 2 * WORDS; k++)
                parts[k % 2] = flushed(
                    fmaf(widened(a->halves[m][k]), widened(b->halves[k / 2][2 * n + k % 2]), parts[k % 2]));
            sum->reals[m][n] = flushed(flushed(sum->reals[m][n]) + flushed(parts[0] + parts[1]));
        }
}

static void multiply_bytes(Tile *sum, const Tile *a, const Tile *b)
{
    for (int m = 0; m < ROWS; m++)
        for (int n = 0; n < WORDS; n++)
            for (int k = 0; k < BYTES; k++)
                __builtin_add_overflow(sum->integers[m][n], a->bytes[m][k] * b->bytes[k / 4][4 * n + k % 4],
                                       &sum->integers[m][n]);
}

static void use_tiles(Instruction i)
{
    Tile *tile = &unit.tiles[i.reg];
    bool distinct = i.reg != i.rm && i.reg != i.third && i.rm != i.third && i.third < REGISTERS;
    if (i.opcode == 0x49 && i.prefix == PREFIX_F2)
        memset(tile, 0, sizeof *tile);
    else if (i.opcode == 0x4B && i.base && i.prefix == PREFIX_F3)
        for (int row = 0; row < ROWS; row++)
            memcpy(i.base + row * i.stride, tile->bytes[row], BYTES);
    else if (i.opcode == 0x4B && i.base && i.prefix != PREFIX_NONE)
        for (int row = 0; row < ROWS; row++)
            memcpy(tile->bytes[row], i.base + row * i.stride, BYTES);
    else if (i.opcode == 0x5C && i.prefix == PREFIX_F3 && distinct)
        multiply_bf16(tile, &unit.tiles[i.rm], &unit.tiles[i.third]);
    else if (i.opcode == 0x5E && i.prefix == PREFIX_F2 && distinct)
        multiply_bytes(tile, &unit.tiles[i.rm], &unit.tiles[i.third]);
    else
        abort();
}

static void execute(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    greg_t *r = ((ucontext_t *)context)->uc_mcontext.gregs;
    Instruction i = decode(r);
    bool controls = i.opcode == 0x49 && i.prefix == PREFIX_NONE;
    if (controls && i.in_memory)
        configure((const uint8_t *)i.base);
    else if (controls)
        unit.configured = false;
    else if (permitted && unit.configured)
        use_tiles(i);
    else
        abort();
    r[REG_RIP] += i.length;
}

__attribute__((constructor)) static void install(void)
{
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = execute, .sa_flags = SA_SIGINFO}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer_cpuid, .sa_flags = SA_SIGINFO}, NULL);
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0);
}
