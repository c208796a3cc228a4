/* A program that uses the library may have set a locale with a decimal comma. */
#include "base/file.h"
#include "base/process.h"
#include "front/front.h"

#include <locale.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static void make_locale(Context *context, void *unused)
{
    (void)unused;
    const char *folder = file_scratch_folder(context), *tool = process_find(context, "localedef");
    const char *input = arena_format(&context->arena, "%s/definition", folder);
    const char *output = arena_format(&context->arena, "%s/comma", folder);
    const char *text = "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \"\"\ngrouping -1\nEND LC_NUMERIC\n";
    file_write(context, input, text, strlen(text));
    if (tool)
        process_run(context, (const char *[]){tool, "-c", "-i", input, output, NULL});
    setenv("LOCPATH", folder, 1);
}

static void evaluate(Context *context, void *result)
{
    Front *front = front_open(context, "k.tri", "X = 0.75", 8, &(FrontOptions){0});
    *(Constant *)result = front_evaluate(front, "2 * X", "test");
}

static void numbers_keep_their_point(void **state)
{
    (void)state;
    Context context;
    context_init(&context);
    if (!context_protect(&context, make_locale, NULL) || !setlocale(LC_NUMERIC, "comma")) {
        context_free(&context);
        skip();
    }
    Constant constant;
    assert_true(context_protect(&context, evaluate, &constant));
    assert_string_equal(constant.text, "1.5");
    assert_string_equal(arena_format(&context.arena, "%.1f", constant.real), "1,5");
    setlocale(LC_NUMERIC, "C");
    context_free(&context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(numbers_keep_their_point)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
