#include "catalog/tables.h"
#include "db/migration.h"

struct control_column {
    const char *name;
    enum column_kind kind;
    const char *constraint;
};

struct control_table {
    enum control_group group;
    const char *name;
    size_t key_count; /* the first columns */
    const struct control_column *columns;
    const char *first_row; /* what follows INSERT INTO and the name, up to FROM */
};

#define COLUMNS(...) ((const struct control_column[]){__VA_ARGS__, {0}})
#define REQUIRED "NOT NULL"
#define OPTIONAL ""
#define LARGE "NULL" /* marks bytes that are no sequence */
#define DEFAULT(value) "NOT NULL DEFAULT " #value

/* Whatever changes these, or the form of anything that is stored in or beside them, needs a step in `migrations`. */
// clang-format off
static const struct control_table tables[] = {
    {CONTROL_IDENTITY, "spillway_identity", 1, COLUMNS(
        {"format_version", KIND_INTEGER, REQUIRED},
        {"server_id", KIND_TEXT, REQUIRED}), NULL},

    {CONTROL_CAPTURE, "ibmsnap_register", 2, COLUMNS(
        {"source_owner", KIND_TEXT, REQUIRED},
        {"source_table", KIND_TEXT, REQUIRED},
        {"global_record", KIND_TEXT, DEFAULT('N')},
        {"source_structure", KIND_INTEGER, DEFAULT(1)},
        {"source_condensed", KIND_TEXT, DEFAULT('Y')},
        {"source_complete", KIND_TEXT, DEFAULT('Y')},
        {"refresh_only", KIND_TEXT, DEFAULT('N')},
        {"column_choice", KIND_TEXT, DEFAULT('default')},
        {"cd_owner", KIND_TEXT, OPTIONAL},
        {"cd_table", KIND_TEXT, OPTIONAL},
        {"cd_old_synchpoint", KIND_BLOB, OPTIONAL},
        {"cd_new_synchpoint", KIND_BLOB, OPTIONAL},
        {"disable_refresh", KIND_INTEGER, DEFAULT(0)},
        {"synchpoint", KIND_BLOB, OPTIONAL},
        {"synchtime", KIND_TIME, OPTIONAL},
        {"before_img_prefix", KIND_TEXT, OPTIONAL},
        {"before_images", KIND_TEXT, DEFAULT('N')},
        {"chg_upd_to_del_ins", KIND_TEXT, DEFAULT('N')},
        {"chgonly", KIND_TEXT, DEFAULT('N')},
        {"conflict_level", KIND_INTEGER, DEFAULT(1)},
        {"recapture", KIND_TEXT, DEFAULT('Y')},
        {"ccd_owner", KIND_TEXT, OPTIONAL},
        {"ccd_table", KIND_TEXT, OPTIONAL},
        {"ccd_old_synchpoint", KIND_BLOB, OPTIONAL},
        {"cd_old_synchtime", KIND_TIME, OPTIONAL},
        {"revision", KIND_INTEGER, DEFAULT(0)},
        {"state", KIND_TEXT, DEFAULT('I')},
        {"state_info", KIND_TEXT, OPTIONAL},
        {"signature", KIND_TEXT, OPTIONAL},
        {"generation", KIND_INTEGER, DEFAULT(0)}),
     "(source_owner, source_table, global_record) SELECT '' AS o, '' AS t, 'Y'"},
    {CONTROL_CAPTURE, "ibmsnap_pruncntl", 3, COLUMNS(
        {"set_id", KIND_TEXT, REQUIRED},
        {"target_owner", KIND_TEXT, REQUIRED},
        {"target_table", KIND_TEXT, REQUIRED},
        {"target_server", KIND_TEXT, REQUIRED},
        {"target_structure", KIND_INTEGER, DEFAULT(8)},
        {"source_owner", KIND_TEXT, REQUIRED},
        {"source_table", KIND_TEXT, REQUIRED},
        {"apply_qual", KIND_TEXT, REQUIRED},
        {"set_name", KIND_TEXT, REQUIRED},
        {"cntl_server", KIND_TEXT, REQUIRED},
        {"route", KIND_TEXT, REQUIRED},
        {"can_reload", KIND_INTEGER, DEFAULT(1)},
        {"generation", KIND_INTEGER, DEFAULT(0)},
        {"load_rows", KIND_INTEGER, OPTIONAL},
        {"load_percent", KIND_INTEGER, OPTIONAL},
        {"synchpoint", KIND_BLOB, OPTIONAL},
        {"synchtime", KIND_TIME, OPTIONAL}), NULL},
    {CONTROL_CAPTURE, "ibmsnap_uow", 0, COLUMNS(
        {"ibmsnap_commitseq", KIND_BLOB, REQUIRED},
        {"ibmsnap_uowid", KIND_INTEGER, REQUIRED},
        {"ibmsnap_logmarker", KIND_TIME, REQUIRED},
        {"ibmsnap_authid", KIND_TEXT, OPTIONAL},
        {"ibmsnap_rej_code", KIND_TEXT, OPTIONAL},
        {"ibmsnap_apply_qual", KIND_TEXT, OPTIONAL}), NULL},
    {CONTROL_CAPTURE, "spillway_segment", 2, COLUMNS(
        {"commitseq", KIND_BLOB, REQUIRED},
        {"first_intentseq", KIND_INTEGER, REQUIRED},
        {"last_intentseq", KIND_INTEGER, REQUIRED},
        {"unfinished", KIND_INTEGER, REQUIRED},
        {"bytes", KIND_INTEGER, REQUIRED},
        {"logmarker", KIND_TIME, REQUIRED},
        {"contents", KIND_TEXT, REQUIRED},
        {"origins", KIND_TEXT, OPTIONAL}), NULL},
    {CONTROL_CAPTURE, "ibmsnap_restart", 0, COLUMNS(
        {"commitseq", KIND_BLOB, OPTIONAL},
        {"token", KIND_TEXT, OPTIONAL},
        {"history", KIND_TEXT, OPTIONAL},
        {"intentseq", KIND_INTEGER, REQUIRED},
        {"moved_from", KIND_BLOB, OPTIONAL},
        {"attended", KIND_INTEGER, DEFAULT(0)},
        {"complete_until", KIND_TIME, OPTIONAL}),
     "(intentseq) SELECT 0"},
    {CONTROL_CAPTURE, "spillway_queue", 1, COLUMNS(
        {"log_name", KIND_TEXT, REQUIRED},
        {"route", KIND_TEXT, REQUIRED},
        {"stream", KIND_TEXT, REQUIRED},
        {"queue_id", KIND_INTEGER, REQUIRED},
        {"max_bytes", KIND_INTEGER, OPTIONAL},
        {"max_age_seconds", KIND_INTEGER, OPTIONAL},
        {"replicas", KIND_INTEGER, OPTIONAL},
        {"history", KIND_TEXT, OPTIONAL},
        {"revision", KIND_INTEGER, DEFAULT(0)},
        {"commitseq", KIND_BLOB, OPTIONAL},
        {"token", KIND_TEXT, OPTIONAL},
        {"moved_from", KIND_BLOB, OPTIONAL},
        {"synchpoint", KIND_BLOB, OPTIONAL},
        {"synchtime", KIND_TIME, OPTIONAL},
        {"last_message", KIND_INTEGER, OPTIONAL},
        {"attended", KIND_INTEGER, DEFAULT(0)},
        {"source_url", KIND_TEXT, OPTIONAL},
        {"error", KIND_TEXT, OPTIONAL},
        {"hint", KIND_TEXT, OPTIONAL}), NULL},
    {CONTROL_CAPTURE, "spillway_queue_table", 3, COLUMNS(
        {"log_name", KIND_TEXT, REQUIRED},
        {"source_owner", KIND_TEXT, REQUIRED},
        {"source_table", KIND_TEXT, REQUIRED},
        {"signature", KIND_TEXT, REQUIRED},
        {"old_synchpoint", KIND_BLOB, REQUIRED}), NULL},
    {CONTROL_CAPTURE, "ibmsnap_capparms", 0, COLUMNS(
        {"retention_limit", KIND_INTEGER, DEFAULT(10080)},
        {"retention_bytes", KIND_INTEGER, DEFAULT(10737418240)},
        {"keep_applied", KIND_INTEGER, DEFAULT(0)},
        {"prune_interval", KIND_INTEGER, DEFAULT(10)},
        {"memory_limit", KIND_INTEGER, DEFAULT(100663296)},
        {"compare_interval", KIND_INTEGER, DEFAULT(3600)},
        {"suspended", KIND_INTEGER, DEFAULT(0)},
        {"prune_now", KIND_INTEGER, DEFAULT(0)}),
     "(keep_applied) SELECT 0"},
    {CONTROL_CAPTURE, "ibmsnap_trace", 0, COLUMNS(
        {"operation", KIND_TEXT, REQUIRED},
        {"trace_time", KIND_TIME, REQUIRED},
        {"description", KIND_TEXT, REQUIRED}), NULL},

    {CONTROL_APPLY, "ibmsnap_subs_set", 3, COLUMNS(
        {"apply_qual", KIND_TEXT, REQUIRED},
        {"set_name", KIND_TEXT, REQUIRED},
        {"whos_on_first", KIND_TEXT, DEFAULT('S')},
        {"activate", KIND_INTEGER, DEFAULT(1)},
        {"source_server", KIND_TEXT, REQUIRED},
        {"target_server", KIND_TEXT, REQUIRED},
        {"status", KIND_INTEGER, DEFAULT(0)},
        {"lastrun", KIND_TIME, OPTIONAL},
        {"lastsuccess", KIND_TIME, OPTIONAL},
        {"synchpoint", KIND_BLOB, OPTIONAL},
        {"synchtime", KIND_TIME, OPTIONAL},
        {"refresh_type", KIND_TEXT, DEFAULT('R')},
        {"sleep_minutes", KIND_REAL, OPTIONAL},
        {"event_name", KIND_TEXT, OPTIONAL},
        {"max_synch_minutes", KIND_REAL, OPTIONAL},
        {"last_event", KIND_TIME, OPTIONAL},
        {"set_id", KIND_TEXT, REQUIRED},
        {"route", KIND_TEXT, REQUIRED},
        {"capture_schema", KIND_TEXT, REQUIRED},
        {"fire_triggers", KIND_INTEGER, DEFAULT(0)},
        {"replace_unfit", KIND_INTEGER, DEFAULT(0)},
        {"ccd_schema", KIND_TEXT, DEFAULT('asn')},
        {"on_conflict", KIND_TEXT, DEFAULT('force')},
        {"on_ddl", KIND_TEXT, DEFAULT('follow')},
        {"structure", KIND_TEXT, DEFAULT('identical')},
        {"attended", KIND_INTEGER, DEFAULT(0)},
        {"heartbeat", KIND_TIME, OPTIONAL},
        {"heartbeat_delay", KIND_INTEGER, DEFAULT(0)},
        {"applied", KIND_INTEGER, DEFAULT(0)},
        {"generation", KIND_INTEGER, DEFAULT(0)},
        {"error", KIND_TEXT, OPTIONAL},
        {"hint", KIND_TEXT, OPTIONAL}), NULL},
    {CONTROL_APPLY, "spillway_server", 1, COLUMNS(
        {"name", KIND_TEXT, REQUIRED},
        {"server_id", KIND_TEXT, REQUIRED},
        {"url", KIND_TEXT, REQUIRED}), NULL},
    {CONTROL_APPLY, "ibmsnap_subs_membr", 5, COLUMNS(
        {"apply_qual", KIND_TEXT, REQUIRED},
        {"set_name", KIND_TEXT, REQUIRED},
        {"whos_on_first", KIND_TEXT, DEFAULT('S')},
        {"target_owner", KIND_TEXT, REQUIRED},
        {"target_table", KIND_TEXT, REQUIRED},
        {"source_owner", KIND_TEXT, REQUIRED},
        {"source_table", KIND_TEXT, REQUIRED},
        {"target_condensed", KIND_TEXT, DEFAULT('Y')},
        {"target_complete", KIND_TEXT, DEFAULT('Y')},
        {"target_structure", KIND_INTEGER, DEFAULT(8)},
        {"predicates", KIND_TEXT, OPTIONAL},
        {"uow_cd_predicates", KIND_TEXT, OPTIONAL},
        {"member_state", KIND_TEXT, DEFAULT('N')},
        {"feed", KIND_TEXT, DEFAULT('log')},
        {"column_choice", KIND_TEXT, DEFAULT('listed')},
        {"load_point", KIND_BLOB, OPTIONAL},
        {"signature", KIND_TEXT, REQUIRED},
        {"source_shape", KIND_TEXT, OPTIONAL},
        {"generation", KIND_INTEGER, REQUIRED}), NULL},
    {CONTROL_APPLY, "ibmsnap_subs_cols", 6, COLUMNS(
        {"apply_qual", KIND_TEXT, REQUIRED},
        {"set_name", KIND_TEXT, REQUIRED},
        {"whos_on_first", KIND_TEXT, DEFAULT('S')},
        {"target_owner", KIND_TEXT, REQUIRED},
        {"target_table", KIND_TEXT, REQUIRED},
        {"target_name", KIND_TEXT, REQUIRED},
        {"col_type", KIND_TEXT, DEFAULT('A')},
        {"is_key", KIND_TEXT, REQUIRED},
        {"colno", KIND_INTEGER, REQUIRED},
        {"expression", KIND_TEXT, REQUIRED}), NULL},
    {CONTROL_APPLY, "ibmsnap_subs_stmts", 5, COLUMNS(
        {"apply_qual", KIND_TEXT, REQUIRED},
        {"set_name", KIND_TEXT, REQUIRED},
        {"whos_on_first", KIND_TEXT, DEFAULT('S')},
        {"before_or_after", KIND_TEXT, REQUIRED},
        {"stmt_number", KIND_INTEGER, REQUIRED},
        {"sql_stmt", KIND_TEXT, REQUIRED},
        {"accept_sqlstates", KIND_TEXT, OPTIONAL}), NULL},
    {CONTROL_APPLY, "ibmsnap_subs_event", 2, COLUMNS(
        {"event_name", KIND_TEXT, REQUIRED},
        {"event_time", KIND_TIME, REQUIRED},
        {"end_of_period", KIND_TIME, OPTIONAL}), NULL},
    {CONTROL_APPLY, "ibmsnap_applytrail", 0, COLUMNS(
        {"apply_qual", KIND_TEXT, REQUIRED},
        {"set_name", KIND_TEXT, REQUIRED},
        {"whos_on_first", KIND_TEXT, DEFAULT('S')},
        {"status", KIND_INTEGER, REQUIRED},
        {"full_refresh", KIND_TEXT, REQUIRED},
        {"set_inserted", KIND_INTEGER, REQUIRED},
        {"set_updated", KIND_INTEGER, REQUIRED},
        {"set_deleted", KIND_INTEGER, REQUIRED},
        {"set_reworked", KIND_INTEGER, REQUIRED},
        {"set_rejected_trxs", KIND_INTEGER, DEFAULT(0)},
        {"set_replaced", KIND_INTEGER, REQUIRED},
        {"lastrun", KIND_TIME, REQUIRED},
        {"endtime", KIND_TIME, REQUIRED},
        {"synchpoint", KIND_BLOB, OPTIONAL},
        {"synchtime", KIND_TIME, OPTIONAL},
        {"apperrm", KIND_TEXT, OPTIONAL}), NULL},

    {CONTROL_TARGET, "spillway_position", 1, COLUMNS(
        {"set_id", KIND_TEXT, REQUIRED},
        {"source_id", KIND_TEXT, REQUIRED},
        {"source_url", KIND_TEXT, OPTIONAL},
        {"commitseq", KIND_BLOB, OPTIONAL},
        {"token", KIND_TEXT, OPTIONAL},
        {"ahead", KIND_BLOB, OPTIONAL},
        {"writer", KIND_INTEGER, OPTIONAL},
        {"hold", KIND_INTEGER, DEFAULT(0)},
        {"hold_point", KIND_BLOB, OPTIONAL},
        {"claim", KIND_INTEGER, DEFAULT(0)},
        {"intentseq", KIND_INTEGER, DEFAULT(0)},
        {"generation", KIND_INTEGER, DEFAULT(0)}), NULL},
    {CONTROL_TARGET, "spillway_view_row", 3, COLUMNS(
        {"generation", KIND_INTEGER, REQUIRED},
        {"key_hash", KIND_INTEGER, REQUIRED},
        {"number", KIND_INTEGER, REQUIRED},
        {"encoded", KIND_BLOB, LARGE}), NULL},
    {CONTROL_TARGET, "spillway_exception", 4, COLUMNS(
        {"set_id", KIND_TEXT, REQUIRED},
        {"outcome", KIND_TEXT, REQUIRED},
        {"exception_time", KIND_TIME, REQUIRED},
        {"exception_id", KIND_INTEGER, REQUIRED},
        {"set_name", KIND_TEXT, REQUIRED},
        {"target_owner", KIND_TEXT, REQUIRED},
        {"target_table", KIND_TEXT, REQUIRED},
        {"generation", KIND_INTEGER, REQUIRED},
        {"commitseq", KIND_BLOB, REQUIRED},
        {"operation", KIND_TEXT, REQUIRED},
        {"reason", KIND_TEXT, REQUIRED},
        {"row_key", KIND_TEXT, REQUIRED},
        {"details", KIND_TEXT, OPTIONAL},
        {"message", KIND_TEXT, OPTIONAL}), NULL},
    {CONTROL_TARGET, "spillway_dispute", 2, COLUMNS(
        {"set_id", KIND_TEXT, REQUIRED},
        {"key_hash", KIND_INTEGER, REQUIRED},
        {"table_hash", KIND_INTEGER, REQUIRED},
        {"row_key", KIND_BLOB, LARGE},
        {"cause", KIND_INTEGER, REQUIRED},
        {"replica_point", KIND_BLOB, OPTIONAL},
        {"master_point", KIND_BLOB, OPTIONAL}), NULL},
    {CONTROL_TARGET, "spillway_rejection", 3, COLUMNS(
        {"set_id", KIND_TEXT, REQUIRED},
        {"commitseq", KIND_BLOB, REQUIRED},
        {"number", KIND_INTEGER, REQUIRED},
        {"set_name", KIND_TEXT, REQUIRED},
        {"rej_code", KIND_INTEGER, REQUIRED},
        {"commit_time", KIND_TIME, REQUIRED},
        {"target_owner", KIND_TEXT, REQUIRED},
        {"target_table", KIND_TEXT, REQUIRED},
        {"operation", KIND_TEXT, REQUIRED},
        {"row_key", KIND_TEXT, REQUIRED},
        {"old_row", KIND_TEXT, OPTIONAL},
        {"new_row", KIND_TEXT, OPTIONAL},
        {"master_row", KIND_TEXT, OPTIONAL},
        {"message", KIND_TEXT, REQUIRED}), NULL},
    {CONTROL_TARGET, "spillway_member", 3, COLUMNS(
        {"target_owner", KIND_TEXT, REQUIRED},
        {"target_table", KIND_TEXT, REQUIRED},
        {"sender", KIND_TEXT, DEFAULT('')},
        {"set_id", KIND_TEXT, REQUIRED},
        {"set_name", KIND_TEXT, REQUIRED},
        {"generation", KIND_INTEGER, REQUIRED},
        {"first_generation", KIND_INTEGER, OPTIONAL},
        {"cut", KIND_BLOB, OPTIONAL},
        {"loaded_at", KIND_BLOB, OPTIONAL},
        {"behind", KIND_INTEGER, DEFAULT(0)},
        {"filled", KIND_INTEGER, DEFAULT(0)},
        {"loader", KIND_INTEGER, OPTIONAL},
        {"after_load", KIND_TEXT, OPTIONAL},
        {"complete", KIND_INTEGER, DEFAULT(1)},
        {"by_hand", KIND_INTEGER, DEFAULT(0)},
        {"overlap_until", KIND_BLOB, OPTIONAL},
        {"overwritten_until", KIND_BLOB, OPTIONAL},
        {"gap", KIND_INTEGER, DEFAULT(0)},
        {"definition", KIND_INTEGER, OPTIONAL},
        {"defined_at", KIND_BLOB, OPTIONAL},
        {"redefined", KIND_INTEGER, DEFAULT(0)},
        {"polled", KIND_TEXT, OPTIONAL},
        {"recovered", KIND_TEXT, OPTIONAL}), NULL},
};
// clang-format on

