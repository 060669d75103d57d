#include "model/table.h"

#include <strings.h>

#include "base/log.h"
#include "base/text.h"

static bool names_match(const char *a, const char *b, bool ignore_case)
{
    return (ignore_case ? strcasecmp(a, b) : strcmp(a, b)) == 0;
}

bool table_key_includes(const struct table *table, size_t column)
{
    for (size_t i = 0; i < table->key_count; i++) {
        if (table->key[i] == column) {
            return true;
        }
    }
    return false;
}

bool table_refers_with(const struct table *table, size_t column)
{
    for (size_t i = 0; i < table->reference_count; i++) {
        for (size_t j = 0; j < table->references[i].column_count; j++) {
            if (table->references[i].columns[j] == column) {
                return true;
            }
        }
    }
    return false;
}

bool reference_acts(const struct reference *reference, const struct table *child, const struct value *parent_assigned,
                    struct arena *arena, struct value **assigned)
{
    enum action action = parent_assigned == NULL ? reference->on_delete : ACTION_NONE;
    for (size_t i = 0; parent_assigned != NULL && i < reference->column_count; i++) {
        action = parent_assigned[reference->parent_columns[i]].tag != VALUE_ABSENT ? reference->on_update : action;
    }
    *assigned = NULL;
    if (action == ACTION_SET_NULL || (action == ACTION_CASCADE && parent_assigned != NULL)) {
        *assigned = ARENA_NEW(arena, struct value, child->column_count);
        for (size_t i = 0; i < reference->column_count; i++) {
            (*assigned)[reference->columns[i]] =
                action == ACTION_SET_NULL ? NULL_VALUE : parent_assigned[reference->parent_columns[i]];
        }
    }
    return action != ACTION_NONE;
}

int table_find_column(const struct table *table, const char *name, bool ignore_case)
{
    for (size_t i = 0; i < table->column_count; i++) {
        if (names_match(table->columns[i].name, name, ignore_case)) {
            return (int)i;
        }
    }
    return -1;
}

int table_find_number(const struct table *table, int number)
{
    for (size_t i = 0; i < table->column_count; i++) {
        if (table->columns[i].number == number) {
            return (int)i;
        }
    }
    return -1;
}

int table_find_dropped(const struct table *table, int number)
{
    int column = table_find_number(table, number);
    return column >= 0 && column_is_dropped(&table->columns[column]) ? column : -1;
}

void table_warn_of_lost_column(const struct table *table, const char *name)
{
    if (table->has_history_member) {
        log_warning(
            "column %s of table %s was added, renamed or altered, and dropped before that was noticed, so history "
            "tables do not get the values that were logged meanwhile",
            name, table->label);
    }
}

bool column_is_widened(const struct column *former, const struct column *later)
{
    bool is_bounded = former->bounded && later->bounded;
    if (former->kind != later->kind || former->form != later->form) {
        return former->kind == KIND_INTEGER && former->is_unsigned && later->form == FORM_WHOLE;
    }
    switch (former->kind) {
    case KIND_INTEGER:
        return !later->bounded || (is_bounded && former->is_unsigned >= later->is_unsigned &&
                                   former->size + (former->is_unsigned != later->is_unsigned) <= later->size);
    case KIND_TIME:
        return former->form != FORM_PLAIN && former->form != FORM_DURATION &&
               (!later->bounded || (is_bounded && former->scale <= later->scale));
    case KIND_DECIMAL:
    case KIND_TEXT:
    case KIND_BLOB:
        if (former->form == FORM_LABELS) {
            return strncmp(former->type, later->type, strcspn(former->type, ")")) == 0;
        }
        return former->form != FORM_PADDED &&
               (!later->bounded || (is_bounded && former->scale <= later->scale &&
                                    former->size - former->scale <= later->size - later->scale));
    default:
        return false;
    }
}

static void add_to_signature(const struct table *table, size_t i, struct buffer *text)
{
    const struct column *column = &table->columns[i];
    buffer_add_format(text, "%s%s%s%s%s", column->name, column->type[0] != '\0' ? " " : "", column->type,
                      column->generated ? " generated" : "",
                      table_is_keyed(table) && table_key_includes(table, i) ? " key" : "");
}

const char *table_part_signature(const struct table *table, const bool *chosen, struct arena *arena)
{
    struct buffer text = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        if ((chosen == NULL || chosen[i]) && !column_is_dropped(&table->columns[i])) {
            buffer_add_text(&text, text.length > 0 ? ", " : "");
            add_to_signature(table, i, &text);
        }
    }
    return buffer_finish(&text, arena);
}

const char *table_signature(const struct table *table, struct arena *arena)
{
    return table_part_signature(table, NULL, arena);
}

bool *table_match_signature(const struct table *table, const char *signature, struct arena *arena)
{
    bool *chosen = ARENA_NEW(arena, bool, table->column_count + 1);
    bool same_key = signature != NULL;
    SCOPED(buffer_free) struct buffer part = {0};
    for (size_t i = 0; same_key && i < table->column_count; i++) {
        if (column_is_dropped(&table->columns[i])) {
            chosen[i] = true;
            continue;
        }
        part.length = 0;
        add_to_signature(table, i, &part);
        chosen[i] = text_starts_with(signature, buffer_text(&part)) &&
                    (signature[part.length] == '\0' || text_starts_with(signature + part.length, ", "));
        signature += !chosen[i] ? 0 : part.length + (signature[part.length] != '\0' ? 2 : 0);
        same_key = chosen[i] || !table_is_keyed(table) || !table_key_includes(table, i);
    }
    return same_key && *signature == '\0' ? chosen : NULL;
}

bool table_require_readable(const struct table *table, struct error *err)
{
    if (table->unreadable == NULL) {
        return true;
    }
    error_set(err, ERROR_STOP, "%s", table->unreadable);
    return error_hint(err, "run Spillway with a library as new as the application's, or leave the table out");
}

bool table_name_is_ours(const char *name)
{
    return strncasecmp(name, "ibmsnap_", strlen("ibmsnap_")) == 0 ||
           strncasecmp(name, "spillway_", strlen("spillway_")) == 0;
}

const struct table *schema_find(const struct schema *schema, const char *schema_name, const char *name)
{
    for (size_t i = name_index_start(&schema->index, schema_name, name); i < schema->count; i++) {
        const struct table *table = &schema->tables[i];
        if (name_compare(schema->name_case, table->name, name) == 0 && strcmp(table->schema, schema_name) == 0) {
            return table;
        }
    }
    return NULL;
}
