#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SMALLEST_BLOCK = 2048,
    LARGEST_BLOCK = 64 * 1024,
    FIRST_CAPACITY = 4
};

struct arena_block {
    struct arena_block *previous;
    void *adopted;
    char bytes[];
};

static void *or_abort(void *block)
{
    if (block == NULL) {
        (void)fputs("spillway: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *memory_zeroed(size_t size)
{
    return or_abort(calloc(1, size > 0 ? size : 1));
}

void *memory_resize(void *block, size_t size)
{
    return or_abort(realloc(block, size > 0 ? size : 1));
}

void *arena_take_from_new_block(struct arena *arena, size_t size)
{
    size_t capacity = arena->used < LARGEST_BLOCK ? arena->used + SMALLEST_BLOCK : LARGEST_BLOCK;
    bool alone = size > capacity / 2;
    struct arena_block *block = memory_resize(NULL, sizeof *block + (alone ? size : capacity));
    block->previous = arena->blocks;
    block->adopted = NULL;
    arena->blocks = block;
    if (!alone) {
        arena->next = block->bytes + size;
        arena->remaining = capacity - size;
    }
    return block->bytes;
}

void arena_adopt(struct arena *arena, void *memory, size_t size)
{
    struct arena_block *block = memory_resize(NULL, sizeof *block);
    block->previous = arena->blocks;
    block->adopted = memory;
    arena->blocks = block;
    arena->used += size;
}

void *arena_zeroed(struct arena *arena, size_t size)
{
    return memset(arena_take(arena, size), 0, size);
}

char *arena_copy(struct arena *arena, const void *bytes, size_t length)
{
    char *copy = arena_take(arena, length + 1);
    if (length > 0) {
        memcpy(copy, bytes, length);
    }
    copy[length] = '\0';
    return copy;
}

char *arena_text(struct arena *arena, const char *text)
{
    return text == NULL ? NULL : arena_copy(arena, text, strlen(text));
}

char *arena_format(struct arena *arena, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    char *copy = arena_text(arena, or_abort(length < 0 ? NULL : text));
    free(text);
    return copy;
}

/* The capacity is the next power of two, so it need not be stored. */
void *arena_make_room(struct arena *arena, void *items, size_t count, size_t item_size)
{
    if (count == 0) {
        return arena_take(arena, FIRST_CAPACITY * item_size);
    }
    if (count < FIRST_CAPACITY || (count & (count - 1)) != 0) {
        return items;
    }
    return memcpy(arena_take(arena, 2 * count * item_size), items, count * item_size);
}

void arena_free(struct arena *arena)
{
    while (arena->blocks != NULL) {
        struct arena_block *previous = arena->blocks->previous;
        free(arena->blocks->adopted);
        free(arena->blocks);
        arena->blocks = previous;
    }
    *arena = (struct arena){0};
}
