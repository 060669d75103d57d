#include "catalog/sources.h"

#include "base/clock.h"
#include "catalog/routes.h"
#include "db/script.h"

const char *const conflict_level_names[] = {"none", "standard", "enhanced", NULL};
const struct sequence first_real_sequence = {.high = UINT64_C(1) << 32};

#define REGISTRATION_COLUMNS                                                                                           \
    "source_owner, source_table, cd_table, before_img_prefix, signature, column_choice, source_structure,"             \
    " source_condensed, source_complete, refresh_only, before_images, chg_upd_to_del_ins, chgonly, ccd_owner,"         \
    " ccd_table, state, state_info, cd_old_synchpoint, disable_refresh, generation, cd_old_synchtime,"                 \
    " conflict_level, recapture, cd_gap_cause, source_shape, dropped_columns"

enum {
    STRUCTURE_COLUMN = 6
};

static void read_registration(const struct result *rows, size_t i, struct arena *arena, struct registration *item)
{
    struct record row = {
        rows, i, 0, arena_format(arena, "ibmsnap_register for table %s", result_text(rows, i, 1)), arena, &item->fault};
    item->schema = record_text(&row, "source_owner");
    item->name = record_text(&row, "source_table");
    item->cd_table = record_optional_text(&row);
    item->before_prefix = item->cd_table != NULL && result_integer(rows, i, STRUCTURE_COLUMN) != SOURCE_CCD
                              ? record_text(&row, "before_img_prefix")
                              : record_optional_text(&row);
    item->signature = record_optional_text(&row);
    item->choice = (enum column_choice)record_word(&row, "column_choice", column_choice_names);
    item->structure = (enum source_structure)record_integer(&row, "source_structure", SOURCE_TABLE, SOURCE_CCD);
    /* For a CCD table, cd_table names the table's source and not a CD table. */
    item->cd_table = item->structure == SOURCE_CCD ? NULL : item->cd_table;
    item->condensed = record_flag(&row, "source_condensed");
    item->complete = record_flag(&row, "source_complete");
    item->refresh_only = record_flag(&row, "refresh_only");
    item->before_images = (enum before_images)record_letter(&row, "before_images", "NKY");
    item->splits_updates = record_flag(&row, "chg_upd_to_del_ins");
    item->changes_only = record_flag(&row, "chgonly");
    item->ccd_schema = record_optional_text(&row);
    item->ccd_table = record_optional_text(&row);
    item->state = record_text(&row, "state");
    item->state_info = record_optional_text(&row);
    item->oldest = sequence_from_value(record_value(&row));
    item->disable_refresh = record_integer(&row, "disable_refresh", 0, 1) != 0;
    item->generation = record_integer(&row, "generation", 0, INT64_MAX);
    item->pruned_time = record_time(&row, "cd_old_synchtime");
    item->conflict_level =
        (enum conflict_level)record_integer(&row, "conflict_level", CONFLICTS_NONE, CONFLICTS_ENHANCED);
    item->recaptures = record_letter(&row, "recapture", "YN") == 'Y';
    item->gap_cause = record_optional_text(&row);
    item->stored_schema = record_optional_text(&row);
    item->dropped_columns = record_optional_text(&row);
}

bool registrations_read(struct db *capture, struct arena *arena, struct registrations *registrations, struct error *err)
{
    return registrations_read_after(capture, NULL, 0, arena, NULL, registrations, err);
}

bool registrations_read_after(struct db *capture, const char *const *queries, size_t count, struct arena *arena,
                              struct result *results, struct registrations *registrations, struct error *err)
{
    const char **all = ARENA_NEW(arena, const char *, count + 1);
    struct result *answers = ARENA_NEW(arena, struct result, count + 1);
    for (size_t i = 0; i < count; i++) {
        all[i] = queries[i];
    }
    all[count] =
        sql_format(capture, arena, "SELECT " REGISTRATION_COLUMNS " FROM %C WHERE global_record = 'N' ORDER BY 1, 2",
                   "ibmsnap_register");
    if (!script_query(capture, all, count + 1, arena, answers, err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        results[i] = answers[i];
    }
    const struct result rows = answers[count];
    *registrations = (struct registrations){ARENA_NEW(arena, struct registration, rows.row_count), rows.row_count,
                                            name_index_make(CASE_MATTERS, rows.row_count, arena)};
    for (size_t i = 0; i < rows.row_count; i++) {
        read_registration(&rows, i, arena, &registrations->items[i]);
        name_index_add(&registrations->index, registrations->items[i].schema, registrations->items[i].name);
    }
    return true;
}

const struct registration *registrations_find(const struct registrations *registrations, const char *schema,
                                              const char *name)
{
    for (size_t i = name_index_start(&registrations->index, schema, name); i < registrations->count; i++) {
        if (text_equal(registrations->items[i].name, name) && text_equal(registrations->items[i].schema, schema)) {
            return &registrations->items[i];
        }
    }
    return NULL;
}

const char *source_condition(const struct db *capture, const char *schema, const char *name, struct arena *arena)
{
    return sql_format(capture, arena, "source_owner = %S AND source_table = %S", schema, name);
}

const char *registration_condition(const struct db *capture, const struct registration *registration,
                                   struct arena *arena)
{
    return sql_format(capture, arena, "%R AND generation = %l AND signature = %S AND coalesce(source_shape, '') = %S",
                      source_condition(capture, registration->schema, registration->name, arena),
                      registration->generation, registration->signature,
                      registration->stored_schema != NULL ? registration->stored_schema : "");
}

const char *registrations_digest_sql(const struct db *capture, struct arena *arena)
{
    return sql_format(capture, arena,
                      "(SELECT sum(revision + generation * (CASE WHEN state = 'S' THEN -4 ELSE 1 END"
                      " + CASE WHEN chgonly IN ('Y', 'y') THEN 1 ELSE 0 END"
                      " + CASE WHEN chg_upd_to_del_ins IN ('Y', 'y') THEN 2 ELSE 0 END)"
                      " + 1000 * conflict_level + CASE WHEN recapture IN ('N', 'n') THEN 100000 ELSE 0 END) FROM %C)",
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
        {"suspended", &settings->suspended, 1, 0},
        {"prune_now", &settings->prune_now, 1, 0},
    };
    SCOPED(arena_free) struct arena arena = {0};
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
            ok = error_hint(err, "the table must have one row, in which %s is a whole number of at least %d",
                            fields[i].column, (int)fields[i].least);
        } else {
            *fields[i].setting =
                (result_integer(&row, 0, i) < most ? result_integer(&row, 0, i) : most) * fields[i].unit;
        }
    }
    return ok;
}

const char *capture_log_name(const struct db *db, struct arena *arena)
{
    return route_log_name(ROUTE_STAGED, db->control_schema, arena);
}

struct hint_arguments source_arguments(const struct db *source)
{
    return source_label_arguments(source->label, source->control_schema);
}

struct hint_arguments source_label_arguments(const char *label, const char *schema)
{
    struct hint_arguments arguments;
    bool is_default = text_equal(schema, DEFAULT_CONTROL_SCHEMA);
    (void)snprintf(arguments.text, sizeof arguments.text, "%s%s%s", shell_word(label).text,
                   is_default ? "" : " --schema ", is_default ? "" : shell_word(schema).text);
    return arguments;
}
