/*
 * Plans target tables. They get no constraint that could refuse a row of the source, and none that changes rows by
 * itself.
 */
#include "drivers/sqlite/target/create.h"

#include <inttypes.h>

#include "db/plan.h"
#include "drivers/sqlite/schema/table_info.h"
#include "drivers/sqlite/source/triggers.h"
#include "drivers/sqlite/statement.h"

struct creation {
    struct sql sql;
    struct plan *plan;
    struct arena arena;
    const struct table_request *request;
    struct sqlite_db *source;      /* NULL unless it is SQLite */
    const struct table_info *info; /* NULL unless the source is a stored table of SQLite's */
    struct table_info former;      /* the table that is being rebuilt; zeroed if none is */
};

static bool is_plain_type(const char *type, struct arena *arena)
{
    struct tokens tokens = sqlite_tokenize(type, arena);
    size_t words = 0;
    while (words < tokens.count && tokens.items[words].kind == TOKEN_WORD &&
           !sqlite3_keyword_check(tokens.items[words].start, (int)tokens.items[words].length)) {
        words++;
    }
    if (words == 0 || words == tokens.count) {
        return words == tokens.count && strpbrk(type, "-/") == NULL;
    }
    const char *size = tokens.items[words].start;
    return size[0] == '(' && text_equal(size + 1 + strspn(size + 1, "0123456789, "), ")");
}

/* SQLite reports a type that was declared in quotes without them. */
static void add_type(struct creation *creation, const char *type)
{
    if (!is_plain_type(type, &creation->arena)) {
        sql_add(&creation->sql, " %N", type);
    } else if (type[0] != '\0') {
        sql_add(&creation->sql, " %R", type);
    }
}

/* An unsigned number of 64 bits gets no type: it is an integer, or text if it is too large for that. */
static const char *foreign_type(const struct db *db, const struct column *source)
{
    return source->form == FORM_WHOLE ? "" : db->driver->dialect.types[source->kind];
}

const char *sqlite_target_type(struct db *db, const struct db *source_db, const struct column *source,
                               struct arena *arena)
{
    if (source_db->driver != db->driver || source->bookkeeping) {
        return foreign_type(db, source);
    }
    /* Outside a strict table, ANY would convert values. */
    const char *type = source->type_id == AFFINITY_NONE     ? ""
                       : is_plain_type(source->type, arena) ? source->type
                                                            : source->staged_type;
    return source->collation != NULL && sqlite_is_built_in_collation(source->collation)
               ? arena_format(arena, "%s COLLATE %s", type, source->collation)
               : type;
}

static void add_collation(struct creation *creation, const char *column, const char *collation)
{
    if (sqlite_is_built_in_collation(collation)) {
        sql_add(&creation->sql, " COLLATE %R", collation);
        return;
    }
    plan_notice(creation->plan, "column %s of %s is created without the collation %s, which only the application has",
                column, creation->request->name, collation);
}

static const char *collation_of(const struct creation *creation, size_t index)
{
    const char *collation = creation->info->table.columns[index].collation;
    return collation != NULL ? collation : "BINARY";
}

static void add_default(struct creation *creation, const char *default_sql)
{
    if (default_sql == NULL) {
        return;
    }
    struct tokens tokens = sqlite_tokenize(default_sql, &creation->arena);
    const char *text = sqlite_tokens_text(tokens, &creation->arena);
    if (tokens.count == 1) {
        sql_add(&creation->sql, " DEFAULT %R", text);
    } else {
        sql_add(&creation->sql, " DEFAULT (%R)", text);
    }
}

/* Tries the expression over the columns that the target will have. */
static bool can_compute(struct creation *creation, const char *expression)
{
    const struct table *table = creation->request->source;
    struct sql sql = {.db = &creation->source->db};
    sql_add(&sql, "SELECT (%R) IS NULL FROM (SELECT ", expression);
    for (size_t i = 0; i < table->column_count; i++) {
        sql_add(&sql, "%,NULL AS %N", i, table->columns[i].name);
    }
    sql_add(&sql, ")");
    return sqlite_compiles(creation->source, &sql);
}

/*
 * A virtual column has no value until it is read. A replica must generate the columns that its own writers leave out.
 */
