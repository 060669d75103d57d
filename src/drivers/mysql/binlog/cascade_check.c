#include "drivers/mysql/binlog/cascade_check.h"

static bool has_reference(const struct table *table, const struct reference *wanted)
{
    for (size_t i = 0; i < table->reference_count; i++) {
        const struct reference *found = &table->references[i];
        bool same = text_equal(found->name, wanted->name) && found->on_delete == wanted->on_delete &&
                    found->on_update == wanted->on_update && found->column_count == wanted->column_count &&
                    (found->parent == NULL) == (wanted->parent == NULL);
        for (size_t j = 0; same && found->parent != NULL && j < found->column_count; j++) {
            same = text_equal(found->parent->name, wanted->parent->name) &&
                   text_equal(found->parent->row_end, wanted->parent->row_end) &&
                   text_equal(found->parent->columns[found->parent_columns[j]].name,
                              wanted->parent->columns[wanted->parent_columns[j]].name);
        }
        if (same) {
            return true;
        }
    }
    return false;
}

bool cascade_check_unchanged(struct db *db, const struct binlog_filter *filter, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct schema schema;
    bool ok = db_describe(db, &arena, &schema, err);
    for (size_t i = 0; ok && i < filter->count; i++) {
        const struct table *known = filter->tables[i].table;
        /* The placeholder for a missing parent has no schema. */
        const struct table *present = known->schema != NULL ? schema_find(&schema, known->schema, known->name) : NULL;
        for (size_t j = 0; ok && present != NULL && j < present->reference_count; j++) {
            ok = has_reference(known, &present->references[j]) ||
                 error_set(err, ERROR_RESTART, "the foreign keys of table %s have changed", present->label);
        }
    }
    return ok;
}

bool cascade_check_local(const struct binlog_filter *filter, struct error *err)
{
    for (size_t i = 0; i < filter->count; i++) {
        const struct table *table = filter->tables[i].table;
        for (size_t j = 0; j < table->reference_count; j++) {
            if (table->references[j].parent == NULL) {
                error_set(err, ERROR_STOP,
                          "foreign key %s can change table %s from another database, and the binary log leaves out "
                          "what it does",
                          table->references[j].name, table->label);
                return error_hint(err, "make its actions RESTRICT, or drop the members that its cascades can reach");
            }
        }
    }
    return true;
}
