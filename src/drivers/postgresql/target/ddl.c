#include "drivers/postgresql/target/ddl.h"

#include "db/plan.h"
#include "drivers/postgresql/do_block.h"
#include "drivers/postgresql/query.h"
#include "drivers/postgresql/schema/generation.h"
#include "drivers/postgresql/schema/types.h"
#include "drivers/postgresql/target/views.h"

static const char definitions_sql[] = {
#include "drivers/postgresql/sql/column_definitions.sql.inc"
};
static const char dependencies_sql[] = {
#include "drivers/postgresql/sql/dependencies.sql.inc"
};

enum {
    COLUMN_TABLE,
    COLUMN_COLLATION,
    COLUMN_CLAUSE,
    COLUMN_LEFT_OUT,
    COLUMN_SEQUENCE,
    COLUMN_SEQUENCE_OPTIONS,
    COLUMN_HAS_VOLATILE_DEFAULT
};
enum {
    OBJECT_SCHEMA,
    OBJECT_TEST,
    OBJECT_DDL
};

struct planner {
    struct db *db;
    struct plan *plan;
    struct arena *arena;
    struct result definitions; /* a row for each column of each request; empty from another engine */
    size_t next_definition;
    bool *is_computed_otherwise; /* for each definition: a generated column that could differ at the target */
    const char **schemas;        /* those that exist or are planned */
    size_t schema_count;
    const char **names; /* of relations, qualified: those that exist or are planned */
    size_t name_count;
};

/* Adds the text to the list, and tells whether it was new. */
static bool add_if_new(struct arena *arena, const char ***list, size_t *count, const char *text)
{
    for (size_t i = 0; i < *count; i++) {
        if (text_equal((*list)[i], text)) {
            return false;
        }
    }
    *ARENA_PUSH(arena, *list, *count) = text;
    return true;
}

static bool reserve_name(struct planner *planner, const char *schema, const char *name)
{
    return add_if_new(planner->arena, &planner->names, &planner->name_count,
                      arena_format(planner->arena, "%s.%s", schema, name));
}

static bool read_names(struct planner *planner, struct error *err)
{
    struct result schemas;
    struct result names;
    if (!pg_query_catalog(planner->db, planner->arena, &schemas, err, "SELECT nspname FROM pg_catalog.pg_namespace") ||
        !pg_query_catalog(
            planner->db, planner->arena, &names, err,
            "SELECT nspname || '.' || relname FROM pg_catalog.pg_class c"
            " JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE c.oid >= 16384 AND nspname <> 'pg_toast'")) {
        return false;
    }
    for (size_t i = 0; i < schemas.row_count; i++) {
        *ARENA_PUSH(planner->arena, planner->schemas, planner->schema_count) = result_text(&schemas, i, 0);
    }
    for (size_t i = 0; i < names.row_count; i++) {
        *ARENA_PUSH(planner->arena, planner->names, planner->name_count) = result_text(&names, i, 0);
    }
    return true;
}

static bool check_may_create(struct planner *planner, const char *schema, struct error *err)
{
    struct result row;
    if (!pg_query_catalog(
            planner->db, planner->arena, &row, err,
            "SELECT quote_ident(nspname), quote_ident(current_user) FROM pg_catalog.pg_namespace WHERE nspname = %S"
            " AND NOT (has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE'))",
            schema)) {
        return false;
    }
    if (row.row_count > 0) {
        error_set(err, ERROR_STOP, "role %s lacks the privilege to create tables in schema %s of %s",
                  result_text(&row, 0, 1), schema, planner->db->label);
        return error_hint(err, "run GRANT USAGE, CREATE ON SCHEMA %s TO %s;", result_text(&row, 0, 0),
                          result_text(&row, 0, 1));
    }
    return true;
}

static void plan_schema(struct planner *planner, const char *schema)
{
    if (add_if_new(planner->arena, &planner->schemas, &planner->schema_count, schema)) {
        plan_sql(planner->plan, planner->db, "CREATE SCHEMA IF NOT EXISTS %N", schema);
    }
}

static bool compare_generation(struct planner *planner, const struct table_request *requests, size_t count,
                               struct error *err)
{
    size_t rows = planner->definitions.row_count;
    planner->is_computed_otherwise = ARENA_NEW(planner->arena, bool, rows);
    for (size_t i = 0, row = 0; i < count; i++) {
        const struct table *table = requests[i].source;
        for (size_t j = 0; !table->derived && j < table->column_count && row < rows; j++) {
            bool alike = true;
            if (!pg_generation_matches(planner->db, &table->columns[j], &alike, err)) {
                return false;
            }
            planner->is_computed_otherwise[row++] = !alike;
        }
    }
    return true;
}

