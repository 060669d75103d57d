/* A queue as a worker's destination: answers the members' requests, and chooses the tables to publish. */
#include "base/clock.h"
#include "capture/queue/publisher.h"
#include "capture/staging/cd_table.h"

struct answer {
    struct capture_attempt *attempt;
    struct sequence position;
    struct sql sql;
    bool affects_readers;
    struct table_heading *headings;
};

static void add_source_table(struct answer *answer, const struct registration *registration, const struct table *table,
                             const bool *columns, struct sequence since)
{
    struct capture_attempt *attempt = answer->attempt;
    struct source_table *source_table = &attempt->source_tables[attempt->count];
    *source_table = cd_table_source_table(attempt->data, table);
    source_table->encoding = attempt->data->driver->dialect.own_encoding;
    source_table->since = since;
    source_table->wants_old_rows = registration_wants_old_rows(registration);
    answer->headings[attempt->count] =
        table_heading_make(registration->schema, registration->name, table, columns, &attempt->arena);
    attempt->registrations[attempt->count++] = registration;
}

/* Clearing the members' synchpoints tells them that changes were missed. */
static void answer_table(struct answer *answer, const struct registration *registration, const char *which_table,
                         bool is_asked_for, bool has_readers)
{
    struct capture_attempt *attempt = answer->attempt;
    const char *route = attempt->options->route;
    const struct table *table =
        registration != NULL ? schema_find(&attempt->schema, registration->schema, registration->name) : NULL;
    const bool *columns =
        table != NULL && table_is_logged(table) ? queue_table_columns(registration, table, &attempt->arena) : NULL;
    const char *signature = columns != NULL ? table_part_signature(table, columns, &attempt->arena) : NULL;
    bool continues = columns != NULL && table_match_signature(table, registration->published, &attempt->arena) != NULL;
    bool is_published = continues || (columns != NULL && is_asked_for);
    struct sequence oldest = continues ? registration->oldest : answer->position;
    if (!continues || !text_equal(signature, registration->published)) {
        /* Even a member that has only just asked may have read the table's schema before it changed. */
        answer->affects_readers |= has_readers || !is_published || !text_equal(signature, registration->signature);
        sql_add(&answer->sql, "DELETE FROM %C WHERE %R AND %R;", "spillway_queue_table",
                attempt->publisher->row_condition, which_table);
        if (is_published) {
            sql_add(&answer->sql,
                    "INSERT INTO %C (log_name, source_owner, source_table, signature, old_synchpoint, gap_cause) "
                    "VALUES (%S, %S, %S, %S, %P, %S);",
                    "spillway_queue_table", route_log_name(route, attempt->options->schema, &attempt->arena),
                    registration->schema, registration->name, signature, &oldest,
                    continues ? registration->gap_cause : NULL);
        }
    }
    if (!continues) {
        sql_add(&answer->sql, "UPDATE %C SET synchpoint = NULL WHERE %R AND route = %S AND synchpoint >= %P;",
                "ibmsnap_pruncntl", which_table, route, is_published ? &first_real_sequence : &(struct sequence){0});
    }
    if (is_published) {
        add_source_table(answer, registration, table, columns, oldest);
    }
    if (is_published && is_asked_for) {
        sql_add(&answer->sql,
                "UPDATE %C SET synchpoint = %P, synchtime = %W WHERE %R AND route = %S AND synchpoint < %P;",
                "ibmsnap_pruncntl", &answer->position, clock_utc(), which_table, route, &first_real_sequence);
    }
}

static bool answer_all(struct answer *answer, const struct queue_row *row, struct error *err)
{
    struct capture_attempt *attempt = answer->attempt;
    struct db *db = attempt->db;
    struct registrations registrations;
    struct result wanted;
    if (!capture_attempt_read_registrations(attempt, &registrations, err) ||
        !queue_tables_read(db, row->route, &attempt->arena, &registrations, err) ||
        !db_query(db, &attempt->arena, &wanted, err,
                  "SELECT source_owner, source_table, count(CASE WHEN synchpoint < %P THEN 1 END), count(*) FROM %C"
                  " WHERE route = %S AND synchpoint IS NOT NULL GROUP BY source_owner, source_table",
                  &first_real_sequence, "ibmsnap_pruncntl", row->route)) {
        return false;
    }
    answer->headings = ARENA_NEW(&attempt->arena, struct table_heading, registrations.count);
    for (size_t i = 0; i < wanted.row_count; i++) {
        const char *schema = result_text(&wanted, i, 0);
        const char *name = result_text(&wanted, i, 1);
        answer_table(answer, registrations_find(&registrations, schema, name),
                     sql_format(db, &attempt->arena, "source_owner = %S AND source_table = %S", schema, name),
                     result_integer(&wanted, i, 2) > 0, result_integer(&wanted, i, 3) > result_integer(&wanted, i, 2));
    }
    /* Forgets the tables that are no longer published, so that each has a gap if it is published again. */
    for (const struct registration *item = registrations.items; item < registrations.items + registrations.count;
         item++) {
        size_t source_table = 0;
        while (item->published != NULL && source_table < attempt->count &&
               attempt->registrations[source_table] != item) {
            source_table++;
        }
        if (item->published != NULL && source_table == attempt->count) {
            sql_add(&answer->sql, "DELETE FROM %C WHERE %R AND source_owner = %S AND source_table = %S;",
                    "spillway_queue_table", attempt->publisher->row_condition, item->schema, item->name);
        }
    }
    return true;
}

/* Publishing from a copy of the source raises the revision, so that the original's readers stop. */
static bool prepare(struct capture_attempt *attempt, struct error *err)
{
    struct db *db = attempt->db;
    struct queue_row row;
    struct publisher *publisher = attempt->publisher = ARENA_NEW(&attempt->arena, struct publisher, 1);
    if (!queue_row_read(db, attempt->options->route, &attempt->arena, &row, err) ||
        (row.history == NULL && !error_set(err, ERROR_RESTART, "the queue's last set has left")) ||
        !publisher_open(publisher, attempt, &row, err)) {
        return false;
    }
    struct answer answer = {.attempt = attempt,
                            .position = sequence_later(attempt->restart.position.sequence, publisher->next.from),
                            .sql = {.db = db},
                            .affects_readers = row.source_url != NULL && !text_equal(row.source_url, db->label)};
    bool ok = answer_all(&answer, &row, err) && db_begin(db, DB_WRITE, err) &&
              db_run(db, err, "%RUPDATE %C SET revision = revision + %d, error = NULL, hint = NULL WHERE %R",
                     sql_text(&answer.sql), "spillway_queue", answer.affects_readers, publisher->row_condition);
    sql_free(&answer.sql);
    publisher->next.revision += answer.affects_readers;
    publisher->body = (struct body_writer){.headings = answer.headings, .source_table_count = attempt->count};
    return db_end(db, ok, err);
}

static bool deliver(struct capture_attempt *attempt, struct pump *pump, struct error *err)
{
    pump->writer = &attempt->publisher->writer;
    return pump_run(pump, err);
}

static void finish(struct capture_attempt *attempt, const struct error *failure)
{
    struct error ignored;
    if (failure != NULL && (failure->kind == ERROR_STOP || failure->kind == ERROR_RETRY)) {
        (void)!db_run(attempt->db, &ignored, "UPDATE %C SET error = %S, hint = %S WHERE %R", "spillway_queue",
                      failure->message, failure->hint,
                      queue_condition(attempt->db, attempt->options->route, &attempt->arena));
    }
    if (attempt->publisher != NULL) {
        publisher_close(attempt->publisher);
    }
}

const struct destination queue_destination = {prepare, deliver, finish};
