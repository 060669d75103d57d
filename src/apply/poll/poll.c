#include "apply/poll/poll.h"

#include <inttypes.h>

#include "apply/core/reload.h"

struct spooler {
    struct row_sink sink;
    struct poll *poll;
    size_t width;
    size_t hashed_width;
    uint64_t digest;
};

static bool spool_row(struct row_sink *sink, const struct value *row, struct error *err)
{
    struct spooler *spooler = (struct spooler *)sink;
    uint64_t hash = 1;
    for (size_t i = 0; i < spooler->hashed_width; i++) {
        hash = value_hash(&row[i], hash + row[i].tag);
    }
    spooler->digest += hash;
    return spool_add_row(&spooler->poll->rows, row, spooler->width, err);
}

size_t poll_width(const struct poll *poll)
{
    return poll->context->table_map.projections[poll->member].rows->column_count +
           (poll->has_changes ? POLLED_FIRST_COLUMN : 0);
}

bool poll_scan(struct poll *poll, struct db *db, const char *query, uint64_t *digest, struct error *err)
{
    const struct projection *projection = &poll->context->table_map.projections[poll->member];
    size_t width = poll_width(poll);
    size_t prefix = width - projection->rows->column_count;
    struct column *columns = memory_zeroed(width * sizeof *columns);
    for (size_t i = 0; i < width; i++) {
        columns[i] = i >= prefix ? projection->rows->columns[i - prefix]
                                 : (struct column){.kind = i == POLLED_PASSES_FILTER ? KIND_INTEGER
                                                           : i == POLLED_COMMITSEQ   ? KIND_BLOB
                                                                                     : KIND_TEXT,
                                                   .bookkeeping = true};
    }
    /* An aggregate's last two columns are times, which differ in every poll. */
    struct spooler spooler = {
        {.take = spool_row}, poll, width, width - (projection->member->type->aggregates ? 2 : 0), 0};
    bool ok = db->driver->sql->scan(db, query, columns, width, poll->context->table_map.mappings[poll->member].encoding,
                                    &spooler.sink, err);
    free(columns);
    *digest = spooler.digest;
    return ok;
}

void poll_start_token(struct poll *poll, uint64_t seed, const char **rest)
{
    SCOPED(arena_free) struct arena arena = {0};
    const struct projection *projection = &poll->context->table_map.projections[poll->member];
    const char *stored = poll->context->checkpoint.tables[poll->member].poll_token;
    seed = text_hash(
        projection->member->predicate,
        member_hash_columns(projection->member, seed + poll->context->table_map.mappings[poll->member].encoding));
    /* A view's rows are stored as they were read, so they depend on all the view's columns and on the key. */
    if (projection->member->feed == FEED_VIEW) {
        seed = text_hash(table_signature(projection->source, &arena),
                         text_hash(table_signature(&projection->layout, &arena), seed));
    }
    buffer_add_format(&poll->token, "%016" PRIx64 " ", seed);
    *rest = stored != NULL && text_starts_with(stored, buffer_text(&poll->token)) ? stored + poll->token.length : NULL;
}

bool poll_mark_reload(struct poll *poll, struct error *err)
{
    const struct member *member = &poll->context->members[poll->member];
    poll->is_reload = true;
    return member->feed == FEED_REFRESH || !member->complete ||
           reload_require_allowed(poll->context, poll->member, err);
}

void poll_reset(struct poll *poll)
{
    if (!poll->borrows_rows) {
        spool_free(&poll->rows);
    }
    poll->rows = EMPTY_SPOOL;
    poll->borrows_rows = false;
    buffer_free(&poll->token);
    poll->is_pending = poll->awaits_load = false;
    poll->is_reload = false;
    poll->has_changes = false;
}

bool poll_clear(const struct poll *poll, const struct transaction *transaction, struct error *err)
{
    return poll->sink->operations->add(poll->sink, poll->member, transaction, NULL, err) &&
           checkpoint_store_refill(&poll->context->checkpoint, poll->member, err);
}

bool poll_hint_redefine(const struct poll *poll, const char *preface, const char *options, struct error *err)
{
    struct context *context = poll->context;
    return error_hint(err,
                      "%sredefine the member with `spillway member add %s%s`, adding any other options that it had",
                      preface, member_replace_arguments(&context->members[poll->member], &context->arena), options);
}

void poll_free(struct poll *poll)
{
    poll_reset(poll);
    const char **token = &poll->context->checkpoint.tables[poll->member].poll_token;
    *token = arena_text(&poll->context->arena, *token);
    buffer_free(&poll->stored_token);
    arena_free(&poll->arena);
}