static void add_generation(struct creation *creation, size_t index)
{
    const char *expression = sqlite_tokens_text(sqlite_generation_of(creation->info, index), &creation->arena);
    bool is_stored = creation->info->columns[index].stored;
    bool may_vary = is_stored && !creation->request->is_replica && sqlite_generation_may_vary(creation->info, index);
    if (!may_vary && can_compute(creation, expression)) {
        sql_add(&creation->sql, " AS (%R)%R", expression, is_stored ? " STORED" : "");
    } else {
        plan_notice(creation->plan,
                    "column %s of %s will hold the source's values, since it may not be computed alike here",
                    creation->info->table.columns[index].name, creation->request->name);
    }
}

static void add_like_source(struct creation *creation, size_t index)
{
    const struct column *column = &creation->info->table.columns[index];
    if (column->collation != NULL) {
        add_collation(creation, column->name, column->collation);
    }
    add_default(creation, creation->info->columns[index].default_sql);
    if (column->generated) {
        add_generation(creation, index);
    }
}

static void add_like_former(struct creation *creation, const char *name, bool with_collation, bool with_default)
{
    const struct table_info *former = &creation->former;
    int index = table_find_column(&former->table, name, true);
    if (index >= 0 && with_collation && former->table.columns[index].collation != NULL) {
        sql_add(&creation->sql, " COLLATE %N", former->table.columns[index].collation);
    }
    add_default(creation, index >= 0 && with_default ? former->columns[index].default_sql : NULL);
}

static bool keeps_source_key(const struct creation *creation)
{
    const struct table *table = creation->request->source;
    const struct table *original = creation->info != NULL ? &creation->info->table : NULL;
    if (original == NULL || !table_is_keyed(table) || table->key_count != original->key_count) {
        return false;
    }
    for (size_t i = 0; i < table->key_count; i++) {
        if (!text_equal(table->columns[table->key[i]].name, original->columns[original->key[i]].name)) {
            return false;
        }
    }
    return true;
}

/*
 * INTEGER PRIMARY KEY DESC is not a rowid and may hold any value, but only when it is written as a column constraint.
 */
static bool has_inline_key(const struct creation *creation)
{
    const struct table_info *info = creation->info;
    return keeps_source_key(creation) && !info->without_rowid && info->table.key_count == 1 &&
           sqlite3_stricmp(info->table.columns[info->table.key[0]].type, "INTEGER") == 0;
}

static void add_column(struct creation *creation, size_t position)
{
    const struct table *table = creation->request->source;
    const struct column *column = &table->columns[position];
    int index = creation->info != NULL ? table_find_column(&creation->info->table, column->name, true) : -1;
    sql_add(&creation->sql, "%R\n    %N", position > 0 ? "," : "", column->name);
    if (index < 0 && creation->source != NULL && table->derived) {
        const char *type = sqlite_target_type(&creation->source->db, &creation->source->db, column, &creation->arena);
        /* A key of this type would be the rowid, which holds only integers. */
        bool is_rowid = table->key_count == 1 && table->key[0] == position && sqlite3_stricmp(type, "INTEGER") == 0 &&
                        !(column->not_null && column->is_rowid_alias);
        sql_add(&creation->sql, " %R", is_rowid ? "INT" : type);
    } else {
        /* A view's values need not have its columns' types. */
        add_type(creation, index >= 0                 ? column->type
                           : creation->source != NULL ? ""
                                                      : foreign_type(creation->sql.db, column));
    }
    if (has_inline_key(creation) && table->key[0] == position) {
        sql_add(&creation->sql, " PRIMARY KEY%R%R", creation->info->rowid_column < 0 ? " DESC" : "",
                creation->info->columns[index].autoincrement ? " AUTOINCREMENT" : "");
    }
    sql_add(&creation->sql, "%R", column->not_null ? " NOT NULL" : "");
    if (index >= 0) {
        add_like_source(creation, (size_t)index);
    }
    add_like_former(creation, column->name, creation->source == NULL,
                    index < 0 || !(column->generated || column->has_default));
}

static void add_column_list(struct sql *sql, const struct table *table, const size_t *columns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        sql_add(sql, "%,%N", i, table->columns[columns[i]].name);
    }
}

