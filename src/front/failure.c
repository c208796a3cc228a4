/* Errors, and the unknown values that errors in host code turn into.
 *
 * Host code may do anything, and most of it matters to no kernel. So a failure there is caught and kept as a
 * value, with a chain of causes, and is reported only if a kernel comes to depend on it. */
#include "front/evaluator.h"

#include "base/bits.h"

#include <ctype.h>
#include <string.h>

enum { MOST_CAUSES_SHOWN = 6, LONGEST_SUGGESTION = 64 };

#define FORMAT_MESSAGE(f, format)                                       \
    va_list arguments;                                                  \
    va_start(arguments, format);                                        \
    const char *message = arena_vformat((f)->arena, format, arguments); \
    va_end(arguments)

void fail(Front *f, const char *format, ...)
{
    FORMAT_MESSAGE(f, format);
    error_at(f->context, f->builder.location, "%s", message);
}

/* An error inside the prelude is seldom the one that Python's own code would raise there. */
void raise_error(Front *f, const char *type, const char *format, ...)
{
    FORMAT_MESSAGE(f, format);
    f->raising = f->frame->module->builtin ? NULL : object_string(f, type);
    error_at(f->context, f->builder.location, "%s", message);
}

void report_once(Front *f, Severity severity, const char *format, ...)
{
    if (f->guessing)
        return;
    FORMAT_MESSAGE(f, format);
    const Location *location = location_in_user_code(f->builder.location);
    const char *key = arena_format(f->arena, "%s:%d:%d:%s", location ? location->source->path : "",
                                   location ? location->line : 0, location ? location->column : 0, message);
    void **said = map_slot(f->arena, &f->memos, key, strlen(key));
    if (!*said)
        report_at(f->context, severity, f->builder.location, "%s", message);
    *said = f;
}

Object *object_unknown(Front *f, Unknown unknown)
{
    Object *object = object_new(f, OBJECT_UNKNOWN);
    if (!unknown.location)
        unknown.location = f->builder.location;
    object->unknown = arena_copy(f->arena, &unknown, sizeof unknown);
    return object;
}

const Unknown *doubt_at(Front *f, const Location *location, const char *reason)
{
    return object_unknown(f, (Unknown){.reason = reason, .location = location})->unknown;
}

static bool in_user_code(const Location *location)
{
    return location && !location_in_user_code(location)->source->builtin;
}

void note_causes(Front *f, const Unknown *link)
{
    for (int shown = 0; link; link = link->cause) {
        const Location *location = in_user_code(link->location) ? link->location : NULL;
        if (link->cause && (!location || shown++ >= MOST_CAUSES_SHOWN))
            continue;
        if (link->reason)
            report_at(f->context, SEVERITY_NOTE, location, "%s", link->reason);
        else if (link->name && link->cause)
            report_at(f->context, SEVERITY_NOTE, location, "'%s' is computed here", link->name);
    }
}

void fail_unknown(Front *f, const Unknown *unknown)
{
    const Unknown *definable = unknown, *root = unknown;
    while (root->cause)
        root = root->cause;
    while (definable && !definable->name)
        definable = definable->cause;
    f->thrown = unknown;
    if (!definable)
        error_at(f->context, in_user_code(root->location) ? root->location : f->builder.location, "%s",
                 root->reason);
    const char *quote = strchr(definable->name, '(') ? "'" : "";
    report_at(f->context, SEVERITY_ERROR, f->builder.location,
              "'%s' cannot be known without running host code; add -D %s%s=VALUE%s", definable->name, quote,
              definable->name, quote);
    note_causes(f, unknown);
    if (definable->had_value)
        report_at(f->context, SEVERITY_NOTE, NULL,
                  "if you know that nothing changes it, -D %s=... keeps the source's value", definable->name);
    context_fail(f->context);
}

static _Noreturn void fail_unset(Front *f, Unset unset)
{
    report_at(f->context, SEVERITY_ERROR, unset.blamed ? unset.blamed : f->builder.location, "%s",
              unset.message);
    if (unset.noted)
        report_at(f->context, SEVERITY_NOTE, unset.noted, "%s", unset.note);
    context_fail(f->context);
}

void raise_again(Front *f, Object *failure, Object *raised)
{
    f->raising = raised;
    fail_unknown(f, failure->unknown);
}

Object *require_known(Front *f, Object *object)
{
    if (object->kind == OBJECT_UNKNOWN)
        fail_unknown(f, object->unknown);
    if (object->kind == OBJECT_UNSET)
        fail_unset(f, object->unset);
    return object;
}

Object *require_certain(Front *f, Object *object)
{
    if (require_known(f, object)->unknown)
        fail_unknown(f, object->unknown);
    return object;
}

typedef struct Attempt {
    Front *front;
    Object *(*body)(Front *, void *);
    void *argument;
    Object *result;
} Attempt;

static void run_attempt(Context *context, void *state)
{
    (void)context;
    Attempt *a = state;
    a->result = a->body(a->front, a->argument);
}

