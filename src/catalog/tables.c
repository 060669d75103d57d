#include "catalog/tables.h"

#include "catalog/declarations.h"
#include "db/migration.h"
#include "db/script.h"

#define IDENTITY_SQL "SELECT format_version, server_id FROM %C ORDER BY 1 DESC"
#define RANGE_INDEX "INDEX spillway_order (%R)"

/* A group's last table is created last and dropped first, so its presence shows that the group is complete. */
static const char *last_table_of(enum control_group group)
{
    const struct control_table *last = &control_tables[control_table_count - 1];
    while (last->group != group) {
        last--;
    }
    return last->name;
}

static bool has_group(struct db *db, enum control_group group, bool *found, struct error *err)
{
    return db_has_control_table(db, last_table_of(group), found, err);
}

static const char *identity_in(const struct result *rows)
{
    return rows->row_count > 0 && !text_equal(result_text(rows, 0, 1), "") ? result_text(rows, 0, 1) : NULL;
}

static bool read_version(struct db *db, int64_t *version, struct error *err)
{
    bool found = false;
    *version = 0;
    return (has_group(db, CONTROL_IDENTITY, &found, err) &&
            (!found || db_number(db, version, err, "SELECT max(format_version) FROM %C", "spillway_identity"))) ||
           error_wrap(err, "reading the control tables of %s", db->label);
}

static void plan_version(struct db *db, int64_t version, struct plan *plan)
{
    plan_sql(plan, db, "UPDATE %C SET format_version = %l", "spillway_identity", version);
}

static migration_step plan_format_2;
/* A database may have any of the groups, so each step asks has_group. */
static migration_step *const migrations[] = {plan_format_2, NULL};
static const struct format control_format = {"control tables", migrations, read_version, plan_version};

bool catalog_has(struct db *db, enum control_group group, bool *found, struct error *err)
{
    return (group != CONTROL_CAPTURE || !db_is_apart(db) || migration_require(&control_format, db, err)) &&
           has_group(db, group, found, err);
}

static const char *first_row_sql(const struct db *db, const char *table, const char *row, struct arena *arena)
{
    return sql_format(db, arena, "INSERT INTO %C %R\n    FROM (SELECT 1) one WHERE NOT EXISTS (SELECT 1 FROM %C)",
                      table, row, table);
}

static const struct control_table *declared_table(const char *name)
{
    const struct control_table *declared = control_tables;
    while (!text_equal(declared->name, name)) {
        declared++;
    }
    return declared;
}

/* The column's type and constraint. */
static const char *column_definition(const struct db *db, const struct control_table *table,
                                     const struct control_column *column, struct arena *arena)
{
    bool is_short = (column->kind != KIND_TEXT && !text_equal(column->constraint, LARGE)) ||
                    column < table->columns + table->key_count || strstr(column->constraint, "DEFAULT") != NULL;
    /* A key of six full-length text columns would exceed MySQL's limit. */
    bool is_letter = text_equal(column->name, "whos_on_first");
    return arena_format(arena, "%s%s%s", is_letter ? "varchar(1)" : db_control_type(db, column->kind, is_short),
                        column->constraint[0] != '\0' ? " " : "", column->constraint);
}

static void plan_range_index(struct db *db, const struct control_table *table, struct plan *plan)
{
    const struct dialect *dialect = &db->driver->dialect;
    if (dialect->adds_indexes_blindly) {
        plan_sql(plan, db, "ALTER TABLE %C ADD " RANGE_INDEX, table->name, table->range_column);
    } else {
        plan_sql(plan, db, "CREATE INDEX IF NOT EXISTS %N ON %C%R (%R)",
                 arena_format(&plan->arena, "%s_order", catalog_table(db, table->name, &plan->arena)->name),
                 table->name, dialect->ascending_index != NULL ? dialect->ascending_index : "", table->range_column);
    }
}

static void plan_table(struct db *db, const struct control_table *table, struct plan *plan)
{
    const struct dialect *dialect = &db->driver->dialect;
    struct sql sql = {.db = db};
    sql_add(&sql, "CREATE TABLE IF NOT EXISTS %C (", table->name);
    for (const struct control_column *column = table->columns; column->name != NULL; column++) {
        sql_add(&sql, "%R\n    %R %R", column == table->columns ? "" : ",", column->name,
                column_definition(db, table, column, &plan->arena));
    }
    for (size_t i = 0; i < table->key_count; i++) {
        sql_add(&sql, "%R%R%R", i == 0 ? ",\n    PRIMARY KEY (" : ", ", table->columns[i].name,
                i + 1 == table->key_count ? ")" : "");
    }
    if (table->key_count == 0 && dialect->hidden_key != NULL) {
        sql_add(&sql, ",\n    %R", dialect->hidden_key);
    }
    if (table->range_column != NULL && dialect->adds_indexes_blindly) {
        sql_add(&sql, ",\n    " RANGE_INDEX, table->range_column);
    }
    sql_add(&sql, "\n)%R", dialect->table_options);
    if (table->key_count == 0 && dialect->in_place_of_key != NULL) {
        sql_add(&sql, ";\nALTER TABLE %C %R", table->name, dialect->in_place_of_key);
    }
    if (table->first_row != NULL) {
        sql_add(&sql, ";\n%R", first_row_sql(db, table->name, table->first_row, &plan->arena));
    }
    plan_take(plan, STEP_JOINT, db, &sql);
    if (table->range_column != NULL && !dialect->adds_indexes_blindly) {
        plan_range_index(db, table, plan);
    }
}

