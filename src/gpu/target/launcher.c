#include "gpu/target/launcher.h"

#include "ir/footprint.h"

#include <stddef.h>

/* What the tensor maps and the persistent grid may still need. */
enum { SPARE_STEPS = 400, SPARE_EXTRAS = 8, STEPS_OF_AN_OPERATION = 3 };

void launcher_require(Specialisation *spec, StepId condition)
{
    spec->variant->plan.condition = step_make(spec->host, STEP_AND, spec->variant->plan.condition, condition);
}

StepId launcher_programs(Specialisation *spec)
{
    StepId programs = step_constant(spec->host, 1);
    for (int axis = 0; axis < 3; axis++)
        programs = step_make(spec->host, STEP_MUL, programs, step_grid(spec->host, axis));
    return programs;
}

int launcher_extra(Specialisation *spec, StepId step)
{
    LaunchPlan *plan = &spec->variant->plan;
    int at = 0;
    while (at < plan->extra_count && plan->extras[at] != step)
        at++;
    plan->extras[at] = step;
    plan->extra_count += at == plan->extra_count;
    return at;
}

bool launcher_has_room(const Specialisation *spec)
{
    return spec->variant->plan.extra_count < PLAN_MAX_EXTRAS - SPARE_EXTRAS &&
           spec->variant->steps.count < PLAN_MAX_STEPS - SPARE_STEPS;
}

/* The magic number in the low half, and the shift in the high. */
static StepId reciprocal_of(StepBuilder *host, StepId divisor)
{
    StepId size = step_with(host, STEP_MAX, step_of_operation(host, OP_ABS, &divisor), 1);
    StepId below = step_with(host, STEP_OR, step_with(host, STEP_SUB, size, 1), 1);
    StepId shift =
        step_make(host, STEP_SUB, step_constant(host, 63), step_of_operation(host, OP_CLZ, &below));
    StepId power = step_make(host, STEP_SHL, step_constant(host, INT64_C(1) << 32), shift);
    StepId magic = step_with(host, STEP_ADD, step_make(host, STEP_DIV, power, size), 1);
    return step_make(host, STEP_OR, step_with(host, STEP_AND, magic, UINT32_MAX),
                     step_with(host, STEP_SHL, shift, 32));
}

Attributes launcher_reciprocal(Specialisation *spec, StepId divisor)
{
    if (!launcher_has_room(spec))
        return (Attributes){0};
    return (Attributes){.integer = launcher_extra(spec, reciprocal_of(spec->host, divisor)),
                        .flags = FLAG_PASSED_RECIPROCAL};
}

Value *launcher_pass(Specialisation *spec, Builder *b, StepId step)
{
    if (spec->variant->steps.items[step].code == STEP_CONSTANT)
        return build_i64(b, spec->variant->steps.items[step].value);
    return build_value(b, OP_EXTRA, (Attributes){.integer = launcher_extra(spec, step)},
                       type_scalar(b->context, SCALAR_I64), 0, NULL);
}

/* Whether it can do all that was built for a test, and has room for that. */
static bool can_evaluate(const Specialisation *spec, const Builder *scratch, int most_steps)
{
    bool can = spec->variant->steps.count + STEPS_OF_AN_OPERATION * scratch->function->op_count < most_steps;
    EACH_OP(op, scratch->function->body)
        can &= host_can_do(op);
    return can;
}

static bool require_from(Specialisation *spec, Value *offset, int64_t least, bool changes_tiling)
{
    Builder scratch;
    builder_init(&scratch, spec->context, "", NULL);
    Measurer measurer = {.builder = &scratch, .over_grid = true};
    if (!footprint_fits(&measurer, offset, least) || !can_evaluate(spec, &scratch, PLAN_MAX_STEPS / 4) ||
        value_equals(measurer.valid, 0) || (measurer.is_doubtful && !changes_tiling))
        return false;
    spec->speculates |= measurer.is_doubtful;
    launcher_require(spec, step_of_scalar(spec->host, measurer.valid));
    return true;
}

bool launcher_require_unwrapped(Specialisation *spec, Value *offset, bool changes_tiling)
{
    return require_from(spec, offset, INT32_MIN + WRAP_MARGIN, changes_tiling);
}

bool launcher_require_not_negative(Specialisation *spec, Value *offset)
{
    return require_from(spec, offset, 0, false);
}

/* NULL if the launcher cannot tell. It is worth an entry of its own only beside dots, whose loops are short.
 */
static Value *test_whole_grid(Specialisation *spec, const Dependences *d, Reordering reordering, Builder *b)
{
    const GpuVariant *variant = spec->variant;
    if (!variant || !spec->has_dots ||
        variant->plan.extra_count + 4 * variant->plan.map_count > PLAN_MAX_EXTRAS - SPARE_EXTRAS)
        return NULL;
    Builder scratch;
    builder_init(&scratch, spec->context, "", NULL);
    reordering.over_grid = true;
    Value *test = dependence_test(d, &reordering, &scratch, NULL);
    return !value_equals(test, 0) && can_evaluate(spec, &scratch, PLAN_MAX_STEPS - SPARE_STEPS)
               ? build_with_constant(b, OP_NE, launcher_pass(spec, b, step_of_scalar(spec->host, test)), 0)
               : NULL;
}

Value *launcher_test(Specialisation *spec, const Dependences *d, const Reordering *reordering, Rewriter *r)
{
    Builder *b = &r->builder;
    Value *all_pass =
        dependence_judge(d, reordering) == TESTABLE ? test_whole_grid(spec, d, *reordering, b) : NULL;
    if (!all_pass)
        return dependence_test(d, reordering, b, r->map);
    Value *yes = build_bool(b, true);
    Region *arms[2];
    for (int arm = 0; arm < 2; arm++) {
        arms[arm] = region_open(b);
        region_add_yield(b, arms[arm], arm ? dependence_test(d, reordering, b, r->map) : yes);
        region_close(b);
    }
    return build_if(b, all_pass, arms[0], arms[1])->results[0];
}
