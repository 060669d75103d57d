#include "drivers/mysql/history/follower.h"

#include "drivers/mysql/history/ddl_scan.h"
#include "drivers/mysql/history/history_store.h"
#include "drivers/mysql/history/history_update.h"
#include "drivers/mysql/history/replay.h"

enum {
    CHECKPOINT_DISTANCE = 8 << 20
};

/* A table that is gone may still have changes to read, unless another has taken its name. */
static bool has_latest_version(const struct schema_history *history, const struct watched_table *watched)
{
    const struct table *table = watched->table;
    const struct schema_version *head = watched->history != NULL ? table_history_head(watched->history) : NULL;
    if (head == NULL || head->name == NULL) {
        return table->id == 0 || schema_history_find(history, table->name) == NULL;
    }
    const struct table present = table_as_present(table);
    bool same = schema_version_describes(head, &present);
    for (size_t i = 0; same && i < present.column_count; i++) {
        same = head->columns[i].number == table->columns[i].number;
    }
    return same;
}

static bool use_history(struct history_follower *follower, struct error *err)
{
    struct binlog_filter *filter = follower->filter;
    binlog_filter_use_history(filter, &follower->history);
    for (size_t i = 0; i < filter->count; i++) {
        if (!has_latest_version(&follower->history, &filter->tables[i])) {
            return error_set(err, ERROR_RESTART, "the definition of table %s has changed",
                             filter->tables[i].table->label);
        }
    }
    return true;
}

static bool update(struct history_follower *follower, struct error *err)
{
    const struct binlog_filter *filter = follower->filter;
    SCOPED(arena_free) struct arena arena = {0};
    const char **names = ARENA_NEW(&arena, const char *, filter->count);
    for (size_t i = 0; i < filter->count; i++) {
        names[i] = filter->tables[i].table->name;
    }
    return history_update(follower->db, &(struct history_request){true, names, filter->count}, &follower->history,
                          err) &&
           use_history(follower, err);
}

/* DDL for any table of the history counts, since the checkpoint must not pass it. */
static bool take_statement(struct statement_observer *observer, const struct logged_statement *logged,
                           struct error *err)
{
    struct history_follower *follower = (struct history_follower *)observer;
    const struct schema_history *history = &follower->history;
    const struct binlog_filter *filter = follower->filter;
    if (history->revision == 0 || logged->place < history->checkpoint.place ||
        !statement_may_redefine(&logged->statement)) {
        return true;
    }
    for (size_t i = 0; i < logged->statement.table_count; i++) {
        const char *name = replay_local_name(logged, i, filter->database, filter->name_case);
        if (name != NULL &&
            (schema_history_find(history, name) != NULL || binlog_filter_find_at(filter, name, UINT64_MAX) != NULL)) {
            return update(follower, err);
        }
    }
    return true;
}

static bool lacks_tables(const struct history_follower *follower)
{
    const struct binlog_filter *filter = follower->filter;
    bool lacks = follower->history.revision == 0;
    for (size_t i = 0; !lacks && i < filter->count; i++) {
        const struct table *table = filter->tables[i].table;
        lacks = table->id != 0 && schema_history_find_id(&follower->history, table->id) == NULL;
    }
    return lacks;
}

/* The reader will not see DDL before its place. Clears *is_complete if there is any, or if this is another log. */
static bool check_up_to(struct history_follower *follower, uint64_t place, bool *is_complete, struct error *err)
{
    struct ddl_scan scan;
    bool is_lost = false;
    ddl_scan_init(&scan, follower->db, &follower->history, false);
    bool ok = ddl_scan_resume(&scan, place, &is_lost, err);
    *is_complete = !is_lost;
    for (size_t i = 0; i < scan.named_count; i++) {
        *is_complete &= !scan.named[i].had_history || !scan.named[i].may_be_redefined;
    }
    ddl_scan_close(&scan);
    return ok;
}

static bool load(struct history_follower *follower, uint64_t place, struct error *err)
{
    bool is_complete = false;
    return history_store_load(follower->db, false, &follower->history, err) &&
           (lacks_tables(follower) || check_up_to(follower, place, &is_complete, err)) &&
           (is_complete ? use_history(follower, err) : update(follower, err));
}

bool history_follower_start(struct history_follower *follower, struct db *db, struct binlog_filter *filter,
                            uint64_t place, struct error *err)
{
    *follower = (struct history_follower){.observer = {take_statement}, .db = db, .filter = filter};
    filter->observer = &follower->observer;
    return load(follower, place, err);
}

/* The first position in a new file is always far enough, so the checkpoint leaves a file before that is purged. */
bool history_follower_pass(struct history_follower *follower, const struct binlog_position *reached, struct error *err)
{
    struct schema_history *history = &follower->history;
    bool is_current = true;
    if (history->revision == 0 || history->is_unsaved ||
        reached->place < history->checkpoint.place + CHECKPOINT_DISTANCE) {
        return true;
    }
    history->checkpoint = *reached;
    return !history_store_is_writable(follower->db) ||
           (history_store_advance(follower->db, history, &is_current, err) &&
            (is_current || load(follower, reached->place, err)));
}

void history_follower_free(struct history_follower *follower)
{
    schema_history_free(&follower->history);
}
