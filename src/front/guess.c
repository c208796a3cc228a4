/* Finds options with which a kernel compiles, for the message that asks for its parameters.
 *
 * Each parameter starts with the likeliest guess of usage.c. While the kernel is refused, the parameters that
 * feed the refused line try their other guesses, and a change is kept if the error then comes later. */
#include "front/kernel.h"

#include <string.h>

enum { MOST_TRIALS = 600, MOST_STEPS = 4000000, MOST_MEBIBYTES = 160, MOST_OPEN_FLAGS = 4, DEEPEST_CALL = 8 };

typedef struct Choice {
    Guesses guesses; /* none for a parameter that needs nothing */
    int taken;
    bool is_open_flag; /* a heuristic that the C function can work out, and only a trial needs a value for */
} Choice;

/* How far a trial got. */
typedef struct Outcome {
    bool compiles;
    const char *message;
    const Location *calls[DEEPEST_CALL]; /* from the kernel's own line inwards */
    int depth;
} Outcome;

typedef struct Search {
    Front *front;
    const Binder *binder;
    const Usage *usage;
    Choice *choices; /* by parameter */
    Map seen;        /* the errors that the search has been at */
    int trials, open_flags;
    int64_t steps;
    size_t mebibytes; /* at the start */
} Search;

static void lower_with_choices(Context *context, void *state)
{
    const Search *s = state;
    const Kernel *kernel = s->binder->kernel;
    Request request = *s->binder->request;
    request.types.capacity = request.types.count;
    request.definitions.capacity = request.definitions.count;
    for (int i = 0; i < kernel->parameters.count; i++) {
        const Choice *choice = &s->choices[i];
        if (!choice->guesses.count)
            continue;
        Guess guess = choice->guesses.items[choice->taken];
        VEC_PUSH(&context->arena, guess.is_type ? &request.types : &request.definitions,
                 ((Setting){kernel->parameters.items[i].name, guess.text}));
    }
    front_lower(s->front, kernel, &request);
}

static Outcome try_choices(Search *s)
{
    Context *context = s->front->context;
    int first = context->diagnostics.count;
    Outcome outcome = {.compiles = context_protect(context, lower_with_choices, s)};
    for (int i = first; !outcome.message && i < context->diagnostics.count; i++) {
        const Diagnostic *error = &context->diagnostics.items[i];
        if (error->severity != SEVERITY_ERROR)
            continue;
        outcome.message = error->message;
        for (const Location *at = error->location; at; at = at->caller) {
            memmove(outcome.calls + 1, outcome.calls, sizeof outcome.calls - sizeof *outcome.calls);
            outcome.calls[0] = at;
            outcome.depth += outcome.depth < DEEPEST_CALL;
        }
    }
    context->diagnostics.count = first;
    s->trials++;
    s->steps += s->front->steps;
    return outcome;
}

static bool is_spent(const Search *s)
{
    return s->trials >= MOST_TRIALS || s->steps > MOST_STEPS ||
           used_mebibytes(s->front) > s->mebibytes + MOST_MEBIBYTES;
}

/* Above zero if the first is further on. Within a line, the order of evaluation is not that of the columns.
 */
static int compare_outcomes(const Outcome *a, const Outcome *b)
{
    if (a->compiles || b->compiles)
        return a->compiles - b->compiles;
    for (int i = 0; i < a->depth && i < b->depth; i++)
        if (a->calls[i]->line != b->calls[i]->line || a->calls[i]->column != b->calls[i]->column)
            return a->calls[i]->source == b->calls[i]->source ? a->calls[i]->line - b->calls[i]->line : -1;
    return a->depth && b->depth ? 0 : -1;
}

/* A heuristic that gives no constant is refused at its parameter, which then needs a guess too. */
static bool add_heuristic(Search *s, const Outcome *outcome)
{
    const Kernel *kernel = s->binder->kernel;
    for (int i = 0; outcome->depth && i < kernel->parameters.count; i++) {
        Choice *choice = &s->choices[i];
        if (outcome->calls[0] != kernel->parameters.items[i].location || choice->guesses.count ||
            !s->binder->slots[i].has_heuristic)
            continue;
        choice->guesses = usage_guesses(s->usage, &kernel->parameters.items[i], true);
        choice->is_open_flag = strstr(outcome->message, "=False") && s->open_flags++ < MOST_OPEN_FLAGS;
        return true;
    }
    return false;
}

static Outcome try_with_heuristics(Search *s)
{
    Outcome outcome = try_choices(s);
    while (!outcome.compiles && add_heuristic(s, &outcome))
        outcome = try_choices(s);
    return outcome;
}

