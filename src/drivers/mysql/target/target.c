/*
 * Writes net changes. Updates become upserts if the key is the only unique index. With a second unique index an upsert
 * could hit the wrong row, so updates become deletes and inserts. The remaining rows are written one by one. A row
 * whose unique value is still taken is deferred: it waits in a temporary table until the others have been written.
 */
#include "drivers/mysql/target/target.h"

#include "drivers/mysql/connection.h"
#include "drivers/mysql/schema/types.h"
#include "drivers/mysql/target/ddl.h"
#include "drivers/mysql/target/insert.h"
#include "drivers/mysql/target/table_version.h"
#include "drivers/mysql/target/target_check.h"
#include "drivers/mysql/target/values.h"
#include "drivers/mysql/target/write_batch.h"

enum {
    MOST_KEYS = 1000,
    MOST_COMPOUND_KEYS = 200,
    SCRIPT_BYTES = 256 * 1024,
    SMALL_NET_BYTES = 64 * 1024
};

struct my_table {
    const struct mapping *mapping;
    struct my_traits traits;
    const char *name; /* this and the next two are SQL text */
    const char *stored_columns;
    const char *deferred_table;
    bool has_deferred_rows;
};

struct my_target {
    struct target target;
    struct db *db;
    struct arena arena;
    const struct mapping *mappings;
    struct my_table *tables;
    size_t count;
    int64_t definitions;
    int64_t *reworked;
};

/* The server compares text by its collation, so a whole row is matched by its bytes as well. */
static void add_equality(struct sql *sql, const struct mapped_column *column, const struct value *value, bool exactly)
{
    const struct column *target = column->target;
    bool held = value_has_data(value) && my_validate_value(value, column) == NULL;
    if (!held) {
        sql_add(sql, "%N %R", target->name, value_has_data(value) ? "= NULL" : "IS NULL");
        return;
    }
    bool is_json = my_type_of(target) == MY_JSON;
    if (is_json || my_type_of(target) == MY_GEOMETRY || my_type_of(target) == MY_VECTOR) {
        sql_add(sql, "CAST(%N AS BINARY) = CAST(%R", target->name, is_json ? "CAST(" : "");
        my_add_value(sql, value, target);
        sql_add(sql, "%R AS BINARY)", is_json ? " AS JSON)" : "");
        return;
    }
    sql_add(sql, "%N = ", target->name);
    my_add_value(sql, value, target);
    if (exactly && target->loose_equality) {
        const char *trim = column->source->form == FORM_PADDED ? "rtrim" : "";
        sql_add(sql, " AND CAST(%R(%N) AS BINARY) = CAST(%R(CONVERT(", trim, target->name, trim);
        my_add_value(sql, value, target);
        sql_add(sql, " USING %N)) AS BINARY)", target->charset);
    }
}

static void add_match(struct sql *sql, const struct mapping *mapping, const struct value *row, bool whole_row)
{
    for (size_t i = 0, terms = 0; i < mapping->column_count; i++) {
        const struct mapped_column *column = &mapping->columns[i];
        if (whole_row ? mapped_column_identifies(column) : column->is_key) {
            sql_add(sql, "%&", terms++);
            add_equality(sql, column, &row[column->index], whole_row);
        }
    }
}

static bool remove_rows(struct my_target *target, const struct my_table *table, struct row_list rows, struct error *err)
{
    SCOPED(sql_free) struct sql sql = {.db = target->db};
    bool ok = true;
    for (size_t i = 0; ok && i < rows.count; i++) {
        sql_add(&sql, "DELETE FROM %R WHERE ", table->name);
        add_match(&sql, table->mapping, rows.rows[i], true);
        bool is_followed =
            my_of(target->db)->batch == NULL && sql.text.length < SCRIPT_BYTES / 16 && i + 1 < rows.count;
        sql_add(&sql, " LIMIT 1%R", is_followed ? ";" : "");
        ok = is_followed || my_write(target->db, table->mapping, &sql, ANY_OUTCOME, err);
    }
    return ok;
}

static const struct mapped_column *only_key_column(const struct mapping *mapping)
{
    for (size_t i = 0; mapping->source->key_count == 1 && i < mapping->column_count; i++) {
        if (mapping->columns[i].is_key) {
            return &mapping->columns[i];
        }
    }
    return NULL;
}

