#include "define/ddl/objects/follow_indexes.h"

#include "base/log.h"

static json_t *list_columns(const struct table *table, const size_t *columns, size_t count)
{
    json_t *names = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(names, json_of_name(table->columns[columns[i]].name));
    }
    return names;
}

/* Takes the reference to `item`. The array's size if it is not there. */
static size_t find_item(const json_t *array, json_t *item)
{
    size_t place = 0;
    while (place < json_array_size(array) && !json_equal(json_array_get(array, place), item)) {
        place++;
    }
    json_decref(item);
    return place;
}

static bool has_item(const struct object_record *record, const char *key, json_t *item)
{
    const json_t *array = json_object_get(record->json, key);
    return find_item(array, item) < json_array_size(array);
}

static void remove_item(struct object_record *record, const char *key, json_t *item)
{
    json_t *array = json_object_get(record->json, key);
    json_array_remove(array, find_item(array, item));
}

static void add_item(struct object_record *record, const char *key, json_t *item)
{
    if (json_object_get(record->json, key) == NULL) {
        json_object_set_new(record->json, key, json_array());
    }
    if (!has_item(record, key, json_incref(item))) {
        json_array_append(json_object_get(record->json, key), item);
    }
    json_decref(item);
}

static json_t *columns_of(const struct table *table, const struct index *index)
{
    return list_columns(table, index->columns, index->column_count);
}

/* A cut-over replaces an index of ours with a unique one of the same name. */
static bool is_ours(const struct object_record *record, const struct index *index)
{
    return !index->unique && has_item(record, "own", json_of_name(index->name));
}

/* Whether the target's index is the one that would be made for the model's. */
static bool serves(const struct db *db, const struct table *table, const struct index *index, const struct table *model,
                   const struct index *wanted)
{
    size_t most = db->driver->objects->most_index_columns;
    bool is_same = index->column_count == (wanted->column_count < most ? wanted->column_count : most);
    for (size_t i = 0; is_same && i < index->column_count; i++) {
        is_same = table_find_column(table, model->columns[wanted->columns[i]].name, db->driver->dialect.ignores_case) ==
                  (int)index->columns[i];
    }
    return is_same;
}

static struct index key_of(const struct table *table)
{
    return (struct index){.columns = table->key, .column_count = table->key_count};
}

static bool is_wanted(const struct db *db, const struct table *table, const struct index *index,
                      const struct table *model)
{
    const struct index key = key_of(model);
    bool found = serves(db, table, index, model, &key);
    for (size_t i = 0; i < model->index_count; i++) {
        found |= serves(db, table, index, model, &model->indexes[i]);
    }
    return found;
}

static bool is_present(const struct db *db, const struct table *table, const struct table *model,
                       const struct index *wanted)
{
    const struct index key = key_of(table);
    bool found = serves(db, table, &key, model, wanted);
    for (size_t i = 0; i < table->index_count; i++) {
        found |= serves(db, table, &table->indexes[i], model, wanted);
    }
    return found;
}

/* The indexes that after_load made are known by their names. Names that the table no longer has are forgotten. */
static void review_own(const struct object_records *records, struct object_record *record, const struct table *table)
{
    const char *planned = json_text_at(record->json, "planned");
    json_t *own = json_array();
    for (const struct index *index = table->indexes; index != NULL && index < table->indexes + table->index_count;
         index++) {
        if (is_ours(record, index) ||
            (planned != NULL && !index->unique &&
             (strstr(planned, sql_format(records->target, records->arena, "INDEX %N ", index->name)) != NULL ||
              strstr(planned, sql_format(records->target, records->arena, "INDEX IF NOT EXISTS %N ", index->name)) !=
                  NULL))) {
            json_array_append_new(own, json_of_name(index->name));
        }
    }
    json_object_set_new(record->json, "own", own);
    json_object_del(record->json, "planned");
}

static void plan_drop(const struct object_records *records, struct object_record *record, const struct table *table,
                      const struct index *index, struct plan *plan)
{
    records->target->driver->objects->plan_drop_index(records->target, table, index->name, plan);
    remove_item(record, "own", json_of_name(index->name));
    remove_item(record, "indexed", columns_of(table, index));
}

