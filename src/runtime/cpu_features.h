/* The extensions of the instruction set that compiled code may need, and which of them this machine has. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each with the names that LLVM has for it. Compiled files hold their numbers, so new ones go last. */
#define CPU_FEATURES(X)                                           \
    X(X86_V2, "+sse4.2,+popcnt")                                  \
    X(X86_V3, "+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+movbe")        \
    X(X86_V4, "+avx512f,+avx512vl,+avx512bw,+avx512dq,+avx512cd") \
    X(AVX_VNNI, "+avxvnni")                                       \
    X(AVX512_VNNI, "+avx512vnni")                                 \
    X(AVX512_BF16, "+avx512bf16")                                 \
    X(AMX, "+amx-tile,+amx-bf16,+amx-int8")                       \
    X(ARM_V8_2, "+v8.2a")                                         \
    X(ARM_DOTPROD, "+dotprod")                                    \
    X(ARM_FP16FML, "+fp16fml")                                    \
    X(ARM_I8MM, "+i8mm")                                          \
    X(ARM_BF16, "+bf16")

#define CPU_FEATURE_NUMBER(name, ...) CPU_NUMBER_OF_##name,
enum { CPU_FEATURES(CPU_FEATURE_NUMBER) CPU_FEATURE_COUNT };
#undef CPU_FEATURE_NUMBER
#define CPU_FEATURE_BIT(name, ...) CPU_##name = 1 << CPU_NUMBER_OF_##name,
enum { CPU_FEATURES(CPU_FEATURE_BIT) };
#undef CPU_FEATURE_BIT

typedef uint64_t CpuFeatures;

const char *tritonc_cpu_feature_names(int number);
/* What this machine's processor has. */
CpuFeatures tritonc_cpu_features(void);
/* Whether this process may use them. The first question about AMX asks Linux for leave, which it may refuse.
 */
bool tritonc_cpu_allows(CpuFeatures features);
