/* Joins objects, and makes a `.so`. The runtime's archive is part of the compiler's own binary, so nothing
 * need be installed. */
#include "base/file.h"
#include "base/process.h"
#include "cpu/run.h"
#include "package/tools.h"

__asm__(".pushsection .rodata.runtime_archive, \"a\"\n"
        "runtime_archive: .incbin \"" RUNTIME_ARCHIVE "\"\n"
        "runtime_archive_end:\n"
        ".popsection");
__attribute__((visibility("hidden"))) extern const char runtime_archive[], runtime_archive_end[];

Text link_runtime_archive(void)
{
    return (Text){.data = (char *)runtime_archive, .length = (size_t)(runtime_archive_end - runtime_archive)};
}

const char *link_find_compiler(Context *context, bool is_cpp)
{
    static const char *const names[][2] = {{"cc", "c++"}, {"gcc", "g++"}, {"clang", "clang++"}};
    const char *path = NULL;
    for (int i = 0; i < COUNT_OF(names) && !path; i++)
        path = process_find(context, names[i][is_cpp]);
    return path;
}

Text link_objects(Context *context, const Text *objects, int count, bool is_foreign)
{
    enum { FIXED_WORDS = 4 };
    Arena *arena = &context->arena;
    const char *linker = is_foreign ? NULL : process_find(context, "ld");
    const char *folder = file_scratch_folder(context), *output = arena_format(arena, "%s/all.o", folder);
    const char **command = NEW_ARRAY(arena, const char *, FIXED_WORDS + count + 1);
    command[0] = linker ? linker
                        : cpu_find_lld(context, is_foreign ? "joining a manifest's objects"
                                                           : "without ld, joining a manifest's objects");
    command[1] = "-r";
    command[2] = "-o";
    command[3] = output;
    for (int i = 0; i < count; i++) {
        command[FIXED_WORDS + i] = arena_format(arena, "%s/%d.o", folder, i);
        file_write(context, command[FIXED_WORDS + i], objects[i].data, objects[i].length);
    }
    process_check(context, command);
    return file_read(context, output);
}

Text link_shared_library(Context *context, Text object)
{
    Arena *arena = &context->arena;
    const char *cc = link_find_compiler(context, false);
    if (!cc)
        error_at(context, NULL,
                 "linking a .so needs a C compiler, but there is no cc on PATH; a .o needs none");
    const char *folder = file_scratch_folder(context);
    const char *input = arena_format(arena, "%s/k.o", folder),
               *archive = arena_format(arena, "%s/runtime.a", folder);
    const char *output = arena_format(arena, "%s/k.so", folder);
    file_write(context, input, object.data, object.length);
    file_write(context, archive, runtime_archive, link_runtime_archive().length);
    /* nodelete: the runtime's threads and the driver's modules refer to the library after a dlclose. */
    const char *command[] = {cc,      "-shared",  "-Wl,--gc-sections,--as-needed,-z,defs,-z,nodelete",
                             "-o",    output,     input,
                             archive, "-pthread", "-ldl",
                             "-lm",   NULL};
    process_check(context, command);
    return file_read(context, output);
}
