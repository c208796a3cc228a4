/* The calls of tritonc_device.h, on the device that the environment names. An argument makes a kernel
 * overrun. */
#include "app.h"
#include "tritonc_device.h"

#include <stdio.h>
#include <stdlib.h>

enum { N = 100 };

static TritoncDevice *device;

static void expect(int code, int wanted, int line)
{
    if (code != wanted) {
        printf("line %d: %d: %s\n", line, code, tritonc_device_error_text(device, code));
        exit(1);
    }
}

#define GIVES(call, wanted) expect(call, wanted, __LINE__)
#define OK(call) GIVES(call, 0)

int main(int count, char **words)
{
    (void)words;
    float data[N];
    for (int i = 0; i < N; i++)
        data[i] = (float)i;
    void *stream, *x, *y;
    TritoncGraph *graph;
    OK(tritonc_device_open(NULL, &device));
    OK(tritonc_stream_create(device, &stream));
    OK(tritonc_allocate(device, sizeof data, &x));
    OK(tritonc_allocate(device, sizeof data, &y));
    OK(tritonc_copy_in(stream, x, data, sizeof data));
    OK(scale(stream, x, y, N + count - 1, 2));
    GIVES(tritonc_graph_end(stream, &graph), TRITONC_ERROR_STREAM);
    GIVES(tritonc_stream_wait(NULL), TRITONC_ERROR_STREAM);

    OK(tritonc_graph_begin(stream));
    OK(tritonc_copy(stream, x, y, sizeof data));
    OK(scale(stream, x, y, N, 3));
    GIVES(scale(stream, x, y, N, 4), TRITONC_ERROR_NO_VARIANT);
    GIVES(scale(stream, (float *)x + 1, y, N, 3), TRITONC_ERROR_PROMISE);
    GIVES(tritonc_copy_out(stream, data, y, sizeof data), TRITONC_ERROR_STREAM);
    OK(tritonc_graph_end(stream, &graph));
    for (int i = 0; i < 2; i++)
        OK(tritonc_graph_launch(stream, graph));
    OK(tritonc_stream_wait(stream));
    OK(tritonc_copy_out(stream, data, y, sizeof data));
    for (int i = 0; i < N; i++)
        GIVES(data[i] == (float)(i * 2 * 3 * 3), 1);
    puts(tritonc_device_name(device));

    tritonc_graph_destroy(graph);
    tritonc_free(device, x);
    tritonc_free(device, y);
    tritonc_stream_destroy(stream);
    tritonc_device_close(device);
    return 0;
}
