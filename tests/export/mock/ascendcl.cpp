/* A mock of the Ascend runtime, written from its documentation. A launch is only recorded, as in a graph that
 * is being offloaded; `replay` runs the record on the emulated AI CPU. MOCK_REFUSES makes loading fail. */
#include "acl/acl_rt.h"
#include "device.h"
#include "stream.h"

#include <cstdio>
#include <cstdlib>
#include <deque>

enum { REFUSED = 507018, MISUSED = 100000 };

/* A binary is its file's name, and a function the command that runs it. */
static std::deque<std::string> handles;

aclError aclrtGetDevice(int32_t *device)
{
    *device = current_device;
    return 0;
}

aclError aclrtBinaryLoadFromData(const void *data, size_t size, const aclrtBinaryLoadOptions *options,
                                 aclrtBinHandle *binary)
{
    if (getenv("MOCK_REFUSES"))
        return REFUSED;
    if (!options || options->numOpt != 1 ||
        options->options->type != ACL_RT_BINARY_LOAD_OPT_CPU_KERNEL_MODE ||
        options->options->value.cpuKernelMode != 2)
        return MISUSED;
    handles.push_back("./loaded" + std::to_string(handles.size()) + ".so");
    fprintf(stderr, "loaded %s on device %d\n", handles.back().c_str(), current_device);
    FILE *file = fopen(handles.back().c_str(), "wb");
    *binary = &handles.back();
    return file && fwrite(data, 1, size, file) == size && fclose(file) == 0 ? 0 : MISUSED;
}

aclError aclrtRegisterCpuFunc(aclrtBinHandle binary, const char *symbol, const char *op_type,
                              aclrtFuncHandle *function)
{
    handles.push_back(getenv("MOCK_AICPU") + (" " + *static_cast<std::string *>(binary)) + " " + symbol);
    *function = &handles.back();
    return op_type && *op_type ? 0 : MISUSED;
}

aclError aclrtLaunchKernelWithHostArgs(aclrtFuncHandle function, uint32_t blocks, aclrtStream stream,
                                       aclrtLaunchKernelCfg *configuration, void *arguments, size_t size,
                                       aclrtPlaceHolderInfo *placeholders, size_t placeholder_count)
{
    if (blocks == 0 || stream != &graph_stream || configuration || placeholders || placeholder_count ||
        size > MAX_BLOCK_BYTES)
        return MISUSED;
    for (uint32_t block = 0; block < blocks; block++)
        graph_stream.push_back(
            {*static_cast<std::string *>(function), std::string(static_cast<char *>(arguments), size)});
    return 0;
}

aclError aclrtBinaryUnLoad(aclrtBinHandle binary)
{
    return remove(static_cast<std::string *>(binary)->c_str());
}

std::vector<Task> graph_stream;
int current_device;

bool replay()
{
    for (const Task &task : graph_stream) {
        FILE *device = popen(task.command.c_str(), "w");
        if (!device || fwrite(task.block.data(), task.block.size(), 1, device) != 1 || pclose(device) != 0)
            return false;
    }
    return true;
}
