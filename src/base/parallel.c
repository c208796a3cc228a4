#include "base/parallel.h"

#include "base/bits.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { MOST_THREADS = 256 };

typedef struct Queue {
    void (*body)(void *, int);
    void *state;
    int count;
    atomic_int next;
} Queue;

int parallel_threads(int64_t wanted)
{
    cpu_set_t allowed;
    if (!wanted)
        wanted = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    return (int)min64(wanted, MOST_THREADS);
}

static void *work(void *state)
{
    Queue *queue = state;
    for (int index; (index = queue->next++) < queue->count;)
        queue->body(queue->state, index);
    return NULL;
}

void parallel_for(int count, int threads, void (*body)(void *state, int index), void *state)
{
    Queue queue = {body, state, count, 0};
    pthread_t others[MOST_THREADS];
    int started = 0;
    while (started + 1 < min_int(min_int(threads, count), MOST_THREADS) &&
           pthread_create(&others[started], NULL, work, &queue) == 0)
        started++;
    work(&queue);
    while (started)
        pthread_join(others[--started], NULL);
}