static bool plan_dependencies(struct planner *planner, struct db *source, const struct table_request *requests,
                              size_t count, struct error *err)
{
    struct sql ids = {.db = source};
    struct sql whole_ids = {.db = source};
    struct result objects;
    for (size_t i = 0; i < count; i++) {
        sql_add(&ids, "%,%l", i, (int64_t)requests[i].source->id);
        if (!requests[i].source->derived) {
            sql_add(&whole_ids, "%,%l", whole_ids.text.length, (int64_t)requests[i].source->id);
        }
    }
    const char *list = sql_finish(&ids, planner->arena);
    const char *whole_list = sql_finish(&whole_ids, planner->arena);
    bool ok = db_begin(source, DB_READ, err) && db_run(source, err, "SET LOCAL search_path = ''") &&
              db_query_template(source, planner->arena, &planner->definitions, err, definitions_sql, whole_list) &&
              db_query_template(source, planner->arena, &objects, err, dependencies_sql, list);
    ok = db_end(source, ok, err) && ok && compare_generation(planner, requests, count, err);
    for (size_t i = 0; ok && i < objects.row_count; i++) {
        int64_t exists = 0;
        ok = db_number(planner->db, &exists, err, "SELECT %R", result_text(&objects, i, OBJECT_TEST));
        if (ok && !exists) {
            plan_schema(planner, result_text(&objects, i, OBJECT_SCHEMA));
            plan_add(planner->plan, STEP_JOINT, planner->db,
                     do_block_ignoring("duplicate_object", result_text(&objects, i, OBJECT_DDL), planner->arena));
        }
    }
    return ok;
}

static const char *choose_name(struct planner *planner, const char *schema, const char *wanted)
{
    const char *name = wanted;
    for (int attempt = 1;
         strlen(name) > planner->db->driver->dialect.longest_name || !reserve_name(planner, schema, name); attempt++) {
        name = arena_format(planner->arena, "%.*s%d", (int)text_clip(wanted, 56), wanted, attempt);
    }
    return name;
}

/* A serial column's sequence belongs to its table, so it is created in the table's schema. */
static void add_own_sequence(struct planner *planner, const struct table_request *request, const struct column *column,
                             size_t row, struct sql *create, struct sql *afterwards)
{
    const char *name = choose_name(planner, request->schema, result_text(&planner->definitions, row, COLUMN_SEQUENCE));
    const char *qualified = sql_format(planner->db, planner->arena, "%Q", request->schema, name);
    plan_sql(planner->plan, planner->db, "CREATE SEQUENCE IF NOT EXISTS %R %R", qualified,
             result_text(&planner->definitions, row, COLUMN_SEQUENCE_OPTIONS));
    sql_add(create, " DEFAULT nextval(%S)", qualified);
    sql_add(afterwards, ";\nALTER SEQUENCE %R OWNED BY %Q.%N", qualified, request->schema, request->name, column->name);
}

static void add_like_column(struct planner *planner, const struct table_request *request, const struct column *column,
                            struct sql *create, struct sql *afterwards)
{
    const struct result *definitions = &planner->definitions;
    size_t row = planner->next_definition++;
    bool differs = planner->is_computed_otherwise != NULL && planner->is_computed_otherwise[row];
    sql_add(create, "%R%R%R", column->type, result_text(definitions, row, COLUMN_COLLATION),
            differs ? "" : result_text(definitions, row, COLUMN_CLAUSE));
    if (result_text(definitions, row, COLUMN_SEQUENCE) != NULL) {
        add_own_sequence(planner, request, column, row, create, afterwards);
    }
    bool needs_own_code = result_integer(definitions, row, COLUMN_LEFT_OUT);
    if (needs_own_code || differs) {
        plan_notice(planner->plan,
                    "the expression of column %s of table %s is left out, since it %s; its values are copied",
                    column->name, request->source->label,
                    needs_own_code ? "uses a function that the source database defines"
                                   : "could give other values at the target");
    }
}

static void add_columns(struct sql *sql, const struct table *table, const size_t *columns, size_t count)
{
    sql_add(sql, "(");
    for (size_t i = 0; i < count; i++) {
        sql_add(sql, "%,%N", i, table->columns[columns[i]].name);
    }
    sql_add(sql, ")");
}

