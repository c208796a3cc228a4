/* Threads keep the order of their accesses through different parameters by barriers, in case those overlap. A
 * loop that a test shows to have no overlap runs without them. */
#include "gpu/layout/pressure.h"
#include "gpu/loops/loops.h"
#include "gpu/target/launcher.h"

#include <stddef.h>

/* The barriers of so many iterations cost less than a test. */
enum { FEW_ITERATIONS = 8, FEW_OPERATIONS = 1000 };

typedef struct Tester {
    Specialisation *spec;
    Dependences dependences;
    Pressure pressure;
} Tester;

static void build_independent(Rewriter *r, const Op *loop, Value *holds)
{
    Builder *b = &r->builder;
    build_op(b, OP_INDEPENDENT, (Attributes){0}, 1, &holds, 0, NULL);
    rewrite_op(r, loop);
    build_op(b, OP_INDEPENDENT, (Attributes){0}, 1, (Value *[]){build_bool(b, false)}, 0, NULL);
}

static void build_versions(Rewriter *r, const Op *loop, Value *holds)
{
    Builder *b = &r->builder;
    Region *arms[2];
    for (int arm = 0; arm < 2; arm++) {
        arms[arm] = region_open(b);
        build_independent(r, loop, build_bool(b, !arm));
        for (int i = 0; i < loop->result_count; i++)
            region_add_yield(b, arms[arm], rewritten(r, loop->results[i]));
        region_close(b);
    }
    rewrite_results(r, loop, build_if(b, holds, arms[0], arms[1]));
}

static bool test_loop(Rewriter *r, const Op *op)
{
    const Tester *t = r->state;
    const Dependences *d = &t->dependences;
    Builder *b = &r->builder;
    int64_t trip_count;
    if (!op_is_loop(op) || (op->code == OP_FOR && !t->spec->schedule.chunk &&
                            value_integer(op->operands[0], &trip_count) && trip_count <= FEW_ITERATIONS))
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
    Value *holds = launcher_test(t->spec, d, &reordering, r);
    r->hook = NULL;
    /* ptxas moves nothing across a barrier, even one that is skipped. So the loop gets two versions if it is
     * small, or would spill. One that fills a buffer does not: the versions would share it, and it would no
     * longer be claimed anew in each iteration. */
    bool is_small = !t->spec->shares_entry && r->from->op_count <= FEW_OPERATIONS;
    if (t->spec->has_dots || region_find(op->regions[0], OP_ASYNC_COPY) ||
        (!is_small && 3 * pressure_peak(&t->pressure, op->regions[0]) < 2 * pressure_room(t->spec)))
        build_independent(r, op, holds);
    else
        build_versions(r, op, holds);
    r->hook = test_loop;
    return true;
}

Function *gpu_test_independence(Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    /* One warp's barriers cost nothing. */
    if (spec->schedule.warps == 1 ||
        (!region_find(function->body, OP_FOR) && !region_find(function->body, OP_LOOP)))
        return (Function *)function;
    Tester t = {spec, dependences_analyse(context, function),
                pressure_analyse(context, function, spec->schedule.warps)};
    return ir_pass_done(context, "independence", rewrite_function(context, function, test_loop, &t));
}
