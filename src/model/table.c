#include "model/table.h"

#include <strings.h>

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

const char *table_signature(const struct table *table, struct arena *arena)
{
    struct buffer text = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        buffer_add_format(&text, "%s%s%s%s%s%s", i > 0 ? ", " : "", column->name, column->type[0] != '\0' ? " " : "",
                          column->type, column->generated ? " generated" : "",
                          table_is_keyed(table) && table_key_includes(table, i) ? " key" : "");
    }
    return buffer_finish(&text, arena);
}

bool table_name_is_ours(const char *name)
{
    return strncasecmp(name, "ibmsnap_", strlen("ibmsnap_")) == 0 ||
           strncasecmp(name, "spillway_", strlen("spillway_")) == 0;
}

const struct table *schema_find(const struct schema *schema, const char *schema_name, const char *name)
{
    for (size_t i = 0; i < schema->count; i++) {
        const struct table *table = &schema->tables[i];
        if (names_match(table->name, name, schema->ignores_case) && strcmp(table->schema, schema_name) == 0) {
            return table;
        }
    }
    return NULL;
}