/* Takes back the diagnostics of a failure, from number `first` on. */
static Object *caught(Front *f, int first)
{
    Context *context = f->context;
    while (first < context->diagnostics.count - 1 &&
           context->diagnostics.items[first].severity != SEVERITY_ERROR)
        first++;
    Diagnostic error = context->diagnostics.items[first];
    context->diagnostics.count = first;
    Object *object = object_unknown(f, (Unknown){.reason = error.message, .location = error.location});
    if (f->thrown)
        object->unknown = f->thrown;
    f->thrown = NULL;
    return object;
}

static Object *attempt_within(Front *f, Attempt a, bool catches_limits)
{
    Frame *frame = f->frame;
    Region *region = f->builder.region;
    const Location *location = f->builder.location;
    bool building = f->building, speculating = f->speculating, launching = f->launching,
         recomputing = f->recomputing;
    int depth = f->depth, epoch = f->epoch, try_depth = f->try_depth, first = f->context->diagnostics.count;

    bool completed = context_protect(f->context, run_attempt, &a);
    if (!completed && (used_mebibytes(f) > MAX_MEMORY_MIB || f->top_level_steps > MAX_TOP_LEVEL_STEPS ||
                       (!catches_limits && (f->steps > MAX_STEPS || used_mebibytes(f) > f->most_mebibytes))))
        context_fail(f->context);
    /* What is raised in a later epoch is only perhaps raised. */
    f->raised = !completed && f->epoch == epoch ? f->raising : NULL;
    f->raising = NULL;
    a.result = completed ? a.result : caught(f, first);
    if (!completed && !f->raised)
        f->doubt = a.result->unknown;
    f->frame = frame;
    f->builder.region = region;
    f->builder.location = location;
    f->building = building;
    f->speculating = speculating;
    f->launching = launching;
    f->recomputing = recomputing;
    f->depth = depth;
    f->epoch = epoch;
    f->try_depth = try_depth;
    return a.result;
}

Object *attempt(Front *f, Object *(*body)(Front *, void *), void *argument)
{
    return attempt_within(f, (Attempt){f, body, argument, NULL}, false);
}

Object *attempt_apart(Front *f, Object *(*body)(Front *, void *), void *argument)
{
    int64_t outer = f->steps, start = f->top_level_steps > MAX_STEPS ? MAX_STEPS - MAX_LATER_STEPS : 0;
    if (f->top_level_steps > MAX_TOP_LEVEL_STEPS)
        fail(f, "the modules' own statements take more than the limit of %d steps", MAX_TOP_LEVEL_STEPS);
    size_t most = f->most_mebibytes, least = used_mebibytes(f) + MAX_LATER_MIB;
    f->most_mebibytes = least > MAX_MEMORY_MIB       ? MAX_MEMORY_MIB
                        : least > MAX_MEMORY_MIB / 2 ? least
                                                     : MAX_MEMORY_MIB / 2;
    f->steps = start;
    Object *result = attempt_within(f, (Attempt){f, body, argument, NULL}, true);
    f->top_level_steps += f->steps - start;
    f->steps = outer;
    f->most_mebibytes = most;
    return result;
}

typedef struct Evaluation {
    Frame *frame;
    const Node *node;
    bool completed;
} Evaluation;

static Object *evaluate_in_frame(Front *f, void *state)
{
    Evaluation *evaluation = state;
    f->frame = evaluation->frame;
    f->building = f->launching = false;
    Object *object = evaluate_lazily(f, evaluation->node);
    evaluation->completed = true;
    return object;
}

Object *attempt_in_frame(Front *f, Frame *frame, const Node *node)
{
    Evaluation evaluation = {frame, node, false};
    Object *object = attempt(f, evaluate_in_frame, &evaluation);
    if (!evaluation.completed) {
        f->doubt = object->unknown;
        expose_code(f, frame, node);
    }
    return object;
}

/* ---- Spelling ---- */

/* Insertions, deletions, changes and swaps of neighbours, whatever the case. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    unsigned char cost[LONGEST_SUGGESTION + 1][LONGEST_SUGGESTION + 1];
    for (int i = 0; i <= a_length; i++)
        for (int j = 0; j <= b_length; j++) {
            int best = i + j;
            if (i && j) {
                bool differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
                best = min_int(cost[i - 1][j - 1] + differs, min_int(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = min_int(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (unsigned char)best;
        }
    return cost[a_length][b_length];
}

const char *suggestion(Front *f, const char *name, const Strings *candidates)
{
    int length = (int)strlen(name), nearest = (length + 1) / 3 + 1;
    const char *best = NULL;
    spend(f, candidates->count);
    for (int i = 0; i < candidates->count && length <= LONGEST_SUGGESTION; i++) {
        const char *candidate = candidates->items[i];
        int own = (int)strlen(candidate);
        if (own > LONGEST_SUGGESTION || own - length >= nearest || length - own >= nearest ||
            !strcmp(name, candidate))
            continue;
        int distance = edit_distance(name, length, candidate, own);
        if (distance < nearest) {
            nearest = distance;
            best = candidate;
        }
    }
    return best ? arena_format(f->arena, "; did you mean '%s'?", best) : "";
}
