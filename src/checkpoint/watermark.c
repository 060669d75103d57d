#include "checkpoint/watermark.h"

#include "base/clock.h"
#include "capture/source_log.h"
#include "catalog/stored_schema.h"
#include "catalog/tables.h"

/* What the target has stored about its source. */
struct stored_watermark {
    bool must_match;       /* the target has rows from the source, and no refresh was requested */
    const char *watermark; /* "" if there is none */
    struct position position;
};

static bool read_stored(const struct watermark_scope *scope, struct arena *arena, struct stored_watermark *stored,
                        struct error *err)
{
    const struct set *set = scope->set;
    struct result row;
    *stored = (struct stored_watermark){.watermark = ""};
    if (!db_query(scope->checkpoint, arena, &row, err,
                  "SELECT generation, source_id, watermark, commitseq, coalesce(token, '') FROM %C WHERE set_id = %S",
                  "spillway_position", set->id)) {
        return false;
    }
    if (row.row_count == 0 || set_asks_for_refresh(set) || result_integer(&row, 0, 0) != set->generation) {
        return true;
    }
    stored->watermark = result_text(&row, 0, 2) != NULL ? result_text(&row, 0, 2) : "";
    stored->position.sequence = result_sequence(&row, 0, 3);
    (void)snprintf(stored->position.token, TOKEN_SIZE, "%s", result_text(&row, 0, 4));
    stored->must_match = stored->watermark[0] != '\0' || stored->position.token[0] != '\0';
    return !stored->must_match || text_equal(result_text(&row, 0, 1), scope->source_id) ||
           error_set(err, ERROR_REWOUND, "%s is another database than the one that was replicated",
                     scope->source->label);
}

/* A promoted standby may have all the applied changes, and yet lack the watermark that was written after them. */
static bool survived_failover(const struct watermark_scope *scope, const struct stored_watermark *stored,
                              bool *survived, struct error *err)
{
    struct position moved = stored->position;
    *survived = false;
    if (set_is_captured(scope->set) || moved.token[0] == '\0') {
        return true;
    }
    if (!source_log_relocate(scope->source, &moved, err)) {
        return err->kind == ERROR_GAP;
    }
    *survived = sequence_before(stored->position.sequence, moved.sequence);
    return true;
}

static bool read_at_source(const struct watermark_scope *scope, int64_t *value, struct error *err)
{
    return db_number(scope->capture, value, err, "SELECT watermark FROM %C WHERE set_id = %S", "spillway_watermark",
                     scope->set->id);
}

static bool store_at_source(const struct watermark_scope *scope, int64_t value, bool has_row, struct error *err)
{
    return has_row ? db_run(scope->capture, err, "UPDATE %C SET watermark = %l WHERE set_id = %S AND watermark < %l",
                            "spillway_watermark", value, scope->set->id, value)
                   : db_run(scope->capture, err, "INSERT INTO %C (set_id, watermark) VALUES (%S, %l)",
                            "spillway_watermark", scope->set->id, value);
}

/* CD tables are restored with the rows, and then end before the position until Capture has passed it again. */
static bool check_staged(const struct watermark_scope *scope, const struct stored_watermark *stored, struct error *err)
{
    struct restart_point restart;
    if (!set_is_staged(scope->set) || stored->position.token[0] == '\0') {
        return true;
    }
    return restart_point_read(scope->capture, ROUTE_STAGED, &restart, err) &&
           (!text_equal(restart.history, stored->position.token) ||
            !sequence_before(restart.delivered, stored->position.sequence) ||
            error_set(err, ERROR_REWOUND, "%s has gone back in time: its CD tables end before the set's position",
                      scope->source->label));
}