static bool delete_rows(struct my_target *target, const struct my_table *table, struct row_list rows, bool should_exist,
                        int64_t *found, struct error *err)
{
    const struct mapped_column *key = only_key_column(table->mapping);
    SCOPED(sql_free) struct sql sql = {.db = target->db};
    bool ok = true;
    for (size_t i = 0; ok && i < rows.count;) {
        sql_add(&sql, "DELETE FROM %R WHERE ", table->name);
        if (key != NULL) {
            sql_add(&sql, "%N IN (", key->target->name);
        }
        size_t listed = 0;
        size_t most = key != NULL ? MOST_KEYS : MOST_COMPOUND_KEYS;
        for (; i < rows.count && listed < most && sql.text.length < SCRIPT_BYTES; i++, listed++) {
            buffer_add_text(&sql.text, listed == 0 ? "" : key != NULL ? "," : " OR ");
            if (key == NULL) {
                add_match(&sql, table->mapping, rows.rows[i], false);
                continue;
            }
            const struct value *value = &rows.rows[i][key->index];
            my_add_value(&sql, value_has_data(value) && my_validate_value(value, key) == NULL ? value : &NULL_VALUE,
                         key->target);
        }
        sql_add(&sql, "%R", key != NULL ? ")" : "");
        ok = my_write(target->db, table->mapping, &sql,
                      (struct my_outcome){.affected = should_exist ? (int64_t)listed : 0}, err);
        *found += my_of(target->db)->last.affected;
    }
    return ok;
}

/* `name` is the target table, or the temporary table of its deferred rows. */
static bool update_or_insert(struct my_target *target, const struct my_table *table, const char *name,
                             const struct value *before, const struct value *after, bool *found, struct error *err)
{
    const struct mapping *mapping = table->mapping;
    struct row_list row = {&after, 1};
    *found = false;
    if (mapping->keyed) {
        struct sql sql = {.db = target->db};
        sql_add(&sql, "UPDATE %R SET ", name);
        for (size_t i = 0; i < mapping->column_count; i++) {
            const struct mapped_column *column = &mapping->columns[i];
            sql_add(&sql, "%,%N = ", i, column->target->name);
            if (after[column->index].tag == VALUE_ABSENT) {
                sql_add(&sql, "%N", column->target->name);
            } else {
                my_add_value(&sql, &after[column->index], column->target);
            }
        }
        sql_add(&sql, " WHERE ");
        add_match(&sql, mapping, before, false);
        if (!my_write_rows(target->db, mapping, &sql, row, (struct my_outcome){.affected = 1}, err)) {
            return false;
        }
        *found = my_of(target->db)->last.affected > 0;
    }
    if (!*found && !mapping_row_is_complete(mapping, after)) {
        if (mapping->lacks_rows) {
            return true;
        }
        error_set(err, ERROR_STOP,
                  "a row is missing from target table %s, and the source's log leaves some of its values out",
                  mapping->target->label);
        return error_hint(err, "reload the table with `spillway member alter CONTROL SET %s --refresh`",
                          shell_word(mapping->target->name).text);
    }
    return *found || my_insert(target->db, mapping, name, row, false, err);
}

static bool defer_row(struct my_target *target, struct my_table *table, const struct value *row, bool *found,
                      struct error *err)
{
    SCOPED(sql_free) struct sql sql = {.db = target->db};
    if (!table->has_deferred_rows) {
        sql_add(&sql,
                "DROP TEMPORARY TABLE IF EXISTS %R; CREATE TEMPORARY TABLE %R (%R) ENGINE = InnoDB SELECT %R FROM %R "
                "LIMIT 0;",
                table->deferred_table, table->deferred_table,
                "spillway_parked bigint AUTO_INCREMENT INVISIBLE PRIMARY KEY", table->stored_columns, table->name);
    }
    table->has_deferred_rows = true;
    if (table->mapping->keyed) {
        sql_add(&sql, "INSERT INTO %R (%R) SELECT %R FROM %R WHERE ", table->deferred_table, table->stored_columns,
                table->stored_columns, table->name);
        add_match(&sql, table->mapping, row, false);
        sql_add(&sql, "; DELETE FROM %R WHERE ", table->name);
        add_match(&sql, table->mapping, row, false);
    }
    my_of(target->db)->must_close = true;
    return (sql.text.length == 0 || my_run(target->db, &sql, err)) &&
           update_or_insert(target, table, table->deferred_table, row, row, found, err);
}

