#include "drivers/mysql/history/schema_history.h"

void schema_history_free(struct schema_history *history)
{
    arena_free(&history->arena);
    *history = (struct schema_history){0};
}

struct table_history *schema_history_find(const struct schema_history *history, const char *present_name)
{
    for (size_t i = 0; i < history->count; i++) {
        const char *name = table_history_head(&history->tables[i])->name;
        if (name != NULL && name_compare(history->name_case, name, present_name) == 0) {
            return &history->tables[i];
        }
    }
    return NULL;
}

struct table_history *schema_history_find_id(const struct schema_history *history, uint32_t id)
{
    for (size_t i = 0; i < history->count; i++) {
        if (history->tables[i].id == id) {
            return &history->tables[i];
        }
    }
    return NULL;
}

uint32_t schema_history_new_id(const struct schema_history *history, const struct table *table)
{
    SCOPED(arena_free) struct arena arena = {0};
    uint32_t id = (uint32_t)text_hash(table_signature(table, &arena), text_hash(table->name, 0));
    while (id == 0 || schema_history_find_id(history, id) != NULL) {
        id++;
    }
    return id;
}

struct schema_version *schema_history_add_version(struct schema_history *history, struct table_history *table,
                                                  uint64_t place)
{
    struct schema_version version = *table_history_head(table);
    table->is_unsaved = history->is_unsaved = true;
    if (version.place != place) {
        version.place = place;
        version.effect = VERSION_KEEPS_ROWS;
        version.cause = NULL;
        version.removed = NULL;
        version.removed_count = 0;
        *ARENA_PUSH(&history->arena, table->versions, table->count) = version;
    }
    return table_history_head(table);
}

const struct schema_version *table_history_at(const struct table_history *table, uint64_t place)
{
    size_t count = table->count;
    while (count > 0 && table->versions[count - 1].place > place) {
        count--;
    }
    return count > 0 ? &table->versions[count - 1] : NULL;
}

struct version_column *schema_version_find(const struct schema_version *version, const char *column_name)
{
    for (size_t i = 0; i < version->column_count; i++) {
        if (name_compare(CASE_FOLDS_UNICODE, version->columns[i].name, column_name) == 0) {
            return &version->columns[i];
        }
    }
    return NULL;
}

bool schema_version_describes(const struct schema_version *version, const struct table *table)
{
    bool same = table != NULL && text_equal(version->name, table->name) && version->column_count == table->column_count;
    for (size_t i = 0; same && i < table->column_count; i++) {
        const struct version_column *known = &version->columns[i];
        const struct column *column = &table->columns[i];
        same = text_equal(known->name, column->name) && text_equal(known->type, column->type) &&
               known->not_null == column->not_null && known->generated == column->generated &&
               known->is_key == table_key_includes(table, i);
    }
    return same;
}

void schema_version_raise_effect(struct schema_version *version, enum version_effect effect)
{
    version->effect = effect > version->effect ? effect : version->effect;
}
