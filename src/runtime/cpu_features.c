#include "runtime/cpu_features.h"

#include <stdatomic.h>

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#else
#include <sys/auxv.h>
#endif

const char *tritonc_cpu_feature_names(int number)
{
#define NAMES(name, names) names,
    static const char *const names[] = {CPU_FEATURES(NAMES)};
#undef NAMES
    return names[number];
}

static bool has_all(uint64_t bits, uint64_t wanted)
{
    return (bits & wanted) == wanted;
}

#ifdef __x86_64__

typedef struct Leaf {
    unsigned a, b, c, d;
} Leaf;

static Leaf leaf(unsigned number, unsigned part)
{
    Leaf answer = {0};
    __get_cpuid_count(number, part, &answer.a, &answer.b, &answer.c, &answer.d);
    return answer;
}

/* The kinds of register that the system keeps across a switch of threads. */
static unsigned saved_registers(void)
{
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

static CpuFeatures detect(void)
{
    enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xE6, AMX_BF16_TILE_INT8 = 1 << 22 | 1 << 24 | 1 << 25 };
    Leaf basic = leaf(1, 0), extended = leaf(7, 0), further = extended.a ? leaf(7, 1) : (Leaf){0};
    if (!has_all(basic.c, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT))
        return 0;
    if (!has_all(basic.c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE) ||
        !has_all(extended.b, bit_AVX2 | bit_BMI | bit_BMI2) || !(leaf(0x80000001, 0).c & bit_LZCNT) ||
        !has_all(saved_registers(), SAVES_YMM))
        return CPU_X86_V2;
    CpuFeatures found = CPU_X86_V2 | CPU_X86_V3 | (further.a & bit_AVXVNNI ? CPU_AVX_VNNI : 0);
    if (!has_all(extended.b, bit_AVX512F | bit_AVX512VL | bit_AVX512BW | bit_AVX512DQ | bit_AVX512CD) ||
        !has_all(saved_registers(), SAVES_ZMM))
        return found;
    return found | CPU_X86_V4 | (extended.c & bit_AVX512VNNI ? CPU_AVX512_VNNI : 0) |
           (further.a & bit_AVX512BF16 ? CPU_AVX512_BF16 : 0) |
           (has_all(extended.d, AMX_BF16_TILE_INT8) ? CPU_AMX : 0);
}

/* Linux refuses if a thread's signal stack has no room for the tiles. Its leave is for all threads. */
static bool may_use_tiles(void)
{
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    enum { UNASKED, GRANTED, REFUSED };
    static atomic_int answer;
    if (answer == UNASKED)
        answer = syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0 ? GRANTED : REFUSED;
    return answer == GRANTED;
}

#else

static CpuFeatures detect(void)
{
    uint64_t first = getauxval(AT_HWCAP), second = getauxval(AT_HWCAP2);
    return (has_all(first, HWCAP_ATOMICS | HWCAP_ASIMDRDM | HWCAP_CRC32) ? CPU_ARM_V8_2 : 0) |
           (first & HWCAP_ASIMDDP ? CPU_ARM_DOTPROD : 0) |
           (has_all(first, HWCAP_ASIMDFHM | HWCAP_ASIMDHP) ? CPU_ARM_FP16FML : 0) |
           (second & HWCAP2_I8MM ? CPU_ARM_I8MM : 0) | (second & HWCAP2_BF16 ? CPU_ARM_BF16 : 0);
}

static bool may_use_tiles(void)
{
    return false;
}

#endif

CpuFeatures tritonc_cpu_features(void)
{
    const CpuFeatures detected = UINT64_C(1) << 63;
    static _Atomic CpuFeatures known;
    if (!known)
        known = detect() | detected;
    return known & ~detected;
}

bool tritonc_cpu_allows(CpuFeatures features)
{
    return has_all(tritonc_cpu_features(), features) && (!(features & CPU_AMX) || may_use_tiles());
}
