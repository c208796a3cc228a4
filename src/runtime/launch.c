/* What every launch does before it meets a device: encode the arguments, check the promises, pick the
 * tuned config and the heuristics' outcome, and work out a baked grid. */
#include "runtime/launch.h"

#include "runtime/element.h"

#include <string.h>

static int64_t encode_argument(const BlobParameter *parameter, TritoncArgument argument)
{
    if (parameter->flags & BLOB_POINTER)
        return (int64_t)(uintptr_t)argument.pointer;
    if (element_kind(parameter->element) == 'f')
        return (int64_t)element_encode(parameter->element, argument.real);
    return element_wrap(parameter->element, argument.integer);
}

static bool keeps_promise(const BlobParameter *parameter, int64_t value)
{
    if (parameter->flags & BLOB_IS_ONE)
        return value == 1;
    uint32_t multiple = parameter->multiple_of;
    if (multiple & (multiple - 1))
        return parameter->element == ELEMENT_U64 ? (uint64_t)value % multiple == 0 : value % multiple == 0;
    return multiple == 0 || (value & (multiple - 1)) == 0;
}

int launch_begin(Launch *launch, const Blob *blob, uint32_t function, const uint32_t grid[3],
                 const TritoncArgument *arguments)
{
    if (blob->version != BLOB_VERSION)
        return TRITONC_ERROR_VERSION;
    launch->blob = blob;
    launch->function = blob_function(blob, function);
    launch->sm_count = 1;
    launch->take_counter = NULL;
    bool baked = *blob_text(blob, launch->function->grid);
    if (!baked && !grid)
        return TRITONC_ERROR_GRID;
    for (int axis = 0; axis < 3; axis++)
        launch->grid[axis] = baked ? 1 : grid[axis];
    if (launch_is_empty(launch))
        return TRITONC_SUCCESS;

    const BlobParameter *parameters = blob_items(blob, launch->function->parameters);
    for (uint32_t i = 0; i < launch->function->parameters.count; i++) {
        launch->slots[i] = encode_argument(&parameters[i], arguments[i]);
        if (!keeps_promise(&parameters[i], launch->slots[i]))
            return TRITONC_ERROR_PROMISE - (int)i;
    }
    return TRITONC_SUCCESS;
}

bool launch_is_empty(const Launch *launch)
{
    return launch->grid[0] == 0 || launch->grid[1] == 0 || launch->grid[2] == 0;
}

int64_t step_apply(StepCode code, int64_t a, int64_t b)
{
    switch (code) {
    case STEP_ADD:
        return (int64_t)((uint64_t)a + (uint64_t)b);
    case STEP_SUB:
        return (int64_t)((uint64_t)a - (uint64_t)b);
    case STEP_MUL:
        return (int64_t)((uint64_t)a * (uint64_t)b);
    case STEP_DIV: /* the processor traps on INT64_MIN / -1 */
        return b == 0 ? 0 : b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
    case STEP_REM:
        return b == 0 || b == -1 ? 0 : a % b;
    case STEP_MIN:
        return a < b ? a : b;
    case STEP_MAX:
        return a > b ? a : b;
    case STEP_AND:
        return a & b;
    case STEP_OR:
        return a | b;
    case STEP_EQ:
        return a == b;
    case STEP_LT:
        return a < b;
    case STEP_SHL:
        return (int64_t)((uint64_t)a << (b & 63));
    case STEP_SHR:
        return (int64_t)((uint64_t)a >> (b & 63));
    case STEP_CLZ:
        return a ? __builtin_clzll((uint64_t)a) : 64;
    default:
        return (int32_t)a;
    }
}

void launch_evaluate(Launch *launch, const Step *step, uint32_t count, int64_t *values)
{
    for (uint32_t i = 0; i < count; i++, step++) {
        switch (step->code) {
        case STEP_CONSTANT:
            values[i] = step->value;
            break;
        case STEP_PARAMETER:
            values[i] = launch->slots[step->value];
            break;
        case STEP_GRID:
            values[i] = launch->grid[step->value];
            break;
        case STEP_SM_COUNT:
            values[i] = launch->sm_count;
            break;
        case STEP_COUNTER:
            values[i] = launch->take_counter ? launch->take_counter(launch) : 0;
            break;
        default:
            values[i] = step_apply(step->code, values[step->a], values[step->b]);
        }
    }
}

/* The bits of a float grow about as its logarithm does, which is close enough to say what is nearest. */
static int64_t rough_logarithm(int64_t value)
{
    float magnitude = __builtin_fabsf((float)value) + 1;
    int32_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    return bits;
}

/* The config tuned for the key whose sizes differ by the least ratio; another device's only for want of any.
 */
static uint32_t nearest_config(const Launch *launch, uint32_t device)
{
    const BlobFunction *function = launch->function;
    const uint32_t *keys = blob_items(launch->blob, function->keys);
    const BlobTuned *tuned = blob_items(launch->blob, function->tuned);
    int64_t sizes[BLOB_MAX_KEYS], least = INT64_MAX;
    for (uint32_t k = 0; k < function->keys.count; k++)
        sizes[k] = rough_logarithm(launch->slots[keys[k]]);

    uint32_t config = 0;
    for (uint32_t i = 0; i < function->tuned.count && least > 0; i++) {
        const int64_t *key = blob_items(launch->blob, tuned[i].key);
        int64_t distance = tuned[i].device == device ? 0 : INT64_C(1) << 48;
        for (uint32_t k = 0; k < function->keys.count; k++)
            distance += __builtin_llabs(rough_logarithm(key[k]) - sizes[k]);
        if (distance < least) {
            least = distance;
            config = tuned[i].config;
        }
    }
    return config;
}

int launch_choose(Launch *launch, uint32_t device)
{
    uint32_t config = nearest_config(launch, device);
    const BlobChoice *choice = blob_items(launch->blob, launch->function->choices);
    for (uint32_t i = 0; i < launch->function->choices.count; i++, choice++) {
        if (choice->config != config)
            continue;
        int64_t values[PLAN_MAX_STEPS];
        launch_evaluate(launch, blob_items(launch->blob, choice->steps), choice->steps.count, values);
        if (!values[choice->condition])
            continue;
        launch->choice = choice;
        for (int axis = 0; axis < 3; axis++) {
            launch->grid[axis] = values[choice->grid[axis]];
            if (launch->grid[axis] < 0 || launch->grid[axis] > INT32_MAX)
                return TRITONC_ERROR_GRID;
        }
        return TRITONC_SUCCESS;
    }
    return TRITONC_ERROR_NO_VARIANT;
}