/* A group's last table is created last and dropped first, so it tells whether the group is whole. */
static bool has_group(struct db *db, enum control_group group, bool *found, struct error *err)
{
    const struct control_table *last = &tables[COUNT_OF(tables) - 1];
    while (last->group != group) {
        last--;
    }
    return db->driver->has_control_table(db, last->name, found, err);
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

/* A step meets any choice of the groups, and asks has_group which. */
static migration_step *const migrations[] = {NULL};
static const struct format control_format = {"control tables", migrations, read_version, plan_version};

bool catalog_has(struct db *db, enum control_group group, bool *found, struct error *err)
{
    bool is_apart = !text_equal(db->location, db->label);
    return (group != CONTROL_CAPTURE || !is_apart || format_require(&control_format, db, err)) &&
           has_group(db, group, found, err);
}

static const char *first_row_sql(const struct db *db, const char *table, const char *row, struct arena *arena)
{
    return sql_format(db, arena, "INSERT INTO %C %R\n    FROM (SELECT 1) one WHERE NOT EXISTS (SELECT 1 FROM %C)",
                      table, row, table);
}

static void plan_table(struct db *db, const struct control_table *table, struct plan *plan)
{
    const struct dialect *dialect = &db->driver->dialect;
    struct sql sql = {.db = db};
    sql_add(&sql, "CREATE TABLE IF NOT EXISTS %C (", table->name);
    for (const struct control_column *column = table->columns; column->name != NULL; column++) {
        bool is_short = (column->kind != KIND_TEXT && !text_equal(column->constraint, LARGE)) ||
                        column < table->columns + table->key_count || strstr(column->constraint, "DEFAULT") != NULL;
        /* Six names would be too long for a key of MySQL's. */
        bool is_letter = text_equal(column->name, "whos_on_first");
        sql_add(&sql, "%R\n    %R %R%R%R", column == table->columns ? "" : ",", column->name,
                is_letter ? "varchar(1)" : db_control_type(db, column->kind, is_short),
                column->constraint[0] != '\0' ? " " : "", column->constraint);
    }
    for (size_t i = 0; i < table->key_count; i++) {
        sql_add(&sql, "%R%R%R", i == 0 ? ",\n    PRIMARY KEY (" : ", ", table->columns[i].name,
                i + 1 == table->key_count ? ")" : "");
    }
    if (table->key_count == 0 && dialect->hidden_key != NULL) {
        sql_add(&sql, ",\n    %R", dialect->hidden_key);
    }
    sql_add(&sql, "\n)%R", dialect->table_options);
    if (table->key_count == 0 && dialect->in_place_of_key != NULL) {
        sql_add(&sql, ";\nALTER TABLE %C %R", table->name, dialect->in_place_of_key);
    }
    if (table->first_row != NULL) {
        sql_add(&sql, ";\n%R", first_row_sql(db, table->name, table->first_row, &plan->arena));
    }
    plan_take(plan, STEP_JOINT, db, &sql);
}

static void plan_group(struct db *db, enum control_group group, struct plan *plan)
{
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        if (tables[i].group == group) {
            plan_table(db, &tables[i], plan);
        }
    }
}