static void plan_addition(struct db *db, const struct control_table *table, const char *name, struct plan *plan)
{
    if (name == NULL) {
        plan_table(db, table, plan);
        return;
    }
    const struct control_column *column = table->columns;
    while (!text_equal(column->name, name)) {
        column++;
    }
    plan_add_column(plan, db, catalog_table(db, table->name, &plan->arena), name,
                    column_definition(db, table, column, &plan->arena));
}

/* A dump of format 1 has no spillway_watermark, so restoring it leaves that table with values that hide the restore. */
static bool plan_clearing_watermarks(struct db *db, struct plan *plan, struct error *err)
{
    int64_t version = 0;
    if (!read_version(db, &version, err)) {
        return false;
    }
    if (version == 1) {
        plan_sql(plan, db, "DELETE FROM %C", "spillway_watermark");
    }
    return true;
}

static bool plan_format_2(struct db *db, struct plan *plan, struct error *err)
{
    for (const struct control_addition *added = added_in_format_2; added->table != NULL; added++) {
        const struct control_table *table = declared_table(added->table);
        bool found = false;
        if (!has_group(db, table->group, &found, err)) {
            return false;
        }
        if (found) {
            plan_addition(db, table, added->column, plan);
        }
    }
    bool is_source = false;
    if (!has_group(db, CONTROL_CAPTURE, &is_source, err)) {
        return false;
    }
    for (const struct control_table *table = control_tables; table < control_tables + control_table_count; table++) {
        if (is_source && table->group == CONTROL_CAPTURE && table->range_column != NULL) {
            plan_range_index(db, table, plan);
        }
    }
    if (is_source && db->driver->source->plan_own_tables != NULL) {
        db->driver->source->plan_own_tables(db, plan);
    }
    return !is_source || plan_clearing_watermarks(db, plan, err);
}

/* Additions are made in order, so a group that has its last addition has them all. NULL if there is none to check. */
static bool additions_sql(struct db *db, enum control_group group, struct arena *arena, const char **query,
                          struct error *err)
{
    const struct control_addition *last = NULL;
    bool found = false;
    for (const struct control_addition *added = added_in_format_2; added->table != NULL; added++) {
        last = declared_table(added->table)->group == group ? added : last;
    }
    bool ok = last == NULL || db_had_control_table(db, last_table_of(group), &found, err);
    *query = found ? sql_format(db, arena, "SELECT %R FROM %C WHERE 0 = 1", last->column != NULL ? last->column : "1",
                                last->table)
                   : NULL;
    return ok;
}

static bool lacks_additions(struct db *db, enum control_group group, bool *lacks, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    const char *query = NULL;
    if (!additions_sql(db, group, &arena, &query, err)) {
        return false;
    }
    if (query == NULL || db_run(db, err, "%R", query)) {
        return true;
    }
    *lacks = err->cause != CAUSE_NO_PRIVILEGE;
    return err->kind == ERROR_STOP;
}

static bool read_oldest_version(struct db *db, int64_t *version, struct error *err)
{
    bool lacks = false;
    bool ok = read_version(db, version, err);
    for (int group = CONTROL_CAPTURE; ok && !lacks && *version == 2 && group <= CONTROL_TARGET; group++) {
        ok = lacks_additions(db, (enum control_group)group, &lacks, err);
    }
    *version -= lacks;
    return ok;
}

/* Settles the usual case in one round trip, which also gives the identity. */
static bool has_latest_format(struct db *db)
{
    SCOPED(arena_free) struct arena arena = {0};
    const char *queries[CONTROL_TARGET + 1] = {[CONTROL_IDENTITY] =
                                                   sql_format(db, &arena, IDENTITY_SQL, "spillway_identity")};
    struct result results[COUNT_OF(queries)];
    const struct result *identity = &results[CONTROL_IDENTITY];
    struct error ignored;
    bool found = false;
    bool ok = db->remembers && has_group(db, CONTROL_IDENTITY, &found, &ignored) && found;
    for (int group = CONTROL_CAPTURE; ok && group <= CONTROL_TARGET; group++) {
        ok = additions_sql(db, (enum control_group)group, &arena, &queries[group], &ignored);
    }
    ok = ok && script_query(db, queries, COUNT_OF(queries), &arena, results, &ignored) &&
         result_number(identity) == migration_latest_version(&control_format);
    db->found_identity = ok ? arena_text(&db->arena, identity_in(identity)) : NULL;
    return ok;
}