static bool write_singly(struct my_target *target, struct my_table *table, struct row_list rows, bool should_exist,
                         struct error *err)
{
    for (size_t i = 0; i < rows.count; i++) {
        bool found = false;
        if (!update_or_insert(target, table, table->name, rows.rows[i], rows.rows[i], &found, err) &&
            !(err->cause == CAUSE_DUPLICATE_KEY && defer_row(target, table, rows.rows[i], &found, err))) {
            return false;
        }
        if (found && !should_exist && table->mapping->keys_may_collide) {
            error_set(err, ERROR_STOP, "target table %s takes two of the source's keys for one",
                      table->mapping->target->label);
            return error_hint(err, "give its key the source's type, or one that tells all the source's keys apart");
        }
        *target->reworked += found != should_exist;
    }
    return true;
}

static bool can_upsert(const struct my_table *table)
{
    return table->traits.enforces_key && !table->traits.has_other_unique_index && table->traits.trigger == NULL;
}

/* The server reports the count of duplicates only for a statement with several rows. */
static bool upsert(struct my_target *target, struct my_table *table, struct row_list rows, bool should_exist,
                   struct error *err)
{
    if (rows.count == 1) {
        return write_singly(target, table, rows, should_exist, err);
    }
    if (!my_insert(target->db, table->mapping, table->name, rows, true, err)) {
        return false;
    }
    int64_t existing = my_of(target->db)->last.duplicates;
    *target->reworked += should_exist ? (int64_t)rows.count - existing : existing;
    return true;
}

static bool insert_rows(struct my_target *target, struct my_table *table, struct row_list rest, struct error *err)
{
    while (rest.count > 0) {
        struct row_list slice = my_take_slice(table->mapping, &rest);
        bool ok = table->traits.trigger != NULL ? my_insert(target->db, table->mapping, table->name, slice, false, err)
                                                : my_insert_in_bulk(target->db, table->mapping, slice, err);
        if (!ok && !(err->cause == CAUSE_DUPLICATE_KEY && (can_upsert(table) && !table->mapping->keys_may_collide
                                                               ? upsert(target, table, slice, false, err)
                                                               : write_singly(target, table, slice, false, err)))) {
            return false;
        }
    }
    return true;
}

static bool update_rows(struct my_target *target, struct my_table *table, struct row_list rows, struct error *err)
{
    bool can_replace = !table->traits.has_own_columns && table->traits.trigger == NULL;
    SCOPED(arena_free) struct arena arena = {0};
    struct row_list together = {0};
    struct row_list singly = {0};
    for (size_t i = 0; i < rows.count; i++) {
        bool fits = (can_upsert(table) || can_replace) && mapping_row_is_complete(table->mapping, rows.rows[i]);
        row_list_add(fits ? &together : &singly, rows.rows[i], &arena);
    }
    bool ok = true;
    while (ok && can_upsert(table) && together.count > 0) {
        ok = upsert(target, table, my_take_slice(table->mapping, &together), true, err);
    }
    int64_t found = 0;
    ok = ok && delete_rows(target, table, together, true, &found, err) &&
         write_singly(target, table, singly, true, err) && insert_rows(target, table, together, err);
    *target->reworked += (int64_t)together.count - found;
    return ok;
}

static bool clear_table(struct my_target *target, const struct my_table *table, struct error *err)
{
    SCOPED(sql_free) struct sql sql = {.db = target->db};
    sql_add(&sql, "DELETE FROM %R", table->name);
    return my_write(target->db, table->mapping, &sql, ANY_OUTCOME, err);
}

static bool write_net(struct my_target *target, struct my_table *table, const struct net *net, struct error *err)
{
    int64_t deleted = 0;
    bool ok = (!net->cleared || clear_table(target, table, err)) && remove_rows(target, table, net->removed, err) &&
              delete_rows(target, table, net->deleted, true, &deleted, err);
    if (!ok) {
        return error_wrap(err, "deleting from target table %s", table->mapping->target->label);
    }
    target_note_missed_deletes(&target->target, (size_t)(table - target->tables), table->mapping,
                               (int64_t)net->deleted.count - deleted);
    bool may_duplicate = table->mapping->keyed && !table->traits.enforces_key && !net->cleared;
    return my_check_rows(table->mapping, net->updated, err) && my_check_rows(table->mapping, net->inserted, err) &&
           update_rows(target, table, net->updated, err) &&
           (!may_duplicate || delete_rows(target, table, net->inserted, false, target->reworked, err)) &&
           insert_rows(target, table, net->inserted, err);
}

