/* Memory that lives as long as one compilation, and growable arrays inside it. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

typedef struct ArenaBlock ArenaBlock;

/* A zeroed Arena is empty and ready. */
typedef struct Arena {
    ArenaBlock *blocks;
    char *next, *end;
    size_t reserved;
    /* Called when the system has no more memory; must not return. Without it the process aborts. */
    void (*exhausted)(struct Arena *);
} Arena;

/* Zeroed memory, aligned for any type. */
__attribute__((returns_nonnull)) void *arena_alloc(Arena *arena, size_t size);
__attribute__((returns_nonnull)) void *arena_copy(Arena *arena, const void *data, size_t size);
/* A terminated copy of `length` characters. */
char *arena_string(Arena *arena, const char *text, size_t length);
__attribute__((format(printf, 2, 3))) char *arena_format(Arena *arena, const char *format, ...);
char *arena_vformat(Arena *arena, const char *format, va_list arguments);
void arena_free(Arena *arena);

#define NEW(arena, T) ((T *)arena_alloc(arena, sizeof(T)))
#define NEW_ARRAY(arena, T, count) ((T *)arena_alloc(arena, sizeof(T) * (size_t)(count)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* A growable array; zeroed, it is empty. VEC_PUSH evaluates `vec` several times, and `item` must not
 * itself push to the same array. */
#define VEC(T)               \
    struct {                 \
        T *items;            \
        int count, capacity; \
    }
/* Past the last item. C allows no arithmetic on the null pointer of an empty array. */
#define VEC_END(vec) ((vec).count ? (vec).items + (vec).count : (vec).items)
#define VEC_PUSH(arena, vec, item)                                                                          \
    ((vec)->items = arena_grow(arena, (vec)->items, (vec)->count, &(vec)->capacity, sizeof(*(vec)->items)), \
     (vec)->items[(vec)->count] = (item), (void)(vec)->count++)

/* `items`, or a larger copy of it, with room for one item more than `count`. */
__attribute__((returns_nonnull)) void *arena_grow(Arena *arena, void *items, int count, int *capacity,
                                                  size_t item_size);