void follow_indexes_plan_release(const struct object_records *records, struct object_record *record,
                                 const struct table *table, const bool *chosen, struct plan *plan)
{
    if (record->after_load == NULL) {
        review_own(records, record, table);
    }
    for (size_t i = 0; i < table->index_count; i++) {
        bool is_affected = false;
        for (size_t j = 0; j < table->indexes[i].column_count; j++) {
            is_affected |= chosen[table->indexes[i].columns[j]];
        }
        if (is_affected && is_ours(record, &table->indexes[i])) {
            plan_drop(records, record, table, &table->indexes[i], plan);
        }
    }
}

bool follow_indexes_owns(const struct object_record *record, const char *name)
{
    return name != NULL && has_item(record, "own", json_of_name(name));
}

/* No model has an empty list, so the table's indexes are reviewed. */
void follow_indexes_forget_column(struct object_record *record, const char *name)
{
    const json_t *lists = json_object_get(record->json, "indexed");
    for (size_t i = 0; i < json_array_size(lists); i++) {
        json_t *columns = json_array_get(lists, i);
        if (find_item(columns, json_of_name(name)) < json_array_size(columns)) {
            json_array_clear(columns);
        }
    }
}

/* The model's lists of columns: all of them, or only those in the record. */
static json_t *list_indexed(const struct object_record *record, bool all)
{
    const struct table *model = projection_model(record->projection);
    json_t *lists = json_array();
    for (size_t i = 0; i < model->index_count; i++) {
        json_auto_t *columns = columns_of(model, &model->indexes[i]);
        if ((all || has_item(record, "indexed", json_incref(columns))) &&
            find_item(lists, json_incref(columns)) == json_array_size(lists)) {
            json_array_append(lists, columns);
        }
    }
    return lists;
}

/* An index that the target needs for a foreign key of its own stays, and is no longer ours. */
static bool drop_unwanted(struct object_records *records, struct object_record *record, const struct table *table,
                          struct error *err)
{
    for (size_t i = 0; i < table->index_count; i++) {
        const struct index *index = &table->indexes[i];
        struct plan plan = {0};
        if (!is_ours(record, index) || is_wanted(records->target, table, index, projection_model(record->projection))) {
            continue;
        }
        plan_drop(records, record, table, index, &plan);
        if (!object_record_run(records, record, &plan, err)) {
            if (!object_ddl_was_refused(err)) {
                return error_wrap(err, "dropping index %s of target table %s", index->name, table->label);
            }
            log_warning("set %s: index %s of target table %s stays, although the source has dropped it: %s",
                        records->set->name, index->name, table->label, err->message);
            remove_item(record, "own", json_of_name(index->name));
        }
    }
    return true;
}

/* Release 0.1.0 kept no record. Its indexes have their sources' columns, and names that start as their sources' do. */
static bool adopt_copies(struct object_records *records, struct object_record *record, struct error *err)
{
    const struct table *model = projection_model(record->projection);
    const struct table *table = NULL;
    if (!object_record_find_target(records, record, &table, err)) {
        return false;
    }
    for (size_t i = 0; table != NULL && i < table->index_count; i++) {
        const struct index *index = &table->indexes[i];
        for (size_t j = 0; !index->unique && j < model->index_count; j++) {
            if (text_starts_with(index->name, model->indexes[j].name) &&
                serves(records->target, table, index, model, &model->indexes[j])) {
                add_item(record, "own", json_of_name(index->name));
            }
        }
    }
    return true;
}

