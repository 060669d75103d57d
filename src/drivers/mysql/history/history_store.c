#include "drivers/mysql/history/history_store.h"

#include <stdlib.h>

#include "base/format/json.h"
#include "db/plan.h"
#include "db/script.h"
#include "drivers/mysql/connection.h"
#include "drivers/mysql/role.h"

void history_store_plan_tables(struct db *db, struct plan *plan)
{
    const char *options = db->driver->dialect.table_options;
    plan_sql(plan, db,
             "CREATE TABLE IF NOT EXISTS %C (\n    table_id bigint NOT NULL,\n    place bigint NOT NULL,\n"
             "    table_name varchar(150),\n    effect int NOT NULL,\n    definition longtext NOT NULL,\n"
             "    PRIMARY KEY (table_id, place)\n)%R",
             VERSION_TABLE, options);
    plan_sql(plan, db,
             "CREATE TABLE IF NOT EXISTS %C (\n    id int PRIMARY KEY,\n    revision bigint NOT NULL,\n"
             "    place bigint NOT NULL,\n    token longtext NOT NULL\n)%R",
             CHECKPOINT_TABLE, options);
}

bool history_store_exists(struct db *db, bool *exists, struct error *err)
{
    return db_has_control_table(db, CHECKPOINT_TABLE, exists, err) &&
           (!*exists || db_has_control_table(db, VERSION_TABLE, exists, err));
}

bool history_store_is_writable(struct db *db)
{
    struct error ignored;
    return role_require_primary(db, false, &ignored);
}

/* An unknown initial value is `false`. */
static json_t *encode_column(const struct version_column *column)
{
    const struct value *initial = &column->initial;
    return json_pack("{s:o, s:i, s:o, s:s?, s:s?, s:b, s:b, s:b, s:b, s:o}", "name", json_of_name(column->name),
                     "number", column->number, "type", json_of_name(column->type), "charset", column->charset,
                     "collation", column->collation, "not_null", column->not_null, "key", column->is_key, "generated",
                     column->generated, "auto_increment", column->auto_increment, "initial",
                     initial->tag == VALUE_TEXT   ? json_stringn(initial->bytes, initial->length)
                     : initial->tag == VALUE_NULL ? json_null()
                                                  : json_false());
}

static json_t *encode_partitioning(const struct schema_version *version)
{
    const struct partitioning *partitioning = &version->partitioning;
    json_t *partitions = json_array();
    json_t *removed = json_array();
    for (size_t i = 0; i < partitioning->count; i++) {
        const struct partition *partition = &partitioning->partitions[i];
        json_t *parts = json_pack("[o]", json_of_name(partition->name));
        for (size_t j = 0; j < partition->value_count; j++) {
            (void)json_array_append_new(parts, json_integer(partition->values[j]));
        }
        (void)json_array_append_new(partitions, parts);
    }
    for (size_t i = 0; i < version->removed_count; i++) {
        const struct value_range *range = &version->removed[i];
        (void)json_array_append_new(removed, json_pack("[I, I]", (json_int_t)range->from, (json_int_t)range->until));
    }
    return json_pack("{s:i, s:i, s:i, s:o, s:o}", "method", (int)partitioning->method, "function",
                     (int)partitioning->function, "column", partitioning->column, "partitions", partitions, "removed",
                     removed);
}

static const char *encode_definition(const struct schema_version *version, struct arena *arena)
{
    json_t *columns = json_array();
    for (size_t i = 0; i < version->column_count; i++) {
        (void)json_array_append_new(columns, encode_column(&version->columns[i]));
    }
    json_auto_t *whole =
        json_pack("{s:o, s:i, s:s?, s:b, s:b, s:o, s:s*}", "columns", columns, "last_number", version->last_number,
                  "charset", version->default_charset, "transactional", version->is_transactional, "actions",
                  version->has_actions, "partitioning", encode_partitioning(version), "cause", version->cause);
    SCOPED(free_at) char *text = json_dumps(whole, JSON_COMPACT | JSON_ENSURE_ASCII);
    return arena_text(arena, text);
}

static struct version_column decode_column(const json_t *json, struct arena *arena)
{
    const char *initial = arena_text(arena, json_text_at(json, "initial"));
    return (struct version_column){
        .name = arena_text(arena, json_text_at(json, "name")),
        .type = arena_text(arena, json_text_at(json, "type")),
        .charset = arena_text(arena, json_text_at(json, "charset")),
        .collation = arena_text(arena, json_text_at(json, "collation")),
        .initial =
            initial != NULL
                ? value_text(initial)
                : (struct value){.tag = json_is_null(json_object_get(json, "initial")) ? VALUE_NULL : VALUE_ABSENT},
        .number = (int)json_integer_value(json_object_get(json, "number")),
        .not_null = json_is_true(json_object_get(json, "not_null")),
        .is_key = json_is_true(json_object_get(json, "key")),
        .generated = json_is_true(json_object_get(json, "generated")),
        .auto_increment = json_is_true(json_object_get(json, "auto_increment"))};
}

