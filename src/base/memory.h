/* Allocation. Running out of memory aborts, since a restart is always safe. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#include "base/error.h"

/* For an initialised local variable: `release` is called with its address on every way out of the block. */
#define SCOPED(release) __attribute__((cleanup(release)))

/* For SCOPED: takes the address of a pointer from malloc. */
static inline void free_at(void *pointer)
{
    free(*(void **)pointer);
}

void *memory_zeroed(size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *block, size_t size) __attribute__((returns_nonnull));

/* Many allocations with one lifetime. A zeroed arena is empty and ready. */
struct arena {
    struct arena_block *blocks;
    char *next;
    size_t remaining;
    size_t used;
};

void *arena_take_from_new_block(struct arena *arena, size_t size) __attribute__((returns_nonnull));

/* Uninitialised, and aligned for pointers and 64-bit numbers. */
static inline void *arena_take(struct arena *arena, size_t size)
{
    size = (size + 7) & ~(size_t)7;
    arena->used += size;
    if (size >= arena->remaining) {
        return arena_take_from_new_block(arena, size);
    }
    void *taken = arena->next;
    arena->next += size;
    arena->remaining -= size;
    return taken;
}

/* Takes ownership of memory from malloc, which is cheaper than a copy from WORTH_ADOPTING bytes on. */
void arena_adopt(struct arena *arena, void *memory, size_t size);
enum {
    WORTH_ADOPTING = 64 * 1024
};
void *arena_zeroed(struct arena *arena, size_t size) __attribute__((returns_nonnull));
/* The copy is followed by a NUL. */
char *arena_copy(struct arena *arena, const void *bytes, size_t length) __attribute__((returns_nonnull));
/* NULL stays NULL. */
char *arena_text(struct arena *arena, const char *text);
char *arena_format(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
void *arena_make_room(struct arena *arena, void *items, size_t count, size_t item_size)
    __attribute__((returns_nonnull));
/* Frees everything, and leaves the arena ready for use. */
void arena_free(struct arena *arena);

#define ARENA_NEW(arena, type, count) ((type *)arena_zeroed((arena), sizeof(type) * (count)))

/* Appends an uninitialised item and yields its address. The array must have been built by this macro alone. */
#define ARENA_PUSH(arena, items, count)                                                                                \
    ((items) = arena_make_room((arena), (void *)(items), (count), sizeof(__typeof__(*(items)))), &(items)[(count)++])
