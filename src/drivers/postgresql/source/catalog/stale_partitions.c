#include "drivers/postgresql/source/catalog/stale_partitions.h"

#include "db/sqlstate.h"
#include "drivers/postgresql/query.h"
#include "drivers/postgresql/schema/types.h"
#include "drivers/postgresql/source/slot.h"

static const char stale_sql[] = {
#include "drivers/postgresql/sql/stale_partitions.sql.inc"
};

struct pg_subset {
    struct partition_subset subset;
    const char *ids;    /* an array of the partitions' OIDs */
    const char *others; /* the condition that the rows of the other partitions meet */
    const char *ranges; /* a condition for further rows */
};

static void add_row(struct sql *sql, const struct partition_subset *subset, const struct value *values)
{
    for (size_t i = 0; i < subset->column_count; i++) {
        sql_add(sql, ", ");
        pg_add_value(sql, &values[i], &subset->table->columns[subset->columns[i]]);
    }
}

static bool choose_rows(const struct partition_subset *subset, struct db *db, const struct value *values, size_t count,
                        bool *is_chosen, struct error *err)
{
    const struct pg_subset *own = (const struct pg_subset *)subset;
    SCOPED(arena_free) struct arena arena = {0};
    struct sql typed = {.db = db};
    struct result chosen;
    sql_add(&typed, "SELECT column1 AS spillway_place");
    for (size_t i = 0; i < subset->column_count; i++) {
        const struct column *column = &subset->table->columns[subset->columns[i]];
        sql_add(&typed, ", column%z::%R%R%R AS %N", i + 2, column->type, column->collation != NULL ? " COLLATE " : "",
                column->collation != NULL ? column->collation : "", column->name);
    }
    sql_add(&typed, " FROM (VALUES ");
    for (size_t i = 0; i < count; i++) {
        sql_add(&typed, "%,(%z", i, i);
        add_row(&typed, subset, &values[i * subset->column_count]);
        sql_add(&typed, ")");
    }
    if (!db_query(db, &arena, &chosen, err,
                  "SET jit = off; SELECT spillway_place FROM (%R) given OFFSET 0) typed WHERE (%R) IS NOT TRUE OR %R",
                  sql_finish(&typed, &arena), own->others, own->ranges)) {
        /* The condition of a hash partition names its parent, which may have been dropped since. */
        err->kind = sqlstate_matches(err, "XX000") ? ERROR_RETRY : err->kind;
        return error_wrap(err, "asking the source to which partitions the rows belong");
    }
    for (size_t i = 0; i < chosen.row_count; i++) {
        is_chosen[result_integer(&chosen, i, 0)] = true;
    }
    return true;
}

bool pg_find_stale_partitions(struct db *db, const char *log, const struct table *table, struct sequence since,
                              const char *ranges, struct arena *arena, const struct partition_subset **subset,
                              struct error *err)
{
    enum {
        STALE,
        OTHERS,
        LOST_ROWS,
        COLUMN
    };
    struct result rows;
    *subset = NULL;
    if (!pg_query_catalog(db, arena, &rows, err, stale_sql, log, (int64_t)table->id, pg_lsn_text(since.low).text,
                          "spillway_watch")) {
        return false;
    }
    if (rows.row_count == 0) {
        return true;
    }
    size_t *columns = ARENA_NEW(arena, size_t, rows.row_count);
    for (size_t i = 0; i < rows.row_count; i++) {
        int place = table_find_column(table, result_text(&rows, i, COLUMN), false);
        if (place < 0) {
            return error_set(err, ERROR_RESTART, "table %s was altered", table->label);
        }
        columns[i] = (size_t)place;
    }
    struct pg_subset *found = ARENA_NEW(arena, struct pg_subset, 1);
    *found = (struct pg_subset){{table, columns, rows.row_count, result_integer(&rows, 0, LOST_ROWS), choose_rows},
                                result_text(&rows, 0, STALE),
                                result_text(&rows, 0, OTHERS),
                                ranges != NULL ? ranges : "false"};
    *subset = &found->subset;
    return true;
}

/* The server prunes by neither a partition's OID nor its constraint, so each is read by its name if the role may. */
bool pg_range_relation(struct db *db, const struct key_range *range, struct arena *arena, const char **relation,
                       struct error *err)
{
    enum {
        ID,
        NAME,
        IS_READABLE
    };
    const struct pg_subset *subset = (const struct pg_subset *)range->partitions;
    const struct table *table = range->table;
    struct result partitions;
    *relation = sql_format(db, arena, "%O", table);
    if (subset == NULL) {
        return true;
    }
    if (!db_query(
            db, arena, &partitions, err,
            "SELECT relid::oid, relid::text, pg_catalog.has_table_privilege(relid, 'SELECT')"
            " AND pg_catalog.has_schema_privilege(relnamespace, 'USAGE') AND NOT pg_catalog.row_security_active(relid)"
            " FROM pg_catalog.pg_partition_tree(%l::oid) JOIN pg_catalog.pg_class c ON c.oid = relid"
            " WHERE c.oid = ANY (%S::oid[])",
            (int64_t)table->id, subset->ids)) {
        return false;
    }
    struct sql names = {.db = db};
    struct sql parts = {.db = db};
    for (size_t i = 0; i < table_present_count(table); i++) {
        sql_add(&names, "%,%N", i, table->columns[i].name);
    }
    const char *list = sql_finish(&names, arena);
    sql_add(&parts, "(SELECT %R FROM %R WHERE %R", list, *relation, subset->ranges);
    for (size_t i = 0; i < partitions.row_count; i++) {
        sql_add(&parts, " UNION ALL SELECT %R FROM %R WHERE tableoid = %l AND (%R) IS NOT TRUE", list,
                result_integer(&partitions, i, IS_READABLE) ? result_text(&partitions, i, NAME) : *relation,
                result_integer(&partitions, i, ID), subset->ranges);
    }
    sql_add(&parts, ") stale");
    *relation = sql_finish(&parts, arena);
    return true;
}