static bool decode_partitioning(const json_t *json, struct schema_version *version, struct arena *arena)
{
    const json_t *partitions = json_object_get(json, "partitions");
    const json_t *removed = json_object_get(json, "removed");
    struct partitioning *partitioning = &version->partitioning;
    bool ok = true;
    partitioning->method = (enum partition_method)json_integer_value(json_object_get(json, "method"));
    partitioning->function = (enum partition_function)json_integer_value(json_object_get(json, "function"));
    partitioning->column = (int)json_integer_value(json_object_get(json, "column"));
    for (size_t i = 0; i < json_array_size(partitions); i++) {
        const json_t *parts = json_array_get(partitions, i);
        struct partition partition = {.name = arena_text(arena, json_string_value(json_array_get(parts, 0)))};
        for (size_t j = 1; j < json_array_size(parts); j++) {
            *ARENA_PUSH(arena, partition.values, partition.value_count) = json_integer_value(json_array_get(parts, j));
        }
        *ARENA_PUSH(arena, partitioning->partitions, partitioning->count) = partition;
        ok &= partition.name != NULL;
    }
    for (size_t i = 0; i < json_array_size(removed); i++) {
        const json_t *range = json_array_get(removed, i);
        *ARENA_PUSH(arena, version->removed, version->removed_count) = (struct value_range){
            json_integer_value(json_array_get(range, 0)), json_integer_value(json_array_get(range, 1))};
    }
    return ok;
}

static bool decode_definition(const char *text, struct schema_version *version, struct arena *arena)
{
    json_auto_t *whole = text != NULL ? json_loads(text, 0, NULL) : NULL;
    const json_t *columns = json_object_get(whole, "columns");
    bool ok = json_is_array(columns) && decode_partitioning(json_object_get(whole, "partitioning"), version, arena);
    version->column_count = json_array_size(columns);
    version->columns = ARENA_NEW(arena, struct version_column, version->column_count);
    for (size_t i = 0; i < version->column_count; i++) {
        version->columns[i] = decode_column(json_array_get(columns, i), arena);
        ok &= version->columns[i].name != NULL && version->columns[i].type != NULL;
    }
    version->last_number = (int)json_integer_value(json_object_get(whole, "last_number"));
    version->default_charset = arena_text(arena, json_text_at(whole, "charset"));
    version->cause = arena_text(arena, json_string_value(json_object_get(whole, "cause")));
    version->is_transactional = json_is_true(json_object_get(whole, "transactional"));
    version->has_actions = json_is_true(json_object_get(whole, "actions"));
    return ok;
}

enum {
    REVISION,
    CHECKPOINT_PLACE,
    TOKEN,
    TABLE_ID,
    PLACE,
    NAME,
    EFFECT,
    DEFINITION
};

static bool take_version(struct schema_history *history, const struct result *rows, size_t row)
{
    struct arena *arena = &history->arena;
    uint32_t id = (uint32_t)result_integer(rows, row, TABLE_ID);
    int64_t effect = result_integer(rows, row, EFFECT);
    struct schema_version version = {.place = (uint64_t)result_integer(rows, row, PLACE),
                                     .name = arena_text(arena, result_text(rows, row, NAME)),
                                     .effect = effect == VERSION_KEEPS_ROWS || effect == VERSION_CHANGES_ROWS
                                                   ? (enum version_effect)effect
                                                   : VERSION_MOVES_CASCADES};
    if (!decode_definition(result_text(rows, row, DEFINITION), &version, arena)) {
        return false;
    }
    if (history->count == 0 || history->tables[history->count - 1].id != id) {
        *ARENA_PUSH(arena, history->tables, history->count) = (struct table_history){.id = id};
    }
    struct table_history *table = &history->tables[history->count - 1];
    *ARENA_PUSH(arena, table->versions, table->count) = version;
    table->confirmed = table->count;
    return true;
}

/* A token that cannot be read leaves the checkpoint at zero, which no log contains. */
static void take_checkpoint(struct schema_history *history, const struct result *rows)
{
    struct position position = {.sequence.low = (uint64_t)result_integer(rows, 0, CHECKPOINT_PLACE)};
    struct error ignored;
    const char *token = result_text(rows, 0, TOKEN);
    (void)snprintf(position.token, sizeof position.token, "%s", token != NULL ? token : "");
    history->revision = result_integer(rows, 0, REVISION);
    if (!binlog_position_decode(&position, &history->checkpoint, &ignored)) {
        history->checkpoint = (struct binlog_position){0};
    }
}