bool follow_indexes_loosen(struct object_records *records, struct object_record *record, struct error *err)
{
    const struct table *model = projection_model(record->projection);
    const struct table *table = NULL;
    if (record->after_load != NULL) {
        json_object_set_new(record->json, "indexed", json_array());
        if (strstr(record->after_load, "INDEX ") != NULL) {
            json_object_set_new(record->json, "planned", json_of_name(record->after_load));
        }
        return true;
    }
    if (json_object_get(record->json, "indexed") == NULL) {
        if (record->has_started && model->index_count > 0 && !adopt_copies(records, record, err)) {
            return false;
        }
        json_object_set_new(record->json, "indexed", list_indexed(record, true));
    }
    json_t *kept = list_indexed(record, false);
    bool has_lost = json_array_size(kept) < json_array_size(json_object_get(record->json, "indexed"));
    json_decref(kept);
    if (!has_lost && json_object_get(record->json, "planned") == NULL) {
        return true;
    }
    if (!object_record_find_target(records, record, &table, err)) {
        return false;
    }
    if (table == NULL) {
        return true;
    }
    review_own(records, record, table);
    for (size_t i = 0; i < table->index_count; i++) {
        if (is_ours(record, &table->indexes[i])) {
            add_item(record, "indexed", columns_of(table, &table->indexes[i]));
        }
    }
    if (!object_record_may_alter(records, record)) {
        return true;
    }
    if (!object_record_run(records, record, &(struct plan){0}, err) || !drop_unwanted(records, record, table, err)) {
        return false;
    }
    for (size_t i = 0; i < model->index_count; i++) {
        if (is_present(records->target, table, model, &model->indexes[i])) {
            add_item(record, "indexed", columns_of(model, &model->indexes[i]));
        }
    }
    json_object_set_new(record->json, "indexed", list_indexed(record, false));
    return true;
}

bool follow_indexes_is_pending(const struct object_record *record)
{
    const struct table *model = projection_model(record->projection);
    bool found = false;
    for (size_t i = 0; record->after_load == NULL && i < model->index_count; i++) {
        found |= !has_item(record, "indexed", columns_of(model, &model->indexes[i]));
    }
    return found;
}

/* Where DDL commits by itself, a kill must not leave an index that is not known to be ours. So its name comes first. */
static bool create_index(struct object_records *records, struct object_record *record, const struct table *table,
                         const struct index *wanted, struct error *err)
{
    struct db *db = records->target;
    const struct table *model = projection_model(record->projection);
    struct index index = {wanted->name, ARENA_NEW(records->arena, size_t, wanted->column_count), .column_count = 0};
    struct plan plan = {0};
    while (index.column_count < wanted->column_count && index.column_count < db->driver->objects->most_index_columns) {
        int column = table_find_column(table, model->columns[wanted->columns[index.column_count]].name,
                                       db->driver->dialect.ignores_case);
        if (column < 0) {
            return error_set(err, ERROR_RESTART, "a target table was altered");
        }
        index.columns[index.column_count++] = (size_t)column;
    }
    bool ok = db->driver->objects->plan_index(db, table, &index, &plan, err);
    if (ok) {
        add_item(record, "own", json_of_name(index.name));
        ok = object_record_run(records, record, &(struct plan){0}, err);
    }
    add_item(record, "indexed", columns_of(model, wanted));
    if (!ok) {
        plan_free(&plan);
        return false;
    }
    const char *name = arena_text(records->arena, index.name);
    if (object_record_run(records, record, &plan, err)) {
        return true;
    }
    remove_item(record, "own", json_of_name(name));
    if (!object_ddl_was_refused(err)) {
        return error_wrap(err, "creating index %s of target table %s", name, table->label);
    }
    log_warning("set %s: index %s is left out of target table %s: %s", records->set->name, wanted->name, table->label,
                err->message);
    return true;
}

bool follow_indexes_tighten(struct object_records *records, struct object_record *record, struct error *err)
{
    const struct table *model = projection_model(record->projection);
    for (size_t i = 0; record->after_load == NULL && i < model->index_count; i++) {
        const struct index *wanted = &model->indexes[i];
        const struct table *table = NULL;
        if (has_item(record, "indexed", columns_of(model, wanted))) {
            continue;
        }
        if (!object_record_find_target(records, record, &table, err) ||
            (table != NULL && !is_present(records->target, table, model, wanted) &&
             !create_index(records, record, table, wanted, err))) {
            return false;
        }
        add_item(record, "indexed", columns_of(model, wanted));
    }
    return true;
}