void catalog_plan_tables(struct db *db, enum control_group group, struct plan *plan)
{
    plan_group(db, group, plan);
    if (group == CONTROL_IDENTITY) {
        const char *row =
            sql_format(db, &plan->arena, "(format_version, server_id) SELECT %l, ''", format_version(&control_format));
        plan_add(plan, STEP_JOINT, db, first_row_sql(db, "spillway_identity", row, &plan->arena));
    }
}

/* Tables that were made beforehand may lack them. The first such table tells, as its row is never deleted. */
static bool plan_first_rows(struct db *db, enum control_group group, struct plan *plan, struct error *err)
{
    int64_t in_use = -1;
    for (const struct control_table *table = tables; table < tables + COUNT_OF(tables); table++) {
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

bool catalog_drops_identity(const struct step *step, struct arena *arena)
{
    return step->db != NULL && text_equal(step->text, drop_sql(step->db, "spillway_identity", arena));
}

void catalog_plan_drop(struct db *db, enum control_group group, struct plan *plan)
{
    for (size_t i = COUNT_OF(tables); i-- > 0;) {
        if (tables[i].group == group) {
            plan_add(plan, STEP_JOINT, db, drop_sql(db, tables[i].name, &plan->arena));
        }
    }
}

bool catalog_declares(const char *name)
{
    bool found = strstr(name, "spillway_cd_") != NULL;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        found |= text_equal(strstr(name, tables[i].name), tables[i].name);
    }
    return found && table_name_is_ours(name);
}

const struct table *catalog_table(const struct db *db, const char *name, struct arena *arena)
{
    const struct control_table *declared = tables;
    while (!text_equal(declared->name, name)) {
        declared++;
    }
    struct table *table = ARENA_NEW(arena, struct table, 1);
    *table = (struct table){.schema = db->control_schema, .name = db_control_table(db, name, arena), .label = name};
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

bool catalog_read_identity(struct db *db, struct arena *arena, const char **identity, struct error *err)
{
    bool found = false;
    struct result result = {0};
    if (!has_group(db, CONTROL_IDENTITY, &found, err) ||
        (found && !db_query(db, arena, &result, err, "SELECT format_version, server_id FROM %C ORDER BY 1 DESC",
                            "spillway_identity"))) {
        return error_wrap(err, "reading the control tables of %s", db->label);
    }
    *identity = result.row_count > 0 && !text_equal(result_text(&result, 0, 1), "") ? result_text(&result, 0, 1) : NULL;
    return result.row_count == 0 || result_integer(&result, 0, 0) == format_version(&control_format) ||
           format_require(&control_format, db, err);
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
    /* Tables that were made beforehand have a row with their version alone. */
    plan_new_identity(db, "", identity, plan);
    /* If the database has got another identity meanwhile, the key refuses this one, and with it the whole plan. */
    plan_insert(plan, db, "spillway_identity", "format_version, server_id",
                sql_format(db, &plan->arena, "%l, %S", format_version(&control_format), identity),
                sql_format(db, &plan->arena, "server_id = %S", identity));
    return true;
}

int64_t catalog_new_generation(void)
{
    return strtoll(text_random(10).text, NULL, 16) + 1;
}