/* One statement reads both tables, so that they agree. */
bool history_store_load(struct db *db, bool only_heads, struct schema_history *history, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result rows = {0};
    schema_history_free(history);
    history->name_case = db->name_case;
    const char *condition =
        only_heads ? sql_format(db, &arena, "(v.table_id, v.place) IN (SELECT table_id, max(place) FROM %C GROUP BY 1)",
                                VERSION_TABLE)
                   : "true";
    bool ok = history_store_exists(db, &history->has_storage, err) &&
              (!history->has_storage ||
               db_query(db, &arena, &rows, err,
                        "SELECT revision, c.place, token, table_id, v.place, table_name, effect, definition"
                        " FROM %C c LEFT JOIN %C v ON %R ORDER BY table_id, v.place",
                        CHECKPOINT_TABLE, VERSION_TABLE, condition));
    if (ok && rows.row_count > 0) {
        take_checkpoint(history, &rows);
    }
    for (size_t i = 0; ok && i < rows.row_count && result_integer(&rows, i, TABLE_ID) != 0; i++) {
        if (!take_version(history, &rows, i)) {
            error_set(err, ERROR_STOP, "control table %s has a row that cannot be read",
                      control_schema_table(db, VERSION_TABLE, &arena));
            ok = error_hint(err, "delete all its rows; the tables whose columns have changed are then refreshed");
        }
    }
    return ok;
}

/* Stored versions never change, so only those that were pruned or added are written. */
static bool save_table(struct script *script, const struct table_history *table, int64_t last, struct arena *arena,
                       struct error *err)
{
    int64_t id = table->id;
    bool ok = script_add(script, err, "DELETE FROM %C WHERE table_id = %l AND place < %l", VERSION_TABLE, id,
                         (int64_t)table->versions[0].place);
    for (const struct schema_version *version = table->versions; ok && version < table->versions + table->count;
         version++) {
        ok = (int64_t)version->place < last ||
             script_add(script, err,
                        "REPLACE INTO %C (table_id, place, table_name, effect, definition) VALUES (%l, %l, %S, %d, %S)",
                        VERSION_TABLE, id, (int64_t)version->place, version->name, (int)version->effect,
                        encode_definition(version, arena));
    }
    return ok;
}

static bool save_tables(struct db *db, const struct schema_history *history, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct sql kept = {.db = db};
    for (size_t i = 0; i < history->count; i++) {
        sql_add(&kept, ", %l", (int64_t)history->tables[i].id);
    }
    bool ok = db_run(db, err, "DELETE FROM %C WHERE table_id NOT IN (0%R) OR %R", VERSION_TABLE,
                     sql_finish(&kept, &arena), history->is_restarted ? "true" : "false");
    struct probe *lasts = ARENA_NEW(&arena, struct probe, history->count);
    for (size_t i = 0; i < history->count; i++) {
        if (history->tables[i].is_unsaved) {
            lasts[i].query = sql_format(db, &arena, "SELECT max(place) FROM %C WHERE table_id = %l", VERSION_TABLE,
                                        (int64_t)history->tables[i].id);
        }
    }
    ok = ok && script_probe(db, lasts, history->count, err);
    struct script script = {.db = db};
    for (size_t i = 0; ok && i < history->count; i++) {
        ok = !history->tables[i].is_unsaved || save_table(&script, &history->tables[i], lasts[i].number, &arena, err);
    }
    return script_end(&script, ok, err);
}

bool history_store_save(struct db *db, struct schema_history *history, struct error *err)
{
    struct position position;
    binlog_position_encode(&history->checkpoint, 0, &position);
    int64_t place = (int64_t)position.sequence.low;
    if (!db_begin(db, DB_WRITE, err)) {
        return false;
    }
    bool ok = history->revision == 0
                  ? db_run(db, err, "INSERT IGNORE INTO %C (id, revision, place, token) VALUES (1, 1, %l, %S)",
                           CHECKPOINT_TABLE, place, position.token)
                  : db_run(db, err, "UPDATE %C SET revision = revision + 1, place = %l, token = %S WHERE revision = %l",
                           CHECKPOINT_TABLE, place, position.token, history->revision);
    bool is_first = ok && my_of(db)->last.affected > 0;
    if (!db_end(db, ok && (!is_first || save_tables(db, history, err)), err)) {
        return false;
    }
    history->revision += is_first;
    history->is_unsaved = !is_first;
    return true;
}

bool history_store_advance(struct db *db, const struct schema_history *history, bool *is_current, struct error *err)
{
    struct position position;
    int64_t revision = 0;
    binlog_position_encode(&history->checkpoint, 0, &position);
    int64_t place = (int64_t)position.sequence.low;
    bool ok =
        db_number(db, &revision, err,
                  "UPDATE %C SET place = %l, token = %S WHERE revision = %l AND place < %l; SELECT revision FROM %C",
                  CHECKPOINT_TABLE, place, position.token, history->revision, place, CHECKPOINT_TABLE);
    *is_current = revision == history->revision;
    return ok;
}
