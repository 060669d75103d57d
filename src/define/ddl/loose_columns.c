#include "define/ddl/loose_columns.h"

#include "base/log.h"
#include "db/value/value_json.h"
#include "define/ddl/loose_key.h"

static bool is_loose(const struct alter_state *state, const char *name)
{
    json_auto_t *names = json_of_text(state->looseness.columns);
    bool found = false;
    for (size_t i = 0; i < json_array_size(names); i++) {
        found |= text_equal(json_string_value(json_array_get(names, i)), name);
    }
    return found;
}

static bool note_loose(struct alter_state *state, const char *name, struct error *err)
{
    if (is_loose(state, name)) {
        return true;
    }
    json_t *names = json_of_text(state->looseness.columns);
    names = json_is_array(names) ? names : json_array();
    json_array_append_new(names, json_string(name));
    return alter_state_store_looseness(
        state, (struct looseness){state->looseness.awaits_key, json_finish(names, state->arena)}, err);
}

/* The old name stays in the list too, since a kill may come before the rename. */
bool loose_columns_note_rename(struct alter_state *state, const char *name, const char *new_name, struct error *err)
{
    return !is_loose(state, name) || note_loose(state, new_name, err);
}

/* A column of the key cannot be NULL, so the key goes first. */
static bool discard_values(struct alter_state *state, const struct schema_diff *diff,
                           const struct schema_difference *difference, struct error *err)
{
    const struct table *table = state->table;
    int place = table_find_column(table, difference->present->name, false);
    bool ok = alter_state_require_reload(state, err) &&
              (place < 0 || !table_key_includes(table, (size_t)place) || loose_key_drop(state, err)) &&
              alter_state_fix(state, diff, difference, NULL, CONVERT_TO_NULL, err);
    if (ok) {
        log_warning("set %s: column %s of target table %s is NULL until the table has been refreshed, because its "
                    "values do not convert",
                    state->alteration->site->set.name, difference->present->name, table->label);
    }
    return ok;
}

static bool holds_new_values(const struct alter_state *state, const struct schema_diff *diff,
                             const struct schema_difference *difference)
{
    int place = table_find_column(state->table, difference->present->name, false);
    return place >= 0 && !state->db->driver->target->alters_values(
                             &state->table->columns[place], &diff->projection->layout.columns[difference->column],
                             diff->source->driver == diff->target->driver);
}

bool loose_columns_add(struct alter_state *state, const struct schema_diff *diff,
                       const struct schema_difference *difference, struct error *err)
{
    const struct column *source = &diff->projection->layout.columns[difference->column];
    if (!note_loose(state, source->name, err)) {
        return false;
    }
    bool is_kept = difference->kind == DIFFERS_TYPE && schema_diff_is_wider(diff, difference);
    if (!is_kept && source->kind != KIND_BLOB) {
        is_kept = alter_state_fix(state, diff, difference, NULL, CONVERT_TO_TEXT, err);
        if (!(is_kept ? alter_state_describe(state, err) : alter_was_rejected(err))) {
            return false;
        }
        is_kept = is_kept && holds_new_values(state, diff, difference);
    }
    if (is_kept) {
        log_notice(
            "set %s: column %s of table %s gets its new type after the refresh, because its old values do not convert",
            state->alteration->site->set.name, source->name, state->table->label);
    }
    return is_kept || discard_values(state, diff, difference, err);
}

/* Whether the target is sure to read the text that the refresh wrote as the value that it stands for. */
static bool converts_exactly(const struct schema_diff *diff, const struct column *source)
{
    return (diff->source->driver == diff->target->driver &&
            diff->target->driver->dialect.own_encoding == ENCODING_ENGINE_TEXT) ||
           (source->form == FORM_PLAIN &&
            (source->kind == KIND_INTEGER || source->kind == KIND_DECIMAL || source->kind == KIND_TEXT));
}

bool loose_columns_tighten(struct alter_state *state, struct error *err)
{
    const struct projection *projection = state->alteration->projection;
    const struct schema_diff diff = {state->alteration->site->source.data, state->db, projection,
                                     .table = state->table};
    bool same_engine = diff.source->driver == diff.target->driver;
    bool needs_refresh = false;
    for (size_t i = 0; i < projection->layout.column_count; i++) {
        const struct column *source = &projection->layout.columns[i];
        int place = table_find_column(diff.table, source->name, state->db->driver->dialect.ignores_case);
        if (place < 0 || !is_loose(state, source->name)) {
            continue;
        }
        const struct schema_difference difference = {DIFFERS_TYPE, i, &diff.table->columns[place]};
        bool is_retyped =
            state->db->driver->target->is_own_type(difference.present, source, same_engine,
                                                   table_key_includes(&projection->layout, i)) &&
            (!same_engine ||
             (text_equal(difference.present->collation, source->collation) &&
              (projection_model(projection)->derived || text_equal(difference.present->type, source->type))));
        if (!is_retyped && !alter_state_fix(state, &diff, &difference, NULL, CONVERT_FREELY, err) &&
            !(alter_was_rejected_for_rows(err) && discard_values(state, &diff, &difference, err))) {
            return false;
        }
        needs_refresh |= !converts_exactly(&diff, source);
    }
    return (!needs_refresh || alter_state_require_reload(state, err)) &&
           alter_state_store_looseness(state, (struct looseness){state->looseness.awaits_key, NULL}, err);
}