/* The index gets the name that is chosen for it. */
static const char *index_sql(struct planner *planner, const char *schema, const char *name, const struct table *columns,
                             struct index *index)
{
    struct sql create = {.db = planner->db};
    index->name = choose_name(planner, schema, index->name);
    sql_add(&create, "CREATE INDEX IF NOT EXISTS %N ON %Q ", index->name, schema, name);
    add_columns(&create, columns, index->columns, index->column_count);
    return sql_finish(&create, planner->arena);
}

bool pg_plan_index(struct db *db, const struct table *table, struct index *index, struct plan *plan, struct error *err)
{
    struct planner planner = {.db = db, .plan = plan, .arena = &plan->arena};
    if (!read_names(&planner, err)) {
        return false;
    }
    plan_add(plan, STEP_JOINT, db, index_sql(&planner, table->schema, table->name, table, index));
    return true;
}

bool pg_choose_name(struct db *db, const char *schema, const char **name, struct arena *arena, struct error *err)
{
    struct planner planner = {.db = db, .arena = arena};
    if (!read_names(&planner, err)) {
        return false;
    }
    *name = choose_name(&planner, schema, *name);
    return true;
}

bool pg_plan_dependencies(struct db *db, struct db *source_db, const struct table *source, struct plan *plan,
                          struct error *err)
{
    struct planner planner = {.db = db, .plan = plan, .arena = &plan->arena};
    return read_names(&planner, err) &&
           plan_dependencies(&planner, source_db, &(struct table_request){.source = source}, 1, err);
}

bool pg_read_column_clause(struct db *db, struct db *source_db, const struct table *source, size_t column,
                           struct plan *plan, const char **clause, struct error *err)
{
    struct planner planner = {.db = db, .plan = plan, .arena = &plan->arena};
    if (!read_names(&planner, err) ||
        !plan_dependencies(&planner, source_db, &(struct table_request){.source = source}, 1, err)) {
        return false;
    }
    if (planner.definitions.row_count != source->column_count) {
        return error_set(err, ERROR_RESTART, "the source's tables changed while they were being read");
    }
    *clause = result_text(&planner.definitions, column, COLUMN_CLAUSE);
    return true;
}

/* Such a table can be adopted if a kill leaves it behind, and its comment then tells it from one of the user's. */
static bool has_comment(const struct table_request *request)
{
    return request->keyed_at_once;
}

/* Building indexes after the load is far faster than maintaining them during it. */
static const char *after_load(struct planner *planner, const struct table_request *request)
{
    const struct table *source = request->source;
    struct sql sql = {.db = planner->db};
    if (source->key_count > 0 && !request->keyed_at_once) {
        sql_add(&sql, "ALTER TABLE %Q ADD PRIMARY KEY ", request->schema, request->name);
        add_columns(&sql, source, source->key, source->key_count);
        sql_add(&sql, "%R;\n", source->key_is_loose ? " DEFERRABLE" : "");
    }
    for (const struct index *index = source->indexes; index != NULL && index < source->indexes + source->index_count;
         index++) {
        struct index named = *index;
        const char *statement = index_sql(planner, request->schema, request->name, source, &named);
        /* Values may be too long for a B-tree: in another engine, or once the source has dropped the index. */
        sql_add(&sql, "%R;\n", do_block_ignoring("program_limit_exceeded", statement, planner->arena));
    }
    if (has_comment(request)) {
        sql_add(&sql, "COMMENT ON TABLE %Q IS NULL;\n", request->schema, request->name);
    }
    return sql_finish(&sql, planner->arena);
}

static const char *collated(const char *type, const struct column *source, struct arena *arena)
{
    return source->collation != NULL ? arena_format(arena, "%s COLLATE %s", type, source->collation) : type;
}

const char *pg_target_type(struct db *db, const struct db *source_db, const struct column *source, struct arena *arena)
{
    if (source_db->driver == db->driver) {
        /* A domain may forbid the NULLs that a CCD table has. */
        const char *type = text_starts_with(source->type, source->base_type) || strchr(source->type, '.') == NULL
                               ? source->type
                               : source->base_type;
        return collated(type, source, arena);
    }
    return pg_type_for(source, arena);
}

