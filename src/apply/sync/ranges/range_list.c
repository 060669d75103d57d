#include "apply/sync/ranges/range_list.h"

enum {
    COMPARES = 1,
    FILLS_KEY = 2
};

struct range_list range_list_start(const struct table *table, uint64_t identity, bool compares, struct arena *arena)
{
    struct pending_range *whole = ARENA_NEW(arena, struct pending_range, 1);
    whole->range.table = table;
    return (struct range_list){identity, compares, .first = whole};
}

void range_list_split(struct pending_range *pending, const struct value *key, struct arena *arena)
{
    struct pending_range *rest = ARENA_NEW(arena, struct pending_range, 1);
    *rest = (struct pending_range){pending->range, .next = pending->next};
    rest->range.after = key;
    pending->range.until = key;
    pending->next = rest;
}

void range_list_remove(struct range_list *list, const struct pending_range *pending)
{
    struct pending_range **link = &list->first;
    while (*link != pending) {
        link = &(*link)->next;
    }
    *link = pending->next;
}

static void encode_key(const struct value *key, size_t width, struct buffer *out)
{
    buffer_add_byte(out, key != NULL);
    if (key != NULL) {
        row_encode(key, width, out);
    }
}

const char *range_list_encode(const struct range_list *list, struct arena *arena)
{
    SCOPED(buffer_free) struct buffer bytes = {0};
    struct buffer hex = {0};
    buffer_add_u64(&bytes, list->identity);
    buffer_add_byte(&bytes, (list->compares ? COMPARES : 0) | (list->fills_key ? FILLS_KEY : 0));
    buffer_add_byte(&bytes, list->has_paused);
    buffer_add_u64(&bytes, (uint64_t)list->rows);
    buffer_add_u64(&bytes, (uint64_t)list->written);
    for (const struct pending_range *pending = list->first; pending != NULL; pending = pending->next) {
        encode_key(pending->range.after, pending->range.table->key_count, &bytes);
        encode_key(pending->range.until, pending->range.table->key_count, &bytes);
    }
    buffer_add_hex(&hex, bytes.bytes, bytes.length);
    return buffer_finish(&hex, arena);
}

static const struct value *decode_key(struct cursor *in, size_t width, struct arena *arena)
{
    struct value *key = cursor_u8(in) != 0 ? ARENA_NEW(arena, struct value, width) : NULL;
    if (key != NULL) {
        row_decode(in, key, width);
    }
    return key;
}

bool range_list_decode(const char *text, const struct key_range *whole, uint64_t identity, struct arena *arena,
                       struct range_list *list)
{
    size_t length = strlen(text);
    if (length % 2 != 0 || strspn(text, "0123456789abcdefABCDEF") != length) {
        return false;
    }
    const struct value bytes = value_from_hex(text, length, arena);
    struct cursor in = cursor_over(bytes.bytes, bytes.length);
    *list = (struct range_list){.identity = cursor_u64(&in)};
    int method = cursor_u8(&in);
    list->compares = method & COMPARES;
    list->fills_key = method & FILLS_KEY;
    list->has_paused = cursor_u8(&in) != 0;
    list->rows = (int64_t)cursor_u64(&in);
    list->written = (int64_t)cursor_u64(&in);
    for (struct pending_range **link = &list->first; list->identity == identity && in.remaining > 0;
         link = &(*link)->next) {
        *link = ARENA_NEW(arena, struct pending_range, 1);
        (*link)->range = *whole;
        (*link)->range.after = decode_key(&in, whole->table->key_count, arena);
        (*link)->range.until = decode_key(&in, whole->table->key_count, arena);
    }
    return list->identity == identity && !in.overrun;
}
