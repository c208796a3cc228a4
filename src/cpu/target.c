/* The processors that --cpu may name, and what the back end needs to know of each. LLVM's C API cannot be
 * asked either, and ends the process if it is given a name that it does not know. */
#include "cpu/run.h"

#include <string.h>

/* x86-64's levels, as its ABI numbers them. */
typedef enum Level { LEVEL_AARCH64, LEVEL_SSE2, LEVEL_SSE4, LEVEL_AVX2, LEVEL_AVX512 } Level;

static const char *const processors[] = {
    [LEVEL_AARCH64] =
        "generic armv8-a tsv110 cortex-a53 cortex-a55 cortex-a57 cortex-a72 cortex-a73 cortex-a75 "
        "cortex-a76 cortex-a77 cortex-a78 cortex-a510 cortex-a710 cortex-a720 cortex-x1 cortex-x2 "
        "cortex-x3 cortex-x4 neoverse-n1 neoverse-n2 neoverse-n3 neoverse-v1 neoverse-v2 neoverse-v3 "
        "grace ampere1 a64fx carmel thunderx2t99 apple-m1 apple-m2 apple-m3 apple-m4",
    [LEVEL_SSE2] = "x86-64 core2",
    [LEVEL_SSE4] = "x86-64-v2 nehalem westmere sandybridge ivybridge silvermont goldmont tremont",
    [LEVEL_AVX2] = "x86-64-v3 haswell core-avx2 broadwell skylake alderlake raptorlake meteorlake arrowlake "
                   "lunarlake sierraforest znver1 znver2 znver3",
    [LEVEL_AVX512] =
        "x86-64-v4 skylake-avx512 cascadelake cooperlake icelake-client icelake-server tigerlake "
        "rocketlake sapphirerapids emeraldrapids graniterapids znver4 znver5",
};

enum { ASCEND_LOCAL_MEMORY = 192 * 1024 };

static bool is_listed(const char *list, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = list; *at; at += strcspn(at, " "), at += *at == ' ')
        if (strcspn(at, " ") == length && strncmp(at, word, length) == 0)
            return true;
    return false;
}

static Level host_level(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq"))
        return LEVEL_AVX512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2"))
        return LEVEL_AVX2;
    return __builtin_cpu_supports("sse4.2") ? LEVEL_SSE4 : LEVEL_SSE2;
#else
    return LEVEL_AARCH64;
#endif
}

static CpuTarget target_at(const char *name, Level level, const char *cpu, const char *features)
{
    bool arm = level == LEVEL_AARCH64, modern = arm || level >= LEVEL_AVX2;
    return (CpuTarget){.name = name,
                       .family = arm ? CPU_AARCH64 : CPU_X86_64,
                       .triple = arm ? "aarch64-unknown-linux-gnu" : "x86_64-unknown-linux-gnu",
                       .cpu = cpu,
                       .features = features,
                       .vector_bytes = level == LEVEL_AVX512 ? 64
                                       : level == LEVEL_AVX2 ? 32
                                                             : 16,
                       .vector_registers = arm || level == LEVEL_AVX512 ? 32 : 16,
                       .has_masked_access = level >= LEVEL_AVX2,
                       .has_fma = modern,
                       .has_half_casts = modern,
                       .bypasses_alone = strncmp(cpu, "znver", strlen("znver")) == 0};
}

static CpuTarget host_target(Context *context, const char *name)
{
    const char *cpu = llvm_take_message(context, LLVMGetHostCPUName());
    if (host_level() != LEVEL_AARCH64 && strcmp(cpu, "generic") == 0)
        cpu = "x86-64";
    return target_at(name, host_level(), cpu, llvm_take_message(context, LLVMGetHostCPUFeatures()));
}

static CpuTarget named_target(Context *context, const char *name, bool arm, const char *cpu)
{
    Text known = {.arena = &context->arena};
    for (Level level = arm ? LEVEL_AARCH64 : LEVEL_SSE2; level <= (arm ? LEVEL_AARCH64 : LEVEL_AVX512);
         level++) {
        if (is_listed(processors[level], cpu))
            return target_at(name, level, strcmp(cpu, "armv8-a") == 0 ? "generic" : cpu, arm ? "+neon" : "");
        text_printf(&known, " %s", processors[level]);
    }
    error_at(context, NULL, "unknown --cpu '%s' for %s; there are:%s", cpu, arm ? "AArch64" : "x86-64",
             known.data);
}

bool cpu_is_target(const char *name)
{
    return is_listed("cpu x86_64 aarch64 ascend", name);
}

CpuTarget cpu_target(Context *context, const char *name, const char *cpu)
{
    bool host = strcmp(name, "cpu") == 0, ascend = strcmp(name, "ascend") == 0;
    bool arm_host = host_level() == LEVEL_AARCH64, arm = host ? arm_host : strcmp(name, "x86_64") != 0;
    CpuTarget target;
    if (cpu ? strcmp(cpu, "native") == 0 && arm == arm_host : host)
        target = host_target(context, name);
    else if (cpu || !ascend)
        target = named_target(context, name, arm, cpu ? cpu : arm ? "generic" : "x86-64-v3");
    else
        target = target_at(name, LEVEL_AARCH64, "generic", "+v8.2a,+neon,+fullfp16,-outline-atomics");
    target.freestanding = ascend;
    target.local_memory = ascend ? ASCEND_LOCAL_MEMORY : 0;
    return target;
}

bool cpu_host_runs(const CpuTarget *target)
{
    if (target->family == CPU_AARCH64 || host_level() == LEVEL_AARCH64)
        return target->family == CPU_AARCH64 && host_level() == LEVEL_AARCH64;
    for (Level level = LEVEL_AVX512; level > host_level(); level--)
        if (is_listed(processors[level], target->cpu))
            return strstr(target->features, "+sse2") != NULL; /* the host's own list, whatever its model */
    return true;
}

const char *cpu_features_here(Context *context, const CpuTarget *target)
{
    Text features = {.arena = &context->arena};
    text_printf(&features, "%s", target->features);
    const char *list = llvm_take_message(context, LLVMGetHostCPUFeatures());
    for (const char *at = list; *at; at += strcspn(at, ","), at += *at == ',')
        if (*at == '-')
            text_printf(&features, "%s%.*s", features.length ? "," : "", (int)strcspn(at, ","), at);
    return text_string(&features);
}