static void add_primary_key(struct creation *creation)
{
    const struct table *table = creation->request->source;
    const struct index_info *primary = keeps_source_key(creation) ? creation->info->primary : NULL;
    sql_add(&creation->sql, ",\n    PRIMARY KEY (");
    if (primary == NULL) {
        add_column_list(&creation->sql, table, table->key, table->key_count);
    }
    for (size_t i = 0; primary != NULL && i < primary->key.count; i++) {
        const struct key_part *part = &primary->key.parts[i];
        sql_add(&creation->sql, "%,%N", i, part->name);
        if (sqlite3_stricmp(part->collation, collation_of(creation, (size_t)part->column)) != 0) {
            add_collation(creation, part->name, part->collation);
        }
        sql_add(&creation->sql, "%R", part->descending ? " DESC" : "");
    }
    sql_add(&creation->sql, ")");
}

static void add_table(struct creation *creation)
{
    const struct table *table = creation->request->source;
    sql_add(&creation->sql, "CREATE TABLE IF NOT EXISTS %N (", creation->request->name);
    for (size_t i = 0; i < table->column_count; i++) {
        add_column(creation, i);
    }
    if (table_is_keyed(table) && !has_inline_key(creation)) {
        add_primary_key(creation);
    }
    bool without_rowid = keeps_source_key(creation) && creation->info->without_rowid;
    bool strict = creation->info != NULL && creation->info->strict;
    sql_add(&creation->sql, "\n)%R%R%R", without_rowid ? " WITHOUT ROWID" : "", without_rowid && strict ? "," : "",
            strict ? " STRICT" : "");
}

/* Indexes share one name space with all tables, so each name ends in a hash of what it indexes. */
static const char *add_index(struct creation *creation, const char *name, const size_t *columns, size_t count)
{
    struct sql list = {.db = creation->sql.db};
    sql_add(&list, "%N(", creation->request->name);
    add_column_list(&list, creation->request->source, columns, count);
    const char *indexed = sql_finish(&list, &creation->arena);
    const char *unique_name = arena_format(&creation->arena, "%s%s_%08" PRIx32, sqlite_is_reserved(name) ? "_" : "",
                                           name, (uint32_t)sqlite_table_id(indexed));
    sql_add(&creation->sql, "%RCREATE INDEX IF NOT EXISTS %N ON %R)", creation->sql.text.length > 0 ? ";\n" : "",
            unique_name, indexed);
    return unique_name;
}

bool sqlite_plan_index(struct db *db, const struct table *table, struct index *index, struct plan *plan,
                       struct error *err)
{
    (void)err;
    const struct table_request request = {.source = table, .name = table->name};
    struct creation creation = {.sql = {.db = db}, .plan = plan, .request = &request};
    index->name = arena_text(&plan->arena, add_index(&creation, index->name, index->columns, index->column_count));
    plan_take(plan, STEP_JOINT, db, &creation.sql);
    arena_free(&creation.arena);
    return true;
}

static const char *indexes_of(struct creation *creation)
{
    const struct table *table = creation->request->source;
    if (table->key_count > 0 && table->key_is_loose) {
        add_index(creation, arena_format(&creation->arena, "%s_key", creation->request->name), table->key,
                  table->key_count);
    }
    for (size_t i = 0; i < table->index_count; i++) {
        add_index(creation, table->indexes[i].name, table->indexes[i].columns, table->indexes[i].column_count);
    }
    return sql_finish(&creation->sql, &creation->plan->arena);
}

static bool plan_table(struct db *db, struct sqlite_db *source, struct objects objects, struct table_request *request,
                       struct plan *plan, struct error *err)
{
    if (request->source->column_count == 0 || sqlite_is_reserved(request->name)) {
        error_set(err, ERROR_STOP, "SQLite cannot have the table %s: %s", request->name,
                  request->source->column_count == 0 ? "it has no columns" : "such names are reserved");
        return error_hint(err, "leave it out with --exclude");
    }
    struct creation creation = {.sql = {.db = db}, .plan = plan, .request = request, .source = source};
    const struct object *object = sqlite_find_table(objects, request->source->name);
    struct table_info info;
    bool ok = !request->is_rebuilt ||
              sqlite_table_info_read_named(sqlite_of(db), request->name, &creation.arena, &creation.former, err);
    if (ok && source != NULL && !request->source->derived && object_is_stored_table(object)) {
        ok = sqlite_table_info_read(source, objects, object, &creation.arena, &info, err);
        creation.info = &info;
    }
    if (ok) {
        add_table(&creation);
        plan_take(plan, STEP_JOINT, db, &creation.sql);
        request->after_load = indexes_of(&creation);
    }
    arena_free(&creation.arena);
    return ok;
}

