#include "catalog/sources.h"

#include "base/clock.h"

const struct sequence first_real_sequence = {.high = UINT64_C(1) << 32};

bool registrations_read(struct db *capture, struct arena *arena, struct registrations *registrations, struct error *err)
{
    struct result rows;
    if (!db_query(capture, arena, &rows, err,
                  "SELECT source_owner, source_table, cd_table, before_img_prefix, signature, state, state_info, "
                  "cd_old_synchpoint,"
                  " disable_refresh, generation FROM %C WHERE global_record = 'N' ORDER BY 1, 2",
                  "ibmsnap_register")) {
        return false;
    }
    *registrations = (struct registrations){ARENA_NEW(arena, struct registration, rows.row_count), rows.row_count};
    for (size_t i = 0; i < rows.row_count; i++) {
        registrations->items[i] = (struct registration){result_text(&rows, i, 0),         result_text(&rows, i, 1),
                                                        result_text(&rows, i, 2),         result_text(&rows, i, 3),
                                                        result_text(&rows, i, 4),         result_text(&rows, i, 5),
                                                        result_text(&rows, i, 6),         result_sequence(&rows, i, 7),
                                                        result_integer(&rows, i, 8) != 0, result_integer(&rows, i, 9)};
    }
    return true;
}

const struct registration *registrations_find(const struct registrations *registrations, const char *schema,
                                              const char *name)
{
    for (size_t i = 0; i < registrations->count; i++) {
        if (text_equal(registrations->items[i].name, name) && text_equal(registrations->items[i].schema, schema)) {
            return &registrations->items[i];
        }
    }
    return NULL;
}

const char *registrations_digest_sql(const struct db *capture, struct arena *arena)
{
    return sql_format(capture, arena,
                      "(SELECT sum(CASE WHEN state = 'S' THEN -generation ELSE generation END) FROM %C)",
                      "ibmsnap_register");
}

bool capture_settings_read(struct db *capture, struct capture_settings *settings, struct error *err)
{
    const struct {
        const char *column;
        int64_t *setting;
        int64_t unit;
        int64_t least;
    } fields[] = {
        {"retention_limit", &settings->retention, MINUTE, 0},
        {"retention_bytes", &settings->retention_bytes, 1, 0},
        {"keep_applied", &settings->keep_applied, MINUTE, 0},
        {"prune_interval", &settings->prune_interval, SECOND, 0},
        {"memory_limit", &settings->memory, 1, SMALLEST_MEMORY},
        {"compare_interval", &settings->compare_interval, SECOND, 0},
    };
    struct arena arena = {0};
    struct sql select = {.db = capture};
    struct result row;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        sql_add(&select, "%,%N", i, fields[i].column);
    }
    bool ok =
        db_query(capture, &arena, &row, err, "SELECT %R FROM %C", sql_finish(&select, &arena), "ibmsnap_capparms");
    for (size_t i = 0; ok && i < COUNT_OF(fields); i++) {
        int64_t most = (INT64_C(1) << 50) / fields[i].unit;
        if (row.row_count != 1 || result_value(&row, 0, i)->tag != VALUE_INTEGER ||
            result_integer(&row, 0, i) < fields[i].least) {
            error_set(err, ERROR_STOP, "ibmsnap_capparms at %s has no usable %s", capture->label, fields[i].column);
            ok = error_hint(err, "the table must have one row, in which that is a whole number of at least %d",
                            (int)fields[i].least);
        } else {
            *fields[i].setting =
                (result_integer(&row, 0, i) < most ? result_integer(&row, 0, i) : most) * fields[i].unit;
        }
    }
    arena_free(&arena);
    return ok;
}

const char *capture_log_name(const struct db *db, struct arena *arena)
{
    return arena_format(arena, "capture_%s", db->control_schema);
}
