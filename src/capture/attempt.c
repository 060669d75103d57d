/* Reads the registrations for an attempt, and detects when the attempt must restart. */
#include "capture/attempt.h"

#include "capture/follow_ddl.h"
#include "catalog/dropped_columns.h"
#include "catalog/stored_schema.h"

bool capture_attempt_add_dropped_tables(struct capture_attempt *attempt, struct error *err)
{
    struct result read;
    if (!db_query(attempt->db, &attempt->arena, &read, err,
                  "SELECT source_shape, source_owner, source_table FROM %C WHERE (source_owner, source_table) IN"
                  " (SELECT source_owner, source_table FROM %C WHERE route = %S AND synchpoint IS NOT NULL)",
                  "ibmsnap_register", "ibmsnap_pruncntl", attempt->options->route)) {
        return false;
    }
    for (size_t i = 0; i < read.row_count; i++) {
        const char *stored = result_text(&read, i, 0);
        const char *schema = result_text(&read, i, 1);
        const char *name = result_text(&read, i, 2);
        if (stored_schema_is_dropped(&attempt->schema, stored, schema, name)) {
            stored_schema_add_dropped(attempt->data, &attempt->schema, stored, schema, name, &attempt->arena);
        }
    }
    return true;
}

/* A CD table has its registration's dropped columns, even if their history members take another route. */
static void add_dropped_columns(struct capture_attempt *attempt, const struct registrations *registrations,
                                struct result histories)
{
    for (const struct registration *item = registrations->items; item < registrations->items + registrations->count;
         item++) {
        struct table *table = dropped_columns_append_in(&attempt->schema, item, &attempt->arena);
        for (size_t i = 0; table != NULL && item->choice != CHOICE_LISTED && i < histories.row_count; i++) {
            table->has_history_member |= text_equal(result_text(&histories, i, 1), item->name) &&
                                         text_equal(result_text(&histories, i, 0), item->schema);
        }
    }
}

bool capture_attempt_read_registrations(struct capture_attempt *attempt, struct registrations *registrations,
                                        struct error *err)
{
    attempt->digest_sql = registrations_digest_sql(attempt->db, &attempt->arena);
    const char *queries[] = {arena_format(&attempt->arena, "SELECT %s", attempt->digest_sql),
                             sql_format(attempt->db, &attempt->arena,
                                        "SELECT DISTINCT source_owner, source_table FROM %C WHERE route = %S AND %R",
                                        "ibmsnap_pruncntl", attempt->options->route,
                                        history_members_condition(attempt->db, &attempt->arena))};
    struct result results[COUNT_OF(queries)];
    if (!registrations_read_after(attempt->db, queries, COUNT_OF(queries), &attempt->arena, results, registrations,
                                  err)) {
        return false;
    }
    attempt->digest = result_number(&results[0]);
    for (const struct registration *item = registrations->items; item < registrations->items + registrations->count;
         item++) {
        const struct table *table = schema_find(&attempt->schema, item->schema, item->name);
        if (table != NULL && table_is_logged(table) &&
            table_match_signature(table, item->signature, &attempt->arena) != NULL && item->fault.message == NULL &&
            !registration_is_current(item, table, &attempt->arena)) {
            return error_set(err, ERROR_RESTART, "the registration of table %s changed", table->label);
        }
    }
    attempt->source_tables = ARENA_NEW(&attempt->arena, struct source_table, registrations->count);
    attempt->registrations = ARENA_NEW(&attempt->arena, const struct registration *, registrations->count);
    add_dropped_columns(attempt, registrations, results[1]);
    return true;
}

bool capture_attempt_check_requests(struct capture_attempt *attempt, const char *first, const char *more,
                                    struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result row;
    bool ok = db_query(attempt->db, &arena, &row, err,
                       "%RSELECT %R, (SELECT count(*) FROM %C WHERE synchpoint < %P AND route = %S)"
                       " + (SELECT count(*) FROM %C WHERE suspended <> 0) + %R",
                       first, attempt->digest_sql, "ibmsnap_pruncntl", &first_real_sequence, attempt->options->route,
                       "ibmsnap_capparms", more);
    if (ok && (result_integer(&row, 0, 0) != attempt->digest || result_integer(&row, 0, 1) != 0)) {
        ok = error_set(err, ERROR_RESTART, "the registrations changed");
    }
    return ok;
}
