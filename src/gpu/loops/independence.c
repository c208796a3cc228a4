/* Threads keep the order of their accesses through different parameters by barriers, in case those overlap. A
 * loop that a test shows to have no overlap runs without them. */
#include "gpu/loops/loops.h"
#include "gpu/target/launcher.h"

#include <stddef.h>

/* The barriers of so many iterations cost less than a test. */
enum { FEW_ITERATIONS = 8 };

typedef struct Tester {
    Specialisation *spec;
    Dependences dependences;
} Tester;

static bool test_loop(Rewriter *r, const Op *op)
{
    const Tester *t = r->state;
    const Dependences *d = &t->dependences;
    Builder *b = &r->builder;
    int64_t trip_count;
    if (!op_is_loop(op) ||
        (op->code == OP_FOR && value_integer(op->operands[0], &trip_count) && trip_count <= FEW_ITERATIONS))
        return false;
    Reordering reordering = {MOTION_UNSYNCHRONISED, accesses_of_op(b->context, op, true),
                             accesses_of_op(b->context, op, false), .at = op};
    Verdict verdict = dependence_judge(d, &reordering);
    if (verdict == DEPENDENT)
        explain_at(
            b->context, op->location, "no-overlap-test",
            "barriers keep its accesses in order, since their addresses cannot be bounded ahead of it");
    if (verdict != TESTABLE)
        return false;
    build_op(b, OP_INDEPENDENT, (Attributes){0}, 1, (Value *[]){launcher_test(t->spec, d, &reordering, r)}, 0,
             NULL);
    r->hook = NULL;
    rewrite_op(r, op);
    r->hook = test_loop;
    build_op(b, OP_INDEPENDENT, (Attributes){0}, 1, (Value *[]){build_bool(b, false)}, 0, NULL);
    return true;
}

Function *gpu_test_independence(Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    /* One warp's barriers cost nothing. */
    if (spec->schedule.warps == 1 ||
        (!region_find(function->body, OP_FOR) && !region_find(function->body, OP_LOOP)))
        return (Function *)function;
    Tester t = {spec, dependences_analyse(context, function)};
    return ir_pass_done(context, "independence", rewrite_function(context, function, test_loop, &t));
}
