/* The `.h` output. It stands alone, and must compile as C and as C++ whatever the kernel calls things. */
#include "package/bundle.h"

#include <ctype.h>
#include <dlfcn.h>
#include <string.h>

/* The keywords of C and C++, and the macros and types that the header's own includes or a compiler define. */
static const char reserved[] =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t"
    " class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue"
    " decltype default delete do double dynamic_cast else enum errno explicit export extern false float for"
    " friend goto if inline int int8_t int16_t int32_t int64_t linux long mutable namespace new noexcept not"
    " not_eq NULL nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " restrict return short signed sizeof static static_assert static_cast struct switch template this"
    " thread_local throw true try typedef typeid typename typeof uint8_t uint16_t uint32_t uint64_t union"
    " unix unsigned using virtual void volatile wchar_t while xor xor_eq ";

static bool is_listed(Context *context, const char *list, const char *name)
{
    return strstr(list, arena_format(&context->arena, " %s ", name));
}

bool bundle_is_identifier(const char *name)
{
    static const char allowed[] = "_0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    return *name && !isdigit((unsigned char)*name) && !name[strspn(name, allowed)];
}

static bool in_c_library(const char *name)
{
    /* libm's handle also finds what is in libc, on which it depends. */
    void *library = dlopen("libm.so.6", RTLD_LAZY);
    bool found = library && dlsym(library, name);
    if (library)
        dlclose(library);
    return found;
}

void bundle_check_names(Context *context, const Bundle *bundle)
{
    for (int i = 0; i < bundle->launchers.count; i++) {
        const Launcher *launcher = &bundle->launchers.items[i];
        const char *name = launcher->name, *option = launcher->forms.count ? "'name:'" : "--out-name";
        if (!bundle_is_identifier(name) || is_listed(context, reserved, name) || strcmp(name, "main") == 0 ||
            is_listed(context, " tritonc tritonc_module ", name))
            error_at(context, launcher->location,
                     "'%s' cannot be the name of a C function; choose another with %s", name, option);
        if (in_c_library(name))
            report_at(context, SEVERITY_WARNING, launcher->location,
                      "the C library also has a '%s', which this one would replace in a program; choose "
                      "another name with %s",
                      name, option);
    }
}

static bool is_taken(const Launcher *launcher, const char *name)
{
    for (int i = 0; i < launcher->parameters.count; i++)
        if (strcmp(launcher->parameters.items[i].parameter.name, name) == 0)
            return true;
    return false;
}

static const char *parameter_name(Context *context, const Launcher *launcher, int index)
{
    const char *name = launcher->parameters.items[index].parameter.name;
    if (!bundle_is_identifier(name))
        name = arena_format(&context->arena, "parameter_%d", index);
    else if (!is_listed(context, reserved, name) &&
             !is_listed(context, " stream grid_x grid_y grid_z ", name))
        return name;
    do
        name = arena_format(&context->arena, "%s_", name);
    while (is_taken(launcher, name));
    return name;
}

static const char *c_type(Context *context, const LauncherParameter *parameter)
{
    Scalar scalar = parameter->parameter.type->scalar;
    if (scalar == SCALAR_PTR)
        return parameter->written ? "void *" : "const void *";
    if (scalar_is_float(scalar))
        return scalar == SCALAR_F64 ? "double " : "float ";
    if (scalar == SCALAR_BOOL)
        return "bool ";
    return arena_format(&context->arena, "%sint%d_t ", scalar_is_signed(scalar) ? "" : "u",
                        scalar_bits(scalar));
}

/* Text from the user can neither end the comment that it is in, nor open one, nor splice or break a line. */
static void comment_line(Text *text, const char *line)
{
    text_printf(text, " * ");
    for (const char *at = line; *at; at++) {
        text_append(text, (unsigned char)*at < ' ' ? " " : at, 1);
        if ((at[0] == '*' && at[1] == '/') || (at[0] == '/' && at[1] == '*') ||
            (at[0] == '?' && at[1] == '?'))
            text_printf(text, " ");
    }
    text_printf(text, "\n");
}

static void describe(Context *context, const Launcher *launcher, Text *text)
{
    Arena *arena = &context->arena;
    text_printf(text, "/*\n");
    comment_line(text, arena_format(arena, "The kernel %s.", launcher->kernel_name));
    for (int i = 0; i < launcher->parameters.count; i++) {
        const LauncherParameter *item = &launcher->parameters.items[i];
        const Parameter *parameter = &item->parameter;
        const char *form = parameter->type->scalar == SCALAR_PTR ? "aligned to" : "a multiple of";
        const char *promise = parameter->is_one ? ", which must be 1"
                              : parameter->multiple_of
                                  ? arena_format(arena, ", which must be %s %d", form, parameter->multiple_of)
                                  : "";
        comment_line(text, arena_format(arena, "  %s: %s%s", parameter->name, item->type, promise));
    }
    for (int i = 0; i < launcher->choices.count; i++) {
        const char *constants = bundle_settings_text(context, launcher->choices.items[i].constants);
        if (*constants)
            comment_line(text, arena_format(arena, "%s %s.", i ? "Or with" : "Compiled with", constants));
    }
    if (launcher->grid)
        comment_line(text, arena_format(arena, "Its grid is %s.", launcher->grid));
    text_printf(text, " */\n");
}

static void declare(Context *context, const Launcher *launcher, Text *text)
{
    Settings enumerators = launcher->enumerators;
    for (int i = 0; i < enumerators.count; i++)
        text_printf(text, "%s    %s = %s%s", i ? "" : "enum {\n", enumerators.items[i].name,
                    enumerators.items[i].value, i + 1 < enumerators.count ? ",\n" : "\n};\n");
    describe(context, launcher, text);
    text_printf(text, "int %s(void *stream%s", launcher->name,
                launcher->grid ? "" : ", uint32_t grid_x, uint32_t grid_y, uint32_t grid_z");
    for (int i = 0; i < launcher->parameters.count; i++)
        text_printf(text, ", %s%s", c_type(context, &launcher->parameters.items[i]),
                    parameter_name(context, launcher, i));
    text_printf(text, ");\nconst char *%s_error_text(int code);\n\n", launcher->name);
}

Text bundle_header(Context *context, const Bundle *bundle)
{
    Text text = {.arena = &context->arena};
    const char *guard = bundle->launchers.items[0].name;
    text_printf(
        &text, "/* Written by tritonc " TRITONC_VERSION ". Do not edit.\n *\n * Compiled for %s.\n * %s\n",
        bundle->targets,
        bundle->is_mixed ? "A `stream` of NULL runs the CPU's code, and a CUstream the GPU's; one of "
                           "tritonc_device.h, its device's."
        : bundle->is_cpu ? "Each function returns when its work is done; `stream` is NULL."
                         : "Each function enqueues its work on `stream`, a CUstream or cudaStream_t.");
    text_printf(&text,
                " * It returns 0, or a code that NAME_error_text turns into a sentence. */\n"
                "#ifndef TRITONC_KERNEL_%s_H\n#define TRITONC_KERNEL_%s_H\n\n"
                "#include <stdbool.h>\n#include <stdint.h>\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n",
                guard, guard);
    for (int i = 0; i < bundle->launchers.count; i++)
        declare(context, &bundle->launchers.items[i], &text);
    text_printf(&text, "#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
    return text;
}
