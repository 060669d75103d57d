#include "drivers/postgresql/history.h"

#include <inttypes.h>

#include "drivers/postgresql/source.h"
#include "drivers/postgresql/types.h"

enum {
    MARK_DIGITS = 16
};

struct history {
    uint64_t cluster;
    uint64_t timeline;
    const char *mark;
};

static struct history history_of_token(const char *token)
{
    char *end = NULL;
    struct history history = {.cluster = strtoull(token, &end, 10)};
    history.timeline = strtoull(end + (*end == '/'), &end, 10);
    history.mark = end + (*end == '/');
    return history;
}

static void write_token(const struct history *history, char token[TOKEN_SIZE])
{
    (void)snprintf(token, TOKEN_SIZE, "%" PRIu64 "/%" PRIu64 "/%s", history->cluster, history->timeline, history->mark);
}

static bool identify(struct db *replication, struct history *history, struct error *err)
{
    struct arena arena = {0};
    struct result system;
    bool ok = db_query(replication, &arena, &system, err, "IDENTIFY_SYSTEM");
    if (ok) {
        history->cluster = strtoull(result_text(&system, 0, 0), NULL, 10);
        history->timeline = (uint64_t)result_integer(&system, 0, 1);
    }
    arena_free(&arena);
    return ok;
}

static bool fail_at_other_history(struct error *err)
{
    return error_set(err, ERROR_GAP,
                     "the source's log has another history than before, as after a restore or a failover");
}

bool pg_history_start(struct db *db, struct db *replication, const char *log, char token[TOKEN_SIZE], struct error *err)
{
    struct short_text mark = text_random(MARK_DIGITS);
    struct history present = {.mark = mark.text};
    if (!identify(replication, &present, err)) {
        return false;
    }
    write_token(&present, token);
    return db_run(db, err,
                  "INSERT INTO %C (log, table_schema, table_name, facts) VALUES (%S, '', '', ARRAY[%S])"
                  " ON CONFLICT (log, table_schema, table_name) DO UPDATE SET facts = excluded.facts",
                  "spillway_watch", log, present.mark);
}

bool pg_history_check(struct db *db, struct db *replication, const struct position *position, struct error *err)
{
    struct history former = history_of_token(position->token);
    struct history present;
    int64_t goes_on = 0;
    return identify(replication, &present, err) &&
           db_number(db, &goes_on, err,
                     "SELECT pg_catalog.pg_current_wal_insert_lsn() >= %S FROM %C"
                     " WHERE table_name = '' AND %S = ANY (facts)",
                     pg_lsn_text(position->sequence.low).text, "spillway_watch", former.mark) &&
           ((goes_on && present.cluster == former.cluster && present.timeline == former.timeline) ||
            fail_at_other_history(err));
}

/* A timeline's history file has a line for each ancestor: its number, a tab, and where it was left. 0 if it is none. */
static uint64_t find_fork(const char *file, uint64_t ancestor)
{
    for (const char *line = file; line != NULL && *line != '\0'; line += strcspn(line, "\n"), line += *line == '\n') {
        char *end = NULL;
        if (strtoull(line, &end, 10) == ancestor && *end == '\t') {
            return pg_parse_lsn(end + 1);
        }
    }
    return 0;
}

static bool move_to_timeline(struct db *db, struct db *replication, struct position *position, struct arena *arena,
                             struct error *err)
{
    struct history former = history_of_token(position->token);
    struct history present = {.mark = arena_text(arena, text_random(MARK_DIGITS).text)};
    struct result log;
    struct result file;
    int64_t has_slot = 0;
    if (!identify(replication, &present, err) ||
        !db_query(db, arena, &log, err, "SELECT log FROM %C WHERE table_name = '' AND %S = ANY (facts)",
                  "spillway_watch", former.mark)) {
        return false;
    }
    if (present.cluster != former.cluster || present.timeline < former.timeline || log.row_count == 0) {
        return fail_at_other_history(err);
    }
    const char *slot = pg_slot_name(db, result_text(&log, 0, 0), arena);
    if (!db_query(replication, arena, &file, err, "TIMELINE_HISTORY %l", (int64_t)present.timeline) ||
        !db_number(db, &has_slot, err, "SELECT count(*) FROM pg_catalog.pg_replication_slots WHERE slot_name = %S",
                   slot)) {
        return false;
    }
    if (find_fork(result_text(&file, 0, 1), former.timeline) < position->sequence.low) {
        return error_set(err, ERROR_GAP, "%s was promoted or restored without all of the log that we had read",
                         db->label);
    }
    if (!has_slot) {
        return error_set(err, ERROR_GAP, "%s was promoted or restored without replication slot %s", db->label, slot);
    }
    if (!db_run(db, err, "UPDATE %C SET facts = facts || %S::text WHERE log = %S AND table_name = ''", "spillway_watch",
                present.mark, result_text(&log, 0, 0))) {
        return false;
    }

    position->sequence = sequence_at(sequence_epoch(position->sequence) + 1, position->sequence.low);
    write_token(&present, position->token);
    return true;
}

bool pg_history_relocate(struct db *db, struct position *position, struct error *err)
{
    int64_t timeline = 0;
    /* The name of a log file starts with it, which saves a replication connection nearly every time. */
    if (!db_number(db, &timeline, err,
                   "SELECT ('x' || left(pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_lsn()), 8))::bit(32)::int8"
                   " WHERE NOT pg_catalog.pg_is_in_recovery()")) {
        return false;
    }
    if (timeline == 0) {
        error_set(err, ERROR_RETRY, "%s is a standby", db->label);
        return error_hint(err, PG_PRIMARY_HINT);
    }
    if ((uint64_t)timeline == history_of_token(position->token).timeline) {
        return true;
    }
    struct arena arena = {0};
    struct db *replication = NULL;
    bool ok = pg_open_replication(db, &replication, err) && move_to_timeline(db, replication, position, &arena, err);
    db_close(replication);
    arena_free(&arena);
    return ok;
}