static void plan_table(struct planner *planner, const struct table_request *request, const struct db *source_db)
{
    const struct table *source = request->source;
    struct sql create = {.db = planner->db};
    struct sql afterwards = {.db = planner->db};
    if (request->exists) {
        planner->next_definition += source->derived ? 0 : source->column_count;
        return;
    }
    plan_schema(planner, request->schema);
    sql_add(&create, "CREATE TABLE IF NOT EXISTS %Q (", request->schema, request->name);
    for (size_t i = 0; i < source->column_count; i++) {
        const struct column *column = &source->columns[i];
        sql_add(&create, "%R\n    %N ", i > 0 ? "," : "", column->name);
        if (source_db->driver == planner->db->driver && !source->derived) {
            add_like_column(planner, request, column, &create, &afterwards);
        } else {
            sql_add(&create, "%R", pg_target_type(planner->db, source_db, column, planner->arena));
        }
        sql_add(&create, "%R", column->not_null || table_key_includes(source, i) ? " NOT NULL" : "");
    }
    if (has_comment(request)) {
        sql_add(&afterwards, ";\nCOMMENT ON TABLE %Q IS %S", request->schema, request->name, AWAITS_INDEXES_COMMENT);
    }
    if (request->keyed_at_once && source->key_count > 0) {
        sql_add(&create, ",\n    PRIMARY KEY ");
        add_columns(&create, source, source->key, source->key_count);
    }
    /* A batch updates several rows of a page at once. Free space in the page allows HOT updates. */
    sql_add(&create, "\n)%R%R", table_is_keyed(source) ? " WITH (fillfactor = 90)" : "",
            sql_finish(&afterwards, planner->arena));
    plan_take(planner->plan, STEP_JOINT, planner->db, &create);
}

bool pg_plan_tables(struct db *db, struct db *source_db, struct table_request *requests, size_t count,
                    struct plan *plan, struct error *err)
{

    struct planner planner = {.db = db, .plan = plan, .arena = &plan->arena};
    bool same_engine = source_db->driver == db->driver;
    if (!read_names(&planner, err) || (same_engine && !plan_dependencies(&planner, source_db, requests, count, err))) {
        return false;
    }
    size_t column_count = 0;
    for (size_t i = 0; i < count; i++) {
        if ((i == 0 || !text_equal(requests[i].schema, requests[i - 1].schema)) &&
            !check_may_create(&planner, requests[i].schema, err)) {
            return false;
        }
        reserve_name(&planner, requests[i].schema, requests[i].name);
        column_count += requests[i].source->derived ? 0 : requests[i].source->column_count;
    }
    if (same_engine && column_count != planner.definitions.row_count) {
        return error_set(err, ERROR_RESTART, "the source's tables changed while they were being read");
    }
    for (size_t i = 0; i < count; i++) {
        plan_table(&planner, &requests[i], source_db);
        requests[i].after_load = after_load(&planner, &requests[i]);
    }
    return true;
}

/* The server's own spelling of a type that pg_type_for gives. */
static const char *spelled_out(const char *type, struct arena *arena)
{
    return text_starts_with(type, "varchar") ? arena_format(arena, "character varying%s", strchr(type, '('))
           : text_equal(type, "timestamptz") ? "timestamp with time zone"
           : text_equal(type, "time") || text_equal(type, "timestamp")
               ? arena_format(arena, "%s without time zone", type)
               : type;
}

bool pg_is_own_type(const struct column *target, const struct column *source, bool same_engine, bool is_key)
{
    (void)is_key;
    if (same_engine) {
        return text_equal(target->type, source->type) ||
               (text_equal(target->type, source->base_type) && !text_starts_with(source->type, source->base_type));
    }
    SCOPED(arena_free) struct arena arena = {0};
    return text_equal(target->type, spelled_out(pg_type_for(source, &arena), &arena));
}

/* A volatile default would lock readers out while it gave each row a value, and not the source's value at that. */
static void add_without_rewrite(struct planner *planner, const struct table_request *request, size_t row,
                                struct sql *add, struct sql *afterwards)
{
    const struct result *definitions = &planner->definitions;
    const struct column *column = &request->source->columns[row];
    sql_add(add, "%R%R", column->type, result_text(definitions, row, COLUMN_COLLATION));
    sql_add(afterwards, ";\nALTER TABLE %Q ALTER COLUMN %N SET%R", request->schema, request->name, column->name,
            result_text(definitions, row, COLUMN_CLAUSE));
    if (result_text(definitions, row, COLUMN_SEQUENCE) != NULL) {
        add_own_sequence(planner, request, column, row, afterwards, afterwards);
    }
}

