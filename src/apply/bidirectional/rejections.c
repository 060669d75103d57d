#include "apply/bidirectional/rejections.h"

#include "base/log.h"
#include "db/db.h"
#include "db/value/value_json.h"

static struct value row_as_json(const struct table_pair *pair, enum end end, const struct value *row,
                                size_t column_count, struct arena *arena)
{
    if (row == NULL) {
        return NULL_VALUE;
    }
    const struct context *context = pair->from[end];
    json_t *object = json_object();
    for (const struct column_pair *column = pair->columns; column < pair->columns + column_count; column++) {
        struct value plain = db_model_value(context->db.source, table_pair_mapping(pair, end)->encoding,
                                            column->from[end]->source, column_pair_value(column, end, row), arena);
        json_object_set_new(object, column->from[MASTER]->source->name, value_json(&plain));
    }
    return value_text(json_finish(object, arena));
}

static bool add_record(struct rejections *rejections, struct loader *loader, const struct change *change,
                       struct decision decision, const struct key_entry *entry, struct error *err)
{
    const struct context *context = rejections->direction->context;
    const struct table_pair *pair = table_pairs_find(rejections->direction->pairs, REPLICA, change);
    const struct member *member = &context->members[pair->member[REPLICA]];
    const struct value *row = change->before != NULL ? change->before : change->after;
    SCOPED(arena_free) struct arena arena = {0};
    char sequence[SEQUENCE_SIZE];
    sequence_to_bytes(change->transaction->sequence, sequence);
    const struct value values[] = {
        value_text(context->set->id),
        value_bytes(VALUE_BLOB, sequence, sizeof sequence),
        value_integer(++rejections->record_count),
        value_text(context->set->name),
        value_integer(decision.code),
        value_integer(change->transaction->commit_time),
        value_text(member->target_schema),
        value_text(member->target_name),
        value_text(operation_name(change->operation)),
        row != NULL ? row_as_json(pair, REPLICA, row, pair->key_count, &arena) : value_text("{}"),
        row_as_json(pair, REPLICA, change->before, pair->column_count, &arena),
        row_as_json(pair, REPLICA, change->after, pair->column_count, &arena),
        row_as_json(pair, MASTER, entry != NULL ? entry->rows[MASTER] : NULL, pair->column_count, &arena),
        value_text(text_is_utf8(decision.reason, strlen(decision.reason)) ? decision.reason
                                                                          : "the master refused the change")};
    return loader->sink.take(&loader->sink, values, err);
}

bool rejections_record(struct rejections *rejections, const struct change *changes, size_t count,
                       const struct decision *decisions, const struct touched_keys *touched, struct error *err)
{
    struct db *db = rejections->direction->context->db.target;
    SCOPED(arena_free) struct arena arena = {0};
    const struct mapping mapping =
        catalog_mapping(catalog_table(db, "spillway_rejection", &arena), db->driver->dialect.own_encoding, &arena);
    struct loader *loader = NULL;
    bool ok = db->driver->sql->open_loader(db, &mapping, &loader, err);
    for (size_t i = 0; ok && i < count; i++) {
        const struct change *change = &changes[i];
        if (decisions[i].code != ACCEPTED) {
            rejections->direction->applier->tally.rejected +=
                !sequence_equal(rejections->last_rejected, change->transaction->sequence);
            rejections->last_rejected = change->transaction->sequence;
            ok = add_record(rejections, loader, change, decisions[i], touched_keys_first(&touched[i]), err);
        }
    }
    return loader != NULL && loader->finish(loader, ok, err);
}

static bool mark_page(struct rejections *rejections, const struct result *transactions, struct error *err)
{
    struct db *capture = rejections->direction->context->db.capture;
    bool ok = true;
    for (int code = REJECTED_CONFLICT; ok && code <= REJECTED_CONSTRAINT; code++) {
        SCOPED(sql_free) struct sql list = {.db = capture};
        for (size_t i = 0; i < transactions->row_count; i++) {
            struct sequence sequence = result_sequence(transactions, i, 0);
            if (result_integer(transactions, i, 1) == code) {
                sql_add(&list, "%,%P", list.text.length, &sequence);
            }
        }
        ok = list.text.length == 0 ||
             db_run(capture, err, "UPDATE %C SET ibmsnap_rej_code = '%d' WHERE ibmsnap_commitseq IN (%R)",
                    "ibmsnap_uow", code, sql_text(&list));
    }
    return ok;
}

bool rejections_mark_uow(struct rejections *rejections, struct error *err)
{
    const struct context *context = rejections->direction->context;
    struct result transactions = {.row_count = MOST_LISTED};
    int64_t count = 0;
    bool ok = true;
    while (ok && transactions.row_count == MOST_LISTED) {
        SCOPED(arena_free) struct arena arena = {0};
        ok = db_query(context->db.target, &arena, &transactions, err,
                      "SELECT commitseq, min(rej_code) FROM %C WHERE set_id = %S AND commitseq > %P"
                      " GROUP BY commitseq ORDER BY commitseq LIMIT %d",
                      "spillway_rejection", context->set->id, &rejections->marked, MOST_LISTED) &&
             mark_page(rejections, &transactions, err);
        count += ok ? (int64_t)transactions.row_count : 0;
        rejections->marked = ok && transactions.row_count > 0
                                 ? result_sequence(&transactions, transactions.row_count - 1, 0)
                                 : rejections->marked;
    }
    if (count > 0) {
        log_warning("set %s: the master has rejected changes of %s transaction%s at the replica; `spillway rejection "
                    "list %s` shows them",
                    context->set->name, text_of_count(count).text, text_plural(count),
                    context_set_arguments(context).text);
    }
    return ok;
}
