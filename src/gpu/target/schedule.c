#include "gpu/target/schedule.h"

#include "base/bits.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

typedef struct Field {
    const char *name;
    size_t offset;
    int least, most;
    bool is_power_of_two;
} Field;

#define FIELD(name) #name, offsetof(Schedule, name)
static const Field fields[] = {
    {FIELD(warps), 1, 32, true},
    {FIELD(packed), 1, 16, true},
    {FIELD(programs), 1, 8, true},
    {FIELD(iterations), 1, 8, true},
    {FIELD(specialised), 0, 1, false},
    {FIELD(tma), 0, 2, false},
    {FIELD(stages), 1, 8, false},
    {FIELD(ctas), 1, 16, false},
    {FIELD(registers), 24, 255, false},
    {FIELD(persistent), 0, 1, false},
    {FIELD(band), 1, 64, false},
    {FIELD(multicast), 0, 2, false},
    {FIELD(turns), 0, 1, false},
    {FIELD(frugal), 0, FRUGAL_WARPS, false},
    {FIELD(speculative), 0, SPECULATE_TMA, false},
};

const char *schedule_print(Context *context, const Schedule *schedule)
{
    Text text = {.arena = &context->arena};
    for (int i = 0; i < COUNT_OF(fields); i++)
        text_printf(&text, "%s%s=%d", i ? "," : "", fields[i].name,
                    *(const int *)((const char *)schedule + fields[i].offset));
    return text.data;
}

static const char *list_fields(Context *context)
{
    Text text = {.arena = &context->arena};
    text_printf(&text, "a schedule is NAME=NUMBER, with commas between, and the names are");
    for (int i = 0; i < COUNT_OF(fields); i++)
        text_printf(&text, "%s %s", i ? "," : "", fields[i].name);
    return text.data;
}

const char *schedule_parse(Context *context, const char *text, Schedule *request)
{
    for (int i = 0; i < COUNT_OF(fields); i++)
        *(int *)((char *)request + fields[i].offset) = UNSET;
    while (text && *(text += strspn(text, ", "))) {
        size_t length = strcspn(text, "= ");
        const Field *field = fields;
        while (field < fields + COUNT_OF(fields) &&
               (strlen(field->name) != length || strncmp(field->name, text, length) != 0))
            field++;
        text += length + strspn(text + length, " ");
        if (field == fields + COUNT_OF(fields) || *text != '=')
            return list_fields(context);
        char *end;
        long value = strtol(text + 1, &end, 10);
        if (end == text + 1 || value < field->least || value > field->most ||
            (field->is_power_of_two && !is_power_of_two(value)))
            return arena_format(&context->arena, "%s is a %s from %d to %d", field->name,
                                field->is_power_of_two ? "power of two" : "number", field->least,
                                field->most);
        *(int *)((char *)request + field->offset) = (int)value;
        text = end;
    }
    return NULL;
}