static bool write_deferred_rows(struct my_target *target, struct my_table *table, struct error *err)
{
    table->has_deferred_rows = false;
    return db_run(target->db, err, "INSERT INTO %R (%R) SELECT %R FROM %R; DROP TEMPORARY TABLE %R", table->name,
                  table->stored_columns, table->stored_columns, table->deferred_table, table->deferred_table) ||
           error_wrap(err, "writing to target table %s", table->mapping->target->label);
}

static bool write_table(struct my_target *target, size_t number, const struct net *net, enum write_mode mode,
                        struct error *err)
{
    struct my_table *table = &target->tables[number];
    int64_t before = *target->reworked;
    if ((!net_is_empty(net) && !write_net(target, table, net, err)) ||
        (table->has_deferred_rows && mode != WRITE_PARTIAL && !write_deferred_rows(target, table, err))) {
        return false;
    }
    target_note_rework(&target->target, number, *target->reworked - before);
    return true;
}

/* A batch may be undone, which a trigger's effects may outlast. */
static bool suits_batch(const struct my_table *table, const struct net *net)
{
    const struct mapping *mapping = table->mapping;
    size_t bytes = my_count_bytes(mapping, net->removed) + my_count_bytes(mapping, net->deleted) +
                   my_count_bytes(mapping, net->updated) + my_count_bytes(mapping, net->inserted);
    return !table->has_deferred_rows && (net_is_empty(net) || table->traits.trigger == NULL) && bytes < SMALL_NET_BYTES;
}

/* Tries the tables from `first` in a batch, and sets *end past them. One table alone is not worth a savepoint. */
static bool write_together(struct my_target *target, const struct net *nets, size_t first, size_t *end,
                           bool *is_written, struct error *err)
{
    size_t changed = 0;
    bool ok = true;
    write_batch_begin(target->db);
    for (*end = first; ok && *end < target->count && !write_batch_is_full(target->db) &&
                       suits_batch(&target->tables[*end], &nets[*end]);
         ++*end) {
        changed += !net_is_empty(&nets[*end]);
        ok = net_is_empty(&nets[*end]) || write_net(target, &target->tables[*end], &nets[*end], err);
    }
    *end += *end == first;
    *is_written = ok && changed > 1 && my_of(target->db)->in_transaction;
    return write_batch_end(target->db, is_written, err);
}

static bool write_nets(struct target *base, const struct net *nets, enum write_mode mode, int64_t *reworked,
                       struct error *err)
{
    struct my_target *target = (struct my_target *)base;
    bool ok = true;
    target->reworked = reworked;
    for (size_t first = 0, end = 0; ok && first < target->count; first = end) {
        bool is_written = false;
        ok = write_together(target, nets, first, &end, &is_written, err);
        for (size_t i = first; ok && !is_written && i < end; i++) {
            ok = write_table(target, i, &nets[i], mode, err);
        }
    }
    return ok;
}

static void forget_partial(struct target *base)
{
    struct my_target *target = (struct my_target *)base;
    for (size_t i = 0; i < target->count; i++) {
        target->tables[i].has_deferred_rows = false;
    }
}

static bool update_in_place(struct target *base, size_t mapping, const struct value *before, const struct value *after,
                            int64_t *reworked, struct error *err)
{
    struct my_target *target = (struct my_target *)base;
    const struct my_table *table = &target->tables[mapping];
    bool found = false;
    bool ok = my_check_rows(table->mapping, (struct row_list){&after, 1}, err) &&
              update_or_insert(target, table, table->name, before, after, &found, err);
    *reworked += !found;
    target_note_rework(base, mapping, !found);
    return ok;
}

static bool relates_rows(const struct target *base, size_t mapping)
{
    return ((const struct my_target *)base)->tables[mapping].traits.has_other_unique_index;
}

static bool rows_stand_alone(const struct target *base, size_t mapping)
{
    const struct my_traits *traits = &((const struct my_target *)base)->tables[mapping].traits;
    return traits->enforces_key && !traits->has_other_unique_index;
}

