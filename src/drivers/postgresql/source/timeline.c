#include "drivers/postgresql/source/timeline.h"

#include <inttypes.h>

#include "drivers/postgresql/schema/types.h"
#include "drivers/postgresql/session.h"
#include "drivers/postgresql/source/slot.h"

enum {
    MARK_DIGITS = 16
};

struct timeline_identity {
    uint64_t cluster;
    uint64_t timeline;
    struct short_text mark;
};

static struct timeline_identity parse_token(const char *token)
{
    char *end = NULL;
    struct timeline_identity identity = {.cluster = strtoull(token, &end, 10)};
    identity.timeline = strtoull(end + (*end == '/'), &end, 10);
    (void)snprintf(identity.mark.text, MARK_DIGITS + 1, "%s", end + (*end == '/'));
    return identity;
}

static void write_token(const struct timeline_identity *identity, char token[TOKEN_SIZE])
{
    (void)snprintf(token, TOKEN_SIZE, "%" PRIu64 "/%" PRIu64 "/%s", identity->cluster, identity->timeline,
                   identity->mark.text);
}

static bool identify(struct db *replication, struct timeline_identity *identity, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result system;
    bool ok = db_query(replication, &arena, &system, err, "IDENTIFY_SYSTEM");
    if (ok) {
        identity->cluster = strtoull(result_text(&system, 0, 0), NULL, 10);
        identity->timeline = (uint64_t)result_integer(&system, 0, 1);
    }
    return ok;
}

static bool fail_on_other_timeline(struct error *err)
{
    return error_set(err, ERROR_GAP,
                     "the source's log has a different timeline history than before, as after a restore or a failover");
}

bool pg_timeline_start(struct db *db, struct db *replication, const char *log, char token[TOKEN_SIZE],
                       struct error *err)
{
    struct timeline_identity present = {.mark = text_random(MARK_DIGITS)};
    if (!identify(replication, &present, err)) {
        return false;
    }
    write_token(&present, token);
    return db_run(db, err,
                  "INSERT INTO %C (log, table_schema, table_name, facts) VALUES (%S, '', '', ARRAY[%S])"
                  " ON CONFLICT (log, table_schema, table_name) DO UPDATE SET facts = excluded.facts",
                  "spillway_watch", log, present.mark.text);
}

bool pg_timeline_check(struct db *db, struct db *replication, const struct position *position, struct error *err)
{
    struct timeline_identity former = parse_token(position->token);
    struct timeline_identity present;
    int64_t log_end = 0;
    if (!identify(replication, &present, err) ||
        !db_number(db, &log_end, err,
                   "SELECT (pg_catalog.pg_current_wal_insert_lsn() - '0/0')::int8 FROM %C"
                   " WHERE table_name = '' AND %S = ANY (facts)",
                   "spillway_watch", former.mark.text)) {
        return false;
    }
    if (log_end == 0 || present.cluster != former.cluster || present.timeline != former.timeline) {
        return fail_on_other_timeline(err);
    }
    return (uint64_t)log_end >= position->sequence.low ||
           error_set(err, ERROR_REWOUND,
                     "%s has gone back in time: its log ends before the position that was already read", db->label);
}

void pg_timeline_note_commit(char token[TOKEN_SIZE], struct pg_commit commit)
{
    size_t length = strcspn(token, " ");
    (void)snprintf(token + length, TOKEN_SIZE - length, " %" PRIu64 " %" PRId64 " %" PRId64, commit.end, commit.time,
                   commit.server_start);
}

bool pg_timeline_check_commit(struct db *db, const char *slot, uint64_t confirmed, const char *token,
                              int64_t server_start, struct error *err)
{
    char *rest = NULL;
    struct pg_commit commit = {.end = strtoull(token + strcspn(token, " "), &rest, 10)};
    commit.time = strtoll(rest, &rest, 10);
    commit.server_start = strtoll(rest, NULL, 10);
    int64_t found = 0;
    if (commit.end <= confirmed || commit.server_start == server_start) {
        return true;
    }
    /* A Commit message is 'C', a byte of flags, two LSNs, and the time. */
    return db_number(db, &found, err,
                     PG_AS_LOGIN_ROLE
                     "SELECT count(*) FROM pg_catalog.pg_logical_slot_peek_binary_changes(%S, %S, NULL, "
                     "'proto_version', '1', 'publication_names', %S, 'messages', 'true') WHERE lsn = %S AND "
                     "substr(data, 1, 1) = 'C' AND substr(data, 19, 8) = int8send(%l::int8)",
                     slot, pg_lsn_text(commit.end).text, slot, pg_lsn_text(commit.end).text, commit.time - PG_EPOCH) &&
           (found > 0 || error_set(err, ERROR_REWOUND,
                                   "%s has gone back in time: its log lacks the transaction that it committed at %s",
                                   db->label, text_of_time(commit.time).text));
}

/*
 * A history file has a line for each ancestor timeline: its number, a tab, and the LSN of the switch. 0 if none fits.
 */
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
    struct timeline_identity former = parse_token(position->token);
    struct timeline_identity present = {.mark = text_random(MARK_DIGITS)};
    struct result log;
    struct result file;
    int64_t has_slot = 0;
    if (!identify(replication, &present, err) ||
        !db_query(db, arena, &log, err, "SELECT log FROM %C WHERE table_name = '' AND %S = ANY (facts)",
                  "spillway_watch", former.mark.text)) {
        return false;
    }
    if (present.cluster != former.cluster || present.timeline < former.timeline || log.row_count == 0) {
        return fail_on_other_timeline(err);
    }
    const char *slot = pg_slot_name(db, result_text(&log, 0, 0), arena);
    if (!db_query(replication, arena, &file, err, "TIMELINE_HISTORY %l", (int64_t)present.timeline) ||
        !db_number(db, &has_slot, err, "SELECT count(*) FROM pg_catalog.pg_replication_slots WHERE slot_name = %S",
                   slot)) {
        return false;
    }
    if (find_fork(result_text(&file, 0, 1), former.timeline) < position->sequence.low) {
        return error_set(err, ERROR_REWOUND, "%s was promoted or restored without all of the log that was already read",
                         db->label);
    }
    if (!has_slot) {
        return error_set(err, ERROR_GAP, "%s was promoted or restored without replication slot %s", db->label, slot);
    }
    if (!db_run(db, err, "UPDATE %C SET facts = facts || %S::text WHERE log = %S AND table_name = ''", "spillway_watch",
                present.mark.text, result_text(&log, 0, 0))) {
        return false;
    }

    position->sequence = sequence_at(sequence_epoch(position->sequence) + 1, position->sequence.low);
    write_token(&present, position->token);
    return true;
}

bool pg_timeline_relocate(struct db *db, struct position *position, struct error *err)
{
    int64_t timeline = 0;
    /* A WAL file's name starts with the timeline, which saves a replication connection nearly every time. */
    if (!db_number(db, &timeline, err,
                   "SELECT ('x' || left(pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_lsn()), 8))::bit(32)::int8"
                   " WHERE NOT pg_catalog.pg_is_in_recovery()")) {
        return false;
    }
    if (timeline == 0) {
        error_set(err, ERROR_RETRY, "%s is a standby", db->label);
        return error_hint(err, PG_PRIMARY_HINT);
    }
    if ((uint64_t)timeline == parse_token(position->token).timeline) {
        return true;
    }
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED(db_close_at) struct db *replication = NULL;
    return pg_open_replication(db, &replication, err) && move_to_timeline(db, replication, position, &arena, err);
}