bool catalog_require_format(struct db *db, struct error *err)
{
    struct format format = control_format;
    format.read_version = read_oldest_version;
    return has_latest_format(db) || migration_require(&format, db, err);
}

static void plan_group(struct db *db, enum control_group group, struct plan *plan)
{
    for (size_t i = 0; i < control_table_count; i++) {
        if (control_tables[i].group == group) {
            plan_table(db, &control_tables[i], plan);
        }
    }
}

void catalog_plan_tables(struct db *db, enum control_group group, struct plan *plan)
{
    plan_group(db, group, plan);
    if (group == CONTROL_IDENTITY) {
        const char *row = sql_format(db, &plan->arena, "(format_version, server_id) SELECT %l, ''",
                                     migration_latest_version(&control_format));
        plan_add(plan, STEP_JOINT, db, first_row_sql(db, "spillway_identity", row, &plan->arena));
    }
}

/*
 * Tables that a DBA created in advance may lack their first rows. Only one table is checked: its row is never deleted.
 */
static bool plan_first_rows(struct db *db, enum control_group group, struct plan *plan, struct error *err)
{
    int64_t in_use = -1;
    for (const struct control_table *table = control_tables; table < control_tables + control_table_count; table++) {
        if (table->group != group || table->first_row == NULL) {
            continue;
        }
        if (in_use < 0 && !db_number(db, &in_use, err, "SELECT 1 FROM %C LIMIT 1", table->name)) {
            return false;
        }
        if (in_use == 0) {
            plan_add(plan, STEP_JOINT, db, first_row_sql(db, table->name, table->first_row, &plan->arena));
        }
    }
    return true;
}

bool catalog_plan_create(struct db *db, enum control_group group, struct plan *plan, struct error *err)
{
    bool found = false;
    if (!catalog_has(db, group, &found, err)) {
        return false;
    }
    if (!found) {
        plan_group(db, group, plan);
    }
    return !found || plan_first_rows(db, group, plan, err);
}

void catalog_plan_schema(struct db *db, struct plan *plan)
{
    if (db->driver->dialect.has_schemas) {
        plan_sql(plan, db, "CREATE SCHEMA IF NOT EXISTS %N", db->control_schema);
    }
}

static const char *drop_sql(const struct db *db, const char *table, struct arena *arena)
{
    return sql_format(db, arena, "DROP TABLE IF EXISTS %C", table);
}

bool catalog_drops_identity(const struct db *db, const char *statement, struct arena *arena)
{
    return text_starts_with(statement, "DROP ") && text_equal(statement, drop_sql(db, "spillway_identity", arena));
}

bool catalog_drop_additions(struct db *db, const char *statement, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    bool ok = true;
    for (const struct control_addition *added = added_in_format_2; ok && added->table != NULL; added++) {
        const char *last = last_table_of(declared_table(added->table)->group);
        ok = added->column != NULL || !text_equal(statement, drop_sql(db, last, &arena)) ||
             db_run(db, err, "%R", drop_sql(db, added->table, &arena));
    }
    return ok;
}

void catalog_plan_drop(struct db *db, enum control_group group, struct plan *plan)
{
    for (size_t i = control_table_count; i-- > 0;) {
        if (control_tables[i].group == group) {
            plan_add(plan, STEP_JOINT, db, drop_sql(db, control_tables[i].name, &plan->arena));
        }
    }
}

bool catalog_declares(const char *name)
{
    bool found = strstr(name, "spillway_cd_") != NULL;
    for (size_t i = 0; i < control_table_count; i++) {
        found |= text_equal(strstr(name, control_tables[i].name), control_tables[i].name);
    }
    return found && table_name_is_ours(name);
}

const char *const *catalog_table_names(struct arena *arena)
{
    const char **names = ARENA_NEW(arena, const char *, control_table_count + 1);
    for (size_t i = 0, count = 0; i < control_table_count; i++) {
        if (control_tables[i].group != CONTROL_IDENTITY) {
            names[count++] = control_tables[i].name;
        }
    }
    return names;
}

const struct table *catalog_table(const struct db *db, const char *name, struct arena *arena)
{
    const struct control_table *declared = declared_table(name);
    struct table *table = ARENA_NEW(arena, struct table, 1);
    *table = (struct table){.schema = db->control_schema, .name = control_schema_table(db, name, arena), .label = name};
    for (const struct control_column *column = declared->columns; column->name != NULL; column++) {
        *ARENA_PUSH(arena, table->columns, table->column_count) =
            (struct column){.name = column->name,
                            .kind = column->kind,
                            .type = db->driver->dialect.types[column->kind],
                            .bookkeeping = true};
    }
    return table;
}

