/* Answers the staged members' requests, and keeps the registrations in step with the source's tables. */
#include "capture/staging/cd_handshake.h"

#include "base/clock.h"
#include "base/log.h"
#include "capture/source_log.h"
#include "capture/staging/cd_table.h"
#include "db/script.h"

/* Clearing the members' synchpoints tells them that changes were missed. */
static bool stop_table(struct db *capture, const struct registration *registration, const char *row_condition,
                       const char *label, bool exists, struct arena *arena, struct error *err)
{
    const char *reason = exists ? "its columns or its key changed" : "it was dropped or renamed";
    if (!text_equal(registration->state, "S")) {
        log_warning("Capture: table %s is not captured, since %s; Capture goes on with it once a set has followed that",
                    label, reason);
        if (!capture_trace(capture, "STOP", arena_format(arena, "%s: %s", label, reason), err)) {
            return false;
        }
    }
    return db_run(capture, err,
                  "UPDATE %C SET state = 'S', state_info = %S WHERE %R; UPDATE %C SET synchpoint = NULL WHERE %R AND "
                  "route = 'staged'",
                  "ibmsnap_register", reason, row_condition, "ibmsnap_pruncntl", row_condition);
}

static bool answer_table(struct script *script, const struct registration *registration, const struct table *table,
                         bool asked, struct sequence position, struct arena *arena, struct error *err)
{
    struct db *capture = script->db;
    bool active = text_equal(registration->state, "A");
    if (!active && !asked) {
        return true;
    }
    const char *row_condition =
        sql_format(capture, arena, "source_owner = %S AND source_table = %S", registration->schema, registration->name);
    if (table == NULL || table_match_signature(table, registration->signature, arena) == NULL) {
        return stop_table(capture, registration, row_condition,
                          db_table_label(capture, registration->schema, registration->name, arena), table != NULL,
                          arena, err);
    }
    struct sequence oldest = sequence_later(registration->oldest, position);
    /* A history member that cannot be reloaded may have changes yet to apply, so it keeps all that is staged. */
    return (active ||
            (script_add(
                 script, err,
                 "UPDATE %C SET state = 'A', state_info = NULL, cd_old_synchpoint = %P, cd_gap_cause = NULL WHERE %R",
                 "ibmsnap_register", &oldest, row_condition) &&
             script_add(script, err, "%R", capture_trace_sql(capture, "GOCAPT", table->label, arena)))) &&
           (!asked ||
            script_add(
                script, err,
                "UPDATE %C SET synchpoint = %P, synchtime = %W WHERE %R AND synchpoint < %P AND route = 'staged' "
                "AND can_reload = 1;"
                "UPDATE %C SET synchpoint = %P, synchtime = %W WHERE %R AND synchpoint < %P AND route = 'staged'",
                "ibmsnap_pruncntl", &position, clock_utc(), row_condition, &first_real_sequence, "ibmsnap_pruncntl",
                active ? &registration->oldest : &oldest, clock_utc(), row_condition, &first_real_sequence));
}

static bool answer_all(struct db *capture, const struct schema *schema, struct sequence position, struct arena *arena,
                       struct error *err)
{
    struct registrations registrations;
    struct result asking;
    const char *query =
        sql_format(capture, arena,
                   "UPDATE %C SET state = state WHERE global_record = 'Y';"
                   " SELECT DISTINCT source_owner, source_table FROM %C WHERE synchpoint < %P AND route = 'staged'",
                   "ibmsnap_register", "ibmsnap_pruncntl", &first_real_sequence);
    if (!registrations_read_after(capture, &query, 1, arena, &asking, &registrations, err)) {
        return false;
    }
    bool *asked = ARENA_NEW(arena, bool, registrations.count);
    for (size_t i = 0; i < asking.row_count; i++) {
        const char *schema_name = result_text(&asking, i, 0);
        const struct registration *found = registrations_find(&registrations, schema_name, result_text(&asking, i, 1));
        if (found != NULL && found->cd_table != NULL) {
            asked[found - registrations.items] = true;
        } else if (!db_run(capture, err,
                           "UPDATE %C SET synchpoint = NULL WHERE source_owner = %S AND source_table = %S AND route = "
                           "'staged'",
                           "ibmsnap_pruncntl", schema_name, result_text(&asking, i, 1))) {
            return false;
        }
    }
    struct script script = {.db = capture};
    bool ok = true;
    for (size_t i = 0; ok && i < registrations.count; i++) {
        const struct registration *registration = &registrations.items[i];
        ok = answer_table(&script, registration, schema_find(schema, registration->schema, registration->name),
                          asked[i], position, arena, err);
    }
    return script_end(&script, ok, err);
}

bool cd_handshake_answer(struct db *capture, const struct schema *schema, struct sequence position, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    bool ok = db_begin(capture, DB_WRITE, err) && answer_all(capture, schema, position, &arena, err);
    return db_end_with(capture, ok, capture->driver->locks->notify_sql, err);
}