/* The watermark is a time, so that it also rises past the watermarks of an abandoned timeline. */
static bool use_control_table(const struct watermark_scope *scope, const struct stored_watermark *stored,
                              struct arena *arena, const char **raised, struct error *err)
{
    int64_t expected = strtoll(stored->watermark, NULL, 10);
    int64_t found = 0;
    bool survived = false;
    /* A running set has seen the control tables, and checks that they exist only if reading them fails. */
    bool has_tables = raised != NULL && read_at_source(scope, &found, err);
    if ((!has_tables && (!catalog_has(scope->capture, CONTROL_CAPTURE, &has_tables, err) ||
                         (has_tables && !read_at_source(scope, &found, err)))) ||
        (found < expected && has_tables && !survived_failover(scope, stored, &survived, err))) {
        return false;
    }
    if (found < expected && !survived) {
        return error_set(err, ERROR_REWOUND,
                         "%s has gone back in time, as after a restore: it lacks what it held at %s",
                         scope->source->label, text_of_time(expected).text);
    }
    if (raised == NULL && !survived) {
        return !has_tables || check_staged(scope, stored, err);
    }
    int64_t least = (found > expected ? found : expected) + 1;
    int64_t next = clock_utc() > least ? clock_utc() : least;
    if (raised != NULL) {
        *raised = arena_text(arena, text_of_integer(next).text);
    }
    return store_at_source(scope, next, found != 0, err);
}

static bool check_and_raise(const struct watermark_scope *scope, bool raises, struct error *err)
{
    const struct source_driver *source = scope->source->driver->source;
    SCOPED(arena_free) struct arena arena = {0};
    struct stored_watermark stored;
    const char *raised = NULL;
    /* A reload cannot lose rows here: a feed has no rows to load, and one database is restored as a whole. */
    if (source->has_only_history || db_same(scope->source, scope->checkpoint)) {
        return true;
    }
    bool ok = read_stored(scope, &arena, &stored, err);
    if (ok && (raises || stored.must_match)) {
        ok = source->read_watermark != NULL
                 ? source->read_watermark(scope->source, stored.must_match ? stored.watermark : NULL,
                                          scope->set->source_is_rewound, &arena, &raised, err)
                 : use_control_table(scope, &stored, &arena, raises ? &raised : NULL, err);
    }
    return ok && (!raises || db_run(scope->checkpoint, err, "UPDATE %C SET watermark = %S WHERE set_id = %S",
                                    "spillway_position", raised, scope->set->id));
}

bool watermark_check(const struct watermark_scope *scope, struct error *err)
{
    return check_and_raise(scope, false, err);
}

bool watermark_check_tables(const struct watermark_scope *scope, const struct schema *tables,
                            const struct member *members, size_t count, struct error *err)
{
    const struct source_driver *source = scope->source->driver->source;
    SCOPED(arena_free) struct arena arena = {0};
    struct source_table *replaced = NULL;
    size_t replaced_count = 0;
    size_t kept_count = 0;
    for (const struct member *member = members; source->catalog_shows_restore != NULL && member < members + count;
         member++) {
        const struct table *table = schema_find(tables, member->source_schema, member->source_name);
        const struct table *former =
            stored_schema_decode(member->stored_schema, member->source_schema, member->source_name, &arena);
        if (table == NULL || former == NULL || !table_is_logged(table)) {
            continue;
        }
        if (table->id == former->id) {
            kept_count++;
        } else {
            *ARENA_PUSH(&arena, replaced, replaced_count) = (struct source_table){.table = table};
        }
    }
    struct stored_watermark stored = {0};
    bool restored = false;
    bool ok = replaced_count <= kept_count ||
              (read_stored(scope, &arena, &stored, err) &&
               (stored.watermark[0] == '\0' || source->catalog_shows_restore(scope->source, replaced, replaced_count,
                                                                             scope->set->id, &restored, err)));
    return ok && (!restored ||
                  error_set(err, ERROR_REWOUND, "the tables of %s were restored from a dump", scope->source->label));
}

bool watermark_raise(const struct watermark_scope *scope, struct error *err)
{
    return check_and_raise(scope, true, err);
}

void watermark_explain(const struct db *control, const struct set *set, struct error *err)
{
    const struct error cause = *err;
    error_set(err, ERROR_REWOUND, "%s; the %s keeps its rows, and may be their last copy", cause.message,
              set->is_to_master ? "master" : "target");
    error_hint(err,
               "restore the right database, or name it with --server %s=URL. Or save the rows that you need, and "
               "run `spillway set alter %s "
               "--refresh`, which gives the %s",
               set->source_server, set_arguments(control, set).text,
               set->is_to_master ? "replica the master's rows"
                                 : "target the rows that the source has now, and no others");
}