static void plan_addition(struct planner *planner, const struct table_request *whole,
                          const struct column_request *request, const struct db *source_db)
{
    const struct column *column = &request->source->columns[request->column];
    struct sql add = {.db = planner->db};
    struct sql afterwards = {.db = planner->db};
    sql_add(&add, "ALTER TABLE %T ADD COLUMN %N ", request->table, column->name);
    bool is_like_source = planner->definitions.row_count == request->source->column_count;
    if (request->initial == NULL && is_like_source && !request->not_null &&
        result_integer(&planner->definitions, request->column, COLUMN_HAS_VOLATILE_DEFAULT)) {
        add_without_rewrite(planner, whole, request->column, &add, &afterwards);
    } else if (request->initial == NULL && is_like_source) {
        planner->next_definition = request->column;
        add_like_column(planner, whole, column, &add, &afterwards);
    } else {
        sql_add(&add, "%R", pg_target_type(planner->db, source_db, column, planner->arena));
    }
    /* A domain may have a default of its own. */
    bool has_initial =
        request->initial != NULL && (!text_equal(request->initial, "NULL") || !column->built_in ||
                                     (source_db->driver == planner->db->driver &&
                                      strncmp(column->type, column->base_type, strcspn(column->type, "(")) != 0));
    const char *clause = request->initial != NULL && is_like_source &&
                                 result_text(&planner->definitions, request->column, COLUMN_SEQUENCE) == NULL
                             ? result_text(&planner->definitions, request->column, COLUMN_CLAUSE)
                             : "";
    if (has_initial) {
        sql_add(&add, " DEFAULT %R", request->initial);
    }
    if (has_initial || text_starts_with(clause, " DEFAULT ")) {
        sql_add(&afterwards, ";\nALTER TABLE %T ALTER COLUMN %N %R%R", request->table, column->name,
                text_starts_with(clause, " DEFAULT ") ? "SET" : "DROP DEFAULT",
                text_starts_with(clause, " DEFAULT ") ? clause : "");
    }
    sql_add(&add, "%R%R", request->not_null ? " NOT NULL" : "", sql_finish(&afterwards, planner->arena));
    plan_take(planner->plan, STEP_JOINT, planner->db, &add);
}

static const char *using_clause(struct db *db, const struct column_request *request, const char *type,
                                struct arena *arena)
{
    const struct column *present = request->present;
    const char *collation = strstr(type, " COLLATE ");
    if (present->generated || (present->kind == request->source->columns[request->column].kind && present->built_in &&
                               request->conversion == CONVERT_EXACTLY)) {
        return "";
    }
    return request->conversion == CONVERT_TO_NULL
               ? " USING NULL"
               : sql_format(db, arena, " USING %N::text::%R", present->name,
                            arena_copy(arena, type, collation != NULL ? (size_t)(collation - type) : strlen(type)));
}

bool pg_plan_column(struct db *db, struct db *source_db, const struct column_request *request, struct plan *plan,
                    struct error *err)
{
    struct planner planner = {.db = db, .plan = plan, .arena = &plan->arena};
    const struct table_request whole = {
        .source = request->source, .schema = request->table->schema, .name = request->table->name};
    const struct column *column = &request->source->columns[request->column];
    const struct column *present = request->present;
    if (source_db->driver == db->driver && (present == NULL || request->retypes) &&
        !(read_names(&planner, err) && plan_dependencies(&planner, source_db, &whole, 1, err))) {
        return false;
    }
    if (present == NULL) {
        plan_addition(&planner, &whole, request, source_db);
        return true;
    }
    if (present->not_null && !request->not_null) {
        plan_sql(plan, db, "ALTER TABLE %T ALTER COLUMN %N DROP NOT NULL", request->table, present->name);
    }
    if (request->retypes) {
        /* A domain may forbid NULL, so a column that loses its values gets its domain later. */
        bool is_like_source =
            source_db->driver == db->driver && !request->source->derived && request->conversion != CONVERT_TO_NULL;
        const char *type = request->conversion == CONVERT_TO_TEXT ? "text"
                           : is_like_source                       ? collated(column->type, column, planner.arena)
                                            : pg_target_type(db, source_db, column, planner.arena);
        struct result views;
        if (!pg_plan_drop_views(
                db, sql_format(db, planner.arena, "VALUES (%l::oid, %d)", (int64_t)request->table->id, present->number),
                &views, plan, err)) {
            return false;
        }
        /* The old default may not suit the new type. */
        if (request->conversion != CONVERT_EXACTLY && !present->always_identity && !present->generated &&
            present->kind != column->kind) {
            plan_sql(plan, db, "ALTER TABLE %T ALTER COLUMN %N DROP DEFAULT", request->table, present->name);
        }
        plan_sql(plan, db, "ALTER TABLE %T ALTER COLUMN %N TYPE %R%R", request->table, present->name, type,
                 using_clause(db, request, type, planner.arena));
        pg_plan_restore_views(db, &views, plan);
    }
    if (!present->not_null && request->not_null) {
        plan_sql(plan, db, "ALTER TABLE %T ALTER COLUMN %N SET NOT NULL", request->table, present->name);
    }
    return true;
}