static bool is_linked(const struct target *target, size_t mapping)
{
    (void)target;
    (void)mapping;
    return false;
}

/* Reading information_schema is slow, so it is skipped unless the server's count of DDL statements has risen. */
static bool revalidate(struct target *base, struct error *err)
{
    struct my_target *target = (struct my_target *)base;
    SCOPED(arena_free) struct arena arena = {0};
    struct my_traits *traits = NULL;
    int64_t definitions = 0;
    bool ok = my_count_definitions(target->db, &definitions, err) &&
              (definitions == target->definitions ||
               my_read_traits(target->db, target->mappings, target->count, &arena, &traits, err));
    for (size_t i = 0; ok && traits != NULL && i < target->count; i++) {
        const struct my_traits *known = &target->tables[i].traits;
        ok = (traits[i].enforces_key == known->enforces_key &&
              traits[i].has_other_unique_index == known->has_other_unique_index &&
              text_equal(traits[i].trigger, known->trigger) && traits[i].column_digest == known->column_digest) ||
             error_set(err, ERROR_RESTART, "target table %s was altered", target->mappings[i].target->label);
    }
    target->definitions = definitions;
    return ok;
}

static bool lock_tables(struct target *base, struct error *err)
{
    struct my_target *target = (struct my_target *)base;
    SCOPED(sql_free) struct sql tables = {.db = target->db};
    sql_add(&tables, "%C WRITE, %C WRITE, %C WRITE", "spillway_position", "spillway_member", "spillway_dispute");
    for (size_t i = 0; i < target->count; i++) {
        sql_add(&tables, ", %R WRITE", target->tables[i].name);
    }
    return my_lock_tables(target->db, sql_text(&tables), err);
}

static void close_target(struct target *base)
{
    arena_free(&((struct my_target *)base)->arena);
    free(base);
}

static const char *stored_columns(struct db *db, const struct mapping *mapping, struct arena *arena)
{
    const struct table *table = mapping->target;
    const bool *is_mapped = mapping_target_columns(mapping, arena);
    struct sql names = {.db = db};
    for (size_t i = 0; i < table->column_count; i++) {
        if (!table->columns[i].generated && (is_mapped[i] || !table->columns[i].is_row_id)) {
            sql_add(&names, "%,%N", names.text.length, table->columns[i].name);
        }
    }
    return sql_finish(&names, arena);
}

static bool open_target(struct db *db, const struct mapping *mappings, size_t count, bool fire_triggers,
                        struct target **opened, struct error *err)
{
    struct my_target *target = memory_zeroed(sizeof *target);
    *target = (struct my_target){.target = {.write = write_nets,
                                            .update = update_in_place,
                                            .is_linked = is_linked,
                                            .rows_stand_alone = rows_stand_alone,
                                            .relates_rows = relates_rows,
                                            .forget_partial = forget_partial,
                                            .revalidate = revalidate,
                                            .lock_tables = lock_tables,
                                            .close = close_target},
                                 .db = db,
                                 .mappings = mappings,
                                 .count = count};
    struct my_traits *traits = NULL;
    if (!my_count_definitions(db, &target->definitions, err) ||
        !my_read_traits(db, mappings, count, &target->arena, &traits, err)) {
        close_target(&target->target);
        return false;
    }
    target->tables = ARENA_NEW(&target->arena, struct my_table, count);
    for (size_t i = 0; i < count; i++) {
        target->tables[i] =
            (struct my_table){.mapping = &mappings[i],
                              .traits = traits[i],
                              .name = sql_format(db, &target->arena, "%T", mappings[i].target),
                              .stored_columns = stored_columns(db, &mappings[i], &target->arena),
                              .deferred_table = sql_format(db, &target->arena, "spillway_parked_%z", i)};
        target->target.fires_triggers |= fire_triggers && traits[i].trigger != NULL;
    }
    *opened = &target->target;
    return true;
}

const struct target_driver my_target_driver = {
    .plan_tables = my_plan_tables,
    .type_for = my_target_type,
    .is_own_type = my_is_own_type,
    .plan_column = my_plan_column,
    .redefines_columns = true,
    .plan_drop_key = my_plan_drop_key,
    .check = my_check_target,
    .read_versions = my_read_versions,
    .compare_versions = my_compare_versions,
    .alters_values = my_alters_values,
    .validate_value = my_validate_value,
    .add_value = my_add_value,
    .open = open_target,
};