struct mapping catalog_mapping(const struct table *table, enum encoding encoding, struct arena *arena)
{
    struct mapping mapping = {table, table, ARENA_NEW(arena, struct mapped_column, table->column_count),
                              table->column_count, .encoding = encoding};
    for (size_t i = 0; i < table->column_count; i++) {
        mapping.columns[i] = (struct mapped_column){i, &table->columns[i], &table->columns[i], .is_key = false};
    }
    return mapping;
}

bool catalog_peek_identity(struct db *db, struct arena *arena, const char **identity, bool *is_older, struct error *err)
{
    bool found = false;
    struct result result = {0};
    if (!has_group(db, CONTROL_IDENTITY, &found, err) ||
        (found && !db_query(db, arena, &result, err, IDENTITY_SQL, "spillway_identity"))) {
        return error_wrap(err, "reading the control tables of %s", db->label);
    }
    *identity = identity_in(&result);
    int64_t version = result.row_count > 0 ? result_integer(&result, 0, 0) : migration_latest_version(&control_format);
    *is_older = version > 0 && version < migration_latest_version(&control_format);
    return *is_older || version == migration_latest_version(&control_format) ||
           migration_require(&control_format, db, err);
}

bool catalog_read_identity(struct db *db, struct arena *arena, const char **identity, struct error *err)
{
    if (db->found_identity != NULL) {
        *identity = arena_text(arena, db->found_identity);
        return true;
    }
    bool is_older = false;
    bool ok = catalog_peek_identity(db, arena, identity, &is_older, err) &&
              (!is_older || migration_require(&control_format, db, err));
    db->found_identity = ok && db->remembers && *identity != NULL ? arena_text(&db->arena, *identity) : NULL;
    return ok;
}

bool catalog_read_revision(struct db *db, int64_t *revision, struct error *err)
{
    return db_number(db, revision, err, "SELECT max(definition_revision) FROM %C", "spillway_identity") ||
           error_wrap(err, "reading the control tables of %s", db->label);
}

static bool try_renewing_revision(struct db *db, struct error *err)
{
    return (db_begin(db, DB_DEFINE, err) && db_end(db,
                                                   db_run(db, err, "UPDATE %C SET definition_revision = %l",
                                                          "spillway_identity", catalog_new_generation()),
                                                   err)) ||
           error_wrap(err, "changing %s", db->label);
}

bool catalog_renew_revision(struct db *db, struct error *err)
{
    const char *identity = NULL;
    bool is_older = false;
    if (!catalog_peek_identity(db, &db->arena, &identity, &is_older, err)) {
        return false;
    }
    for (struct lock_wait wait = {0}; identity != NULL && !is_older && !try_renewing_revision(db, err);) {
        if (!plan_may_retry(&wait, err)) {
            return false;
        }
    }
    return true;
}

static void plan_new_identity(struct db *db, const char *old, const char *identity, struct plan *plan)
{
    plan_sql(plan, db, "UPDATE %C SET server_id = %S WHERE server_id = %S", "spillway_identity", identity, old);
}

bool catalog_plan_identity(struct db *db, const char *identity, struct plan *plan, struct error *err)
{
    const char *stored = NULL;
    if (!catalog_read_identity(db, &plan->arena, &stored, err)) {
        return false;
    }
    if (stored != NULL) {
        if (!text_equal(stored, identity)) {
            plan_new_identity(db, stored, identity, plan);
        }
        return true;
    }
    /* Even with IF NOT EXISTS, creating a schema takes a privilege that its user need not have. */
    int64_t has_schema = 0;
    if (db->driver->dialect.has_schemas &&
        !db_number(db, &has_schema, err, "SELECT count(*) FROM information_schema.schemata WHERE schema_name = %S",
                   db->control_schema)) {
        return false;
    }
    if (has_schema == 0) {
        catalog_plan_schema(db, plan);
    }
    if (!catalog_plan_create(db, CONTROL_IDENTITY, plan, err)) {
        return false;
    }
    /* Tables that a DBA created in advance have a row with a version and no identity. */
    plan_new_identity(db, "", identity, plan);
    /* If another process has stored an identity meanwhile, this insert violates the key and the whole plan fails. */
    plan_insert(plan, db, "spillway_identity", "format_version, server_id",
                sql_format(db, &plan->arena, "%l, %S", migration_latest_version(&control_format), identity),
                sql_format(db, &plan->arena, "server_id = %S", identity));
    return true;
}

int64_t catalog_new_generation(void)
{
    return strtoll(text_random(10).text, NULL, 16) + 1;
}
