/* Compiles only if the loader's declarations agree with the vendor's acl_rt.h. */
#include "acl/acl_rt.h"
#include "runtime/ascend_runtime.h"

#include <cstddef>
#include <type_traits>

namespace
{

/* All pointers are passed alike. */
template <typename T> using Passed = std::conditional_t<std::is_pointer_v<T>, void *, T>;
template <typename Result, typename... Parameters>
auto as_passed(Result (*)(Parameters...)) -> Result (*)(Passed<Parameters>...);

#define SAME_CALL(name, own, ...)                           \
    static_assert(std::is_same_v<decltype(as_passed(name)), \
                                 decltype(as_passed(static_cast<int (*)(__VA_ARGS__)>(nullptr)))>);
ASCEND_FUNCTIONS(SAME_CALL)

static_assert(int(ASCEND_OPTION_CPU_KERNEL_MODE) == int(ACL_RT_BINARY_LOAD_OPT_CPU_KERNEL_MODE));
static_assert(sizeof(AscendOption) == sizeof(aclrtBinaryLoadOption));
static_assert(sizeof(AscendOption::type) == sizeof(aclrtBinaryLoadOption::type));
static_assert(offsetof(AscendOption, value) == offsetof(aclrtBinaryLoadOption, value.cpuKernelMode));
static_assert(sizeof(AscendOptions) == sizeof(aclrtBinaryLoadOptions));
static_assert(offsetof(AscendOptions, count) == offsetof(aclrtBinaryLoadOptions, numOpt));

} // namespace
