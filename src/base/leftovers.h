/* What the process would leave behind if a signal ended it now: scratch folders, and programs that it runs.
 * Signals belong to the whole process, so this list does too. */
#pragma once

#include <signal.h>
#include <sys/types.h>

typedef struct Leftover {
    const char *folder; /* or NULL for a child */
    pid_t child;
    struct Leftover *next;
} Leftover;

/* From the first to the second, no signal ends the process. They do not nest. */
void leftovers_lock(sigset_t *signals_before);
void leftovers_unlock(const sigset_t *signals_before);

/* With the lock held since before the thing was made. */
void leftover_add(Leftover *leftover);
/* Takes one off the list, and removes it if it is a folder. It takes the lock itself, and suits
 * context_defer. */
void leftover_release(void *leftover);

/* Ends the children and removes the folders, for a handler that blocks all signals and then ends the process.
 * The lock stays taken. */
void leftovers_remove(void);
