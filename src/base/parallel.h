/* Independent pieces of work on several threads. */
#pragma once

#include <stdint.h>

/* `wanted`, or for 0 the processors that the process may use. */
int parallel_threads(int64_t wanted);
/* Calls `body` once for each index below `count`, on the caller's thread and on others, and waits for all. It
 * must not fail through the caller's context. */
void parallel_for(int count, int threads, void (*body)(void *state, int index), void *state);
