#include "base/context.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

struct Cleanup {
    Cleanup *next;
    void (*release)(void *);
    void *object;
};

/* The list always has a free place (see `record`), so this needs no memory. */
static void out_of_memory(Arena *arena)
{
    Context *context = (Context *)arena;
    if (context->diagnostics.count < context->diagnostics.capacity)
        context->diagnostics.items[context->diagnostics.count++] =
            (Diagnostic){SEVERITY_ERROR, NULL, "out of memory", NULL};
    context_fail(context);
}

static void reserve_diagnostic(Context *context)
{
    context->diagnostics.items =
        arena_grow(&context->arena, context->diagnostics.items, context->diagnostics.count,
                   &context->diagnostics.capacity, sizeof(Diagnostic));
}

static void record(Context *context, Severity severity, const Location *location, const char *message)
{
    VEC_PUSH(&context->arena, &context->diagnostics, ((Diagnostic){severity, location, message, NULL}));
    reserve_diagnostic(context);
}

void context_init(Context *context)
{
    *context = (Context){.arena.exhausted = out_of_memory, .dumps.arena = &context->arena};
#ifndef NDEBUG
    context->verify = true;
#endif
    reserve_diagnostic(context);
}

void context_free(Context *context)
{
    for (Cleanup *cleanup = context->cleanups; cleanup; cleanup = cleanup->next)
        cleanup->release(cleanup->object);
    arena_free(&context->arena);
}

void context_defer(Context *context, void (*release)(void *), void *object)
{
    Cleanup *cleanup = NEW(&context->arena, Cleanup);
    *cleanup = (Cleanup){context->cleanups, release, object};
    context->cleanups = cleanup;
}

static bool call_with_handler(Context *context, void (*body)(Context *, void *), void *argument)
{
    jmp_buf handler, *outer = context->handler;
    context->handler = &handler;
    if (setjmp(handler)) {
        context->handler = outer;
        return false;
    }
    body(context, argument);
    context->handler = outer;
    return true;
}

bool context_protect(Context *context, void (*body)(Context *, void *), void *argument)
{
    /* A program that uses the library may have set a locale, in which numbers read and print otherwise. */
    locale_t plain = context->handler ? NULL : newlocale(LC_ALL_MASK, "C", NULL), own = uselocale(plain);
    bool succeeded = call_with_handler(context, body, argument);
    uselocale(own);
    if (plain)
        freelocale(plain);
    return succeeded;
}

void context_fail(Context *context)
{
    if (!context->handler)
        abort();
    longjmp(*context->handler, 1);
}

const Location *location_in_user_code(const Location *location)
{
    while (location && location->source->builtin && location->caller)
        location = location->caller;
    return location;
}

void report_at(Context *context, Severity severity, const Location *location, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_vformat(&context->arena, format, arguments);
    va_end(arguments);
    record(context, severity, location, message);
}

void error_at(Context *context, const Location *location, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_vformat(&context->arena, format, arguments);
    va_end(arguments);
    record(context, SEVERITY_ERROR, location, message);
    context_fail(context);
}

static bool same_place(const Location *a, const Location *b)
{
    return a == b || (a && b && a->source == b->source && a->line == b->line && a->column == b->column);
}

void explain_at(Context *context, const Location *location, const char *id, const char *format, ...)
{
    if (!context->explain)
        return;
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_vformat(&context->arena, format, arguments);
    va_end(arguments);
    location = location_in_user_code(location);
    /* A remark that ends in a colon is a heading, under which each other one stands once. */
    for (int i = context->diagnostics.count - 1; i >= 0; i--) {
        const Diagnostic *earlier = &context->diagnostics.items[i];
        if (same_place(earlier->location, location) && strcmp(earlier->message, message) == 0)
            return;
        if (earlier->message[strlen(earlier->message) - 1] == ':')
            break;
    }
    record(context, SEVERITY_REMARK, location, message);
    context->diagnostics.items[context->diagnostics.count - 1].id = id;
}
