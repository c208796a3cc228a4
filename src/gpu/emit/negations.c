/* ptxas (12.8 and 13.0) drops the negation of one input when it joins two integer minima or maxima into one
 * instruction. It also drops one when a pair of halves {x, -x} is both factors of a product.
 *
 * This works on the text, since LLVM makes negations and maxima of its own as it selects instructions. */
#include "gpu/emit/negations.h"

#include "base/map.h"
#include "base/text.h"

#include <string.h>

typedef struct Span {
    const char *start;
    int length;
} Span;

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

static bool is_instruction(const char *line, const char *name)
{
    return line[0] == '\t' && strncmp(line + 1, name, strlen(name)) == 0;
}

/* The first register after `from` in its line; empty if there is none. */
static Span register_after(const char *from)
{
    from += strcspn(from, "%\n");
    return (Span){from, *from == '%' ? (int)strcspn(from, ",;} \t\n") : 0};
}

/* A copy or a choice may become a minimum or a maximum, and `mov` also makes the pairs. */
static void note_inputs(Arena *arena, Map *exposed, const char *line)
{
    if (!is_instruction(line, "min.") && !is_instruction(line, "max.") && !is_instruction(line, "selp.") &&
        !is_instruction(line, "mov."))
        return;
    for (Span input = register_after(line + strcspn(line, ",\n")); input.length;
         input = register_after(input.start + input.length))
        *map_slot(arena, exposed, input.start, (size_t)input.length) = exposed;
}

static bool append_shielded(Text *text, const Map *exposed, const char *line)
{
    bool is_half = is_instruction(line, "neg.f16 ") || is_instruction(line, "neg.bf16 ");
    if (!is_half && !is_instruction(line, "neg.s32 ") && !is_instruction(line, "neg.s16 "))
        return false;
    Span to = register_after(line), from = register_after(to.start + to.length);
    const char *end = line + strcspn(line, ";\n"); /* a kernel's own assembly may have more on the line */
    if (!from.length || from.start + from.length != end || strncmp(end, ";\n", 2) != 0 ||
        !map_get(exposed, to.start, (size_t)to.length))
        return false;
    if (is_half)
        text_printf(text, "\txor.b16 \t%.*s, %.*s, 0x8000;\n", to.length, to.start, from.length, from.start);
    else
        text_printf(text, "\tmad.lo.%.3s \t%.*s, %.*s, -2, %.*s;\n", line + strlen("\tneg."), to.length,
                    to.start, from.length, from.start, from.length, from.start);
    return true;
}

const char *gpu_shield_negations(Context *context, const char *ptx)
{
    Text text = {.arena = &context->arena};
    for (const char *line = ptx; *line;) {
        /* Each function numbers its registers afresh. */
        const char *close = strstr(line, "\n}\n"),
                   *end = close ? close + strlen("\n}\n") : line + strlen(line);
        Map exposed = {0};
        bool negates = memmem(line, (size_t)(end - line), "\tneg.", strlen("\tneg."));
        for (const char *user = line; user < end && negates; user = next_line(user))
            note_inputs(&context->arena, &exposed, user);
        for (; line < end; line = next_line(line))
            if (!append_shielded(&text, &exposed, line))
                text_append(&text, line, (size_t)(next_line(line) - line));
    }
    return text_string(&text);
}