bool sqlite_plan_tables(struct db *db, struct db *source_db, struct table_request *requests, size_t count,
                        struct plan *plan, struct error *err)
{
    struct sqlite_db *source = source_db != NULL && source_db->driver == db->driver ? sqlite_of(source_db) : NULL;
    SCOPED(arena_free) struct arena arena = {0};
    struct objects objects = {0};
    bool ok = source == NULL || sqlite_read_objects(source, NULL, &arena, &objects, err);
    for (size_t i = 0; ok && i < count; i++) {
        ok = plan_table(db, source, objects, &requests[i], plan, err);
    }
    return ok;
}

/* Whether another engine's values would be altered is for sqlite_alters_values to say. */
bool sqlite_is_own_type(const struct column *target, const struct column *source, bool same_engine, bool is_key)
{
    (void)is_key;
    return !same_engine || target->type_id == source->type_id;
}

/* A strict table takes only these types, and needs one. */
static const char *strict_type(const struct column *source, const char *type, struct arena *arena)
{
    static const char *const types[] = {"INT", "INTEGER", "REAL", "TEXT", "BLOB"};
    struct tokens tokens = sqlite_tokenize(type[0] != '\0' ? type : source->type, arena);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (sqlite_token_is(tokens, 0, types[i]) && (tokens.count == 1 || sqlite_token_is(tokens, 1, "COLLATE"))) {
            return sqlite_tokens_text(tokens, arena);
        }
    }
    return source->kind == KIND_TEXT ? "TEXT" : source->kind == KIND_REAL ? "REAL" : "ANY";
}

/* A column can only be added, and with NOT NULL only if it has a default. */
bool sqlite_plan_column(struct db *db, struct db *source_db, const struct column_request *request, struct plan *plan,
                        struct error *err)
{
    const struct column *column = &request->source->columns[request->column];
    int64_t is_strict = 0;
    if (request->present != NULL) {
        return true;
    }
    if (!db_number(db, &is_strict, err, "SELECT strict FROM pragma_table_list(%S) WHERE schema = 'main'",
                   request->table->name)) {
        return false;
    }
    const char *type = sqlite_target_type(db, source_db, column, &plan->arena);
    bool has_value = request->initial != NULL && !text_equal(request->initial, "NULL");
    plan_sql(plan, db, "ALTER TABLE %T ADD COLUMN %N %R%R%R", request->table, column->name,
             is_strict ? strict_type(column, type, &plan->arena) : type, has_value ? " DEFAULT " : "",
             has_value ? request->initial : "");
    return true;
}

bool sqlite_read_column_definition(struct db *db, const struct table *table, const char *column, bool is_strict,
                                   struct arena *arena, const char **definition, struct error *err)
{
    struct creation creation = {.sql = {.db = db}};
    const struct table_info *info = &creation.former;
    if (!sqlite_table_info_read_named(sqlite_of(db), table->name, arena, &creation.former, err)) {
        return false;
    }
    int place = table_find_column(&info->table, column, true);
    if (place < 0) {
        return error_set(err, ERROR_RESTART, "a target table was altered");
    }
    sql_add(&creation.sql, "%N", column);
    const struct column *former = &info->table.columns[place];
    /* Outside a strict table, ANY would convert values. */
    bool is_untyped = former->type_id == AFFINITY_NONE && info->strict;
    add_type(&creation, is_strict ? strict_type(former, "", arena) : is_untyped ? "" : former->type);
    sql_add(&creation.sql, "%R", info->table.columns[place].not_null ? " NOT NULL" : "");
    add_like_former(&creation, column, true, true);
    if (info->table.columns[place].generated) {
        sql_add(&creation.sql, " AS (%R)%R", sqlite_tokens_text(sqlite_generation_of(info, (size_t)place), arena),
                info->columns[place].stored ? " STORED" : "");
    }
    *definition = sql_finish(&creation.sql, arena);
    arena_free(&creation.arena);
    return true;
}

bool sqlite_list_attachments(struct db *db, const struct table *table, struct arena *arena, struct result *statements,
                             struct error *err)
{
    return db_query(db, arena, statements, err,
                    "SELECT sql FROM main.sqlite_schema WHERE type IN ('index', 'trigger') AND sql IS NOT NULL"
                    " AND tbl_name = %S COLLATE NOCASE AND NOT (type = 'trigger' AND name GLOB 'spillway_*')",
                    table->name);
}
