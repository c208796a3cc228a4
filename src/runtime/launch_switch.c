/* The C function of a manifest's entry: it finds the form that suits the stream's device and the arguments,
 * and launches that form's module with the arguments that it takes. */
#include "runtime/stream.h"

static bool is_passed(const FormUse *use)
{
    return use->kind == FORM_PASS || use->kind == FORM_PASS_UNLESS_NULL;
}

/* False if the arguments select another form. */
static bool gather(const LaunchForm *form, uint32_t count, const TritoncArgument *all, TritoncArgument *own)
{
    for (uint32_t i = 0; i < count; i++) {
        const FormUse *use = &form->uses[i];
        if (use->kind == FORM_EQUAL ? all[i].integer != use->value
                                    : use->kind == FORM_PASS_UNLESS_NULL && !all[i].pointer)
            return false;
        if (is_passed(use))
            *own++ = all[i];
    }
    return true;
}

/* A form counts only its own parameters. */
static int renumber(const LaunchForm *form, int code)
{
    int at = 0;
    for (int own = TRITONC_ERROR_PROMISE - code; !is_passed(&form->uses[at]) || own-- > 0;)
        at++;
    return TRITONC_ERROR_PROMISE - at;
}

int tritonc_switch_launch(const LaunchForm *forms, uint32_t parameter_count, void *stream,
                          const uint32_t grid[3], const TritoncArgument *arguments)
{
    const StreamHead *head = stream_head(stream);
    bool has_cpu = false, has_gpu = false;
    for (const LaunchForm *form = forms; form->module; form++)
        *(form->module->entries ? &has_cpu : &has_gpu) = true;
    bool on_cpu = head ? head->is_cpu : has_cpu && (!stream || !has_gpu);
    int result = (on_cpu ? has_cpu : has_gpu) ? TRITONC_ERROR_NO_VARIANT : TRITONC_ERROR_WRONG_DEVICE;
    TritoncArgument own[BLOB_MAX_PARAMETERS];
    for (const LaunchForm *form = forms; form->module; form++) {
        if (!form->module->entries == on_cpu || !gather(form, parameter_count, arguments, own))
            continue;
        result = (on_cpu ? tritonc_module_launch_cpu : tritonc_module_launch_cuda)(form->module, 0, stream,
                                                                                   grid, own);
        /* After these two nothing has run, and a later form may promise less. */
        if (result <= TRITONC_ERROR_PROMISE)
            result = renumber(form, result);
        else if (result != TRITONC_ERROR_NO_VARIANT)
            break;
    }
    return result;
}

const char *tritonc_switch_error_text(const LaunchForm *forms, uint32_t parameter_count, int code)
{
    const char *general = tritonc_error_text(code), *text = general;
    uint32_t index = (uint32_t)TRITONC_ERROR_PROMISE - (uint32_t)code;
    for (; code <= TRITONC_ERROR_PROMISE && index < parameter_count && forms->module; forms++) {
        int own = 0;
        for (uint32_t i = 0; i < index; i++)
            own += is_passed(&forms->uses[i]);
        const char *found = tritonc_module_error_text(forms->module, 0, TRITONC_ERROR_PROMISE - own);
        if (is_passed(&forms->uses[index]) && found != general)
            text = found;
    }
    return text;
}