/* Whether the search has been at this error before. From now on it has. */
static bool revisits(Search *s, const Outcome *outcome)
{
    const Location *inner = outcome->depth ? outcome->calls[outcome->depth - 1] : NULL;
    const char *key = arena_format(s->front->arena, "%d:%d:%d:%s", inner ? outcome->calls[0]->line : 0,
                                   inner ? inner->line : 0, inner ? inner->column : 0, outcome->message);
    void **seen = map_slot(s->front->arena, &s->seen, key, strlen(key));
    bool before = *seen;
    *seen = s;
    return before;
}

/* Changes one parameter. Failing a change that gets further, one to a new error on the same line will do,
 * since two operands may both be wrong. */
static bool improve(Search *s, Outcome *outcome)
{
    const Kernel *kernel = s->binder->kernel;
    Strings names = usage_feeding(s->usage, outcome->depth ? outcome->calls[0] : NULL);
    Choice *aside = NULL;
    int aside_taken = 0;
    Outcome aside_outcome = {0};
    revisits(s, outcome);
    for (int rank = 0, more = 1; more && !is_spent(s); rank++) {
        more = 0;
        for (int n = 0; n < names.count && !is_spent(s); n++) {
            int index = kernel_parameter_index(kernel, names.items[n]);
            Choice *choice = index < 0 ? NULL : &s->choices[index];
            more |= choice && rank < choice->guesses.count;
            if (!choice || rank >= choice->guesses.count || rank == choice->taken)
                continue;
            int before = choice->taken;
            choice->taken = rank;
            Outcome changed = try_with_heuristics(s);
            int order = compare_outcomes(&changed, outcome);
            if (order > 0) {
                *outcome = changed;
                return true;
            }
            choice->taken = before;
            if (!order && !aside && !revisits(s, &changed)) {
                aside = choice;
                aside_taken = rank;
                aside_outcome = changed;
            }
        }
    }
    if (aside) {
        aside->taken = aside_taken;
        *outcome = aside_outcome;
    }
    return aside != NULL;
}

static const char *options_text(const Search *s)
{
    Text text = {.arena = s->front->arena};
    for (int i = 0; i < s->binder->kernel->parameters.count; i++) {
        const Choice *choice = &s->choices[i];
        if (!choice->guesses.count || choice->is_open_flag)
            continue;
        Guess guess = choice->guesses.items[choice->taken];
        const char *quote = strchr(guess.text, '\'') ? "\"" : strpbrk(guess.text, "*<(\" ") ? "'" : "";
        text_printf(&text, " -%c %s%s=%s%s", guess.is_type ? 'T' : 'D', quote,
                    s->binder->kernel->parameters.items[i].name, guess.text, quote);
    }
    return text_string(&text);
}

/* An integer serves wherever a float does, and several wrong floats are hard to mend one by one. */
static void prefer_integers(const Search *s)
{
    for (int i = 0; i < s->binder->kernel->parameters.count; i++)
        if (s->choices[i].guesses.count > 1 && strcmp(s->choices[i].guesses.items[0].text, "fp32") == 0)
            s->choices[i].taken = 1;
}

/* Takes back each change that the kernel turns out not to need. */
static void restore_likeliest(Search *s)
{
    for (int i = 0; i < s->binder->kernel->parameters.count && !is_spent(s); i++) {
        int taken = s->choices[i].taken;
        s->choices[i].taken = 0;
        if (taken && !try_choices(s).compiles)
            s->choices[i].taken = taken;
    }
}

const char *guess_options(Front *f, const Binder *binder)
{
    const Kernel *kernel = binder->kernel;
    Search s = {.front = f,
                .binder = binder,
                .usage = usage_analyse(f, binder->definition->function),
                .choices = NEW_ARRAY(f->arena, Choice, kernel->parameters.count),
                .mebibytes = used_mebibytes(f)};
    for (int i = 0; i < kernel->parameters.count; i++)
        if (slot_is_missing(&binder->slots[i]))
            s.choices[i].guesses = usage_guesses(s.usage, &kernel->parameters.items[i], false);
    f->guessing = true;
    Outcome outcome = try_with_heuristics(&s);
    const char *likeliest = options_text(&s);
    if (!outcome.compiles) {
        prefer_integers(&s);
        outcome = try_with_heuristics(&s);
    }
    while (!outcome.compiles && !is_spent(&s) && improve(&s, &outcome))
        continue;
    if (outcome.compiles)
        restore_likeliest(&s);
    f->guessing = false;
    return outcome.compiles ? options_text(&s) : likeliest;
}
