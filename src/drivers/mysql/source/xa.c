#include "drivers/mysql/source/xa.h"

#include <strings.h>

#include "base/clock.h"
#include "base/task.h"
#include "drivers/mysql/source/stream.h"

#define LONGEST_WAIT (100 * MILLISECOND)

static size_t index_of(const struct xa_list *list, const char *id)
{
    size_t index = 0;
    while (index < list->count && strcasecmp(list->ids[index], id) != 0) {
        index++;
    }
    return index;
}

bool xa_remove(struct xa_list *list, const char *id)
{
    size_t index = index_of(list, id);
    if (index == list->count) {
        return false;
    }
    list->ids[index] = list->ids[--list->count];
    return true;
}

static bool list_prepared(struct db *db, struct arena *arena, struct xa_list *list, struct error *err)
{
    enum {
        FORMAT,
        GLOBAL_LENGTH,
        BRANCH_LENGTH,
        DATA
    };
    struct result rows;
    *list = (struct xa_list){0};
    if (!db_query(db, arena, &rows, err, "XA RECOVER")) {
        return false;
    }
    for (size_t i = 0; i < rows.row_count; i++) {
        struct cursor data = cursor_over(result_value(&rows, i, DATA)->bytes, result_value(&rows, i, DATA)->length);
        struct buffer id = transaction_buffer_xa_id(&data, (uint64_t)result_integer(&rows, i, GLOBAL_LENGTH),
                                                    (uint64_t)result_integer(&rows, i, BRANCH_LENGTH),
                                                    (int32_t)result_integer(&rows, i, FORMAT));
        *ARENA_PUSH(arena, list->ids, list->count) = buffer_finish(&id, arena);
    }
    return true;
}

bool xa_await_prepared(struct db *db, const struct xa_list *idle, struct arena *arena, struct xa_list *pending,
                       struct error *err)
{
    bool ok = list_prepared(db, arena, pending, err);
    for (size_t i = 0; i < idle->count; i++) {
        (void)xa_remove(pending, idle->ids[i]);
    }
    for (int64_t deadline = clock_steady() + LONGEST_WAIT; ok && pending->count > 0 && clock_steady() < deadline;) {
        SCOPED(arena_free) struct arena scratch = {0};
        struct xa_list still;
        ok = task_sleep(MILLISECOND, err) && list_prepared(db, &scratch, &still, err);
        for (size_t i = pending->count; ok && i-- > 0;) {
            if (index_of(&still, pending->ids[i]) == still.count) {
                pending->ids[i] = pending->ids[--pending->count];
            }
        }
    }
    return ok;
}

bool xa_find_idle(struct db *db, const struct xa_list *pending, struct arena *arena, struct xa_list *idle,
                  struct error *err)
{
    struct binlog_files files;
    if (!dump_list_files(db, arena, &files, err)) {
        return false;
    }
    uint64_t file = place_file(files.end) > files.first ? place_file(files.end) - 1 : files.first;
    bool *committed = ARENA_NEW(arena, bool, pending->count + 1);
    struct batch nothing = {.budget = 1};
    struct stream stream;
    stream_init_for_search(&stream, db);
    const struct transaction_buffer *buffer = &stream.decoder.buffer;
    bool ok = stream_start_file(&stream, &files, file, err);
    while (ok && !stream_has_passed(&stream, files.end)) {
        ok = stream_await_step(&stream, &nothing, err);
        if (buffer->group.committed_xa != NULL) {
            committed[index_of(pending, buffer->group.committed_xa)] = true;
        }
    }
    /* An id can be used again. */
    for (size_t i = 0; i < buffer->prepared_count; i++) {
        committed[index_of(pending, buffer->prepared[i].id)] = false;
    }
    for (size_t i = 0; ok && i < pending->count; i++) {
        if (!committed[i]) {
            *ARENA_PUSH(arena, idle->ids, idle->count) = pending->ids[i];
        }
    }
    stream_close(&stream);
    return ok;
}
