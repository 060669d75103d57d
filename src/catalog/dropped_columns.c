#include "catalog/dropped_columns.h"

#include "catalog/stored_schema.h"

/* NULL unless the list has columns that this table has lost. */
static const struct table *decode_list(const struct table *table, const char *list, struct arena *arena)
{
    const struct table *listed = list != NULL ? stored_schema_decode(list, table->schema, table->name, arena) : NULL;
    return listed != NULL && listed->id == table->id ? listed : NULL;
}

const struct table *dropped_columns_append(const struct table *table, const char *list, struct arena *arena)
{
    const struct table *listed = decode_list(table, list, arena);
    if (listed == NULL || table_present_count(table) < table->column_count) {
        return table;
    }
    struct table *wider = (struct table *)arena_copy(arena, table, sizeof *table);
    wider->columns = ARENA_NEW(arena, struct column, table->column_count + listed->column_count);
    memcpy(wider->columns, table->columns, table->column_count * sizeof *table->columns);
    for (size_t i = 0; i < listed->column_count; i++) {
        /* A dropped table is described as a member last saw it, which may be before the drop of a column. */
        if (table_find_number(table, listed->columns[i].number) >= 0) {
            continue;
        }
        struct column *column = &wider->columns[wider->column_count++];
        *column = listed->columns[i];
        column->dropped_name = column->name;
        column->name = arena_format(arena, "spillway_dropped_%d", column->number);
        column->initial = NULL_VALUE;
        column->not_null = column->generated = column->always_identity = false;
    }
    return wider;
}

struct table *dropped_columns_append_in(struct schema *tables, const struct registration *registration,
                                        struct arena *arena)
{
    const struct table *found = schema_find(tables, registration->schema, registration->name);
    struct table *table = found != NULL ? &tables->tables[found - tables->tables] : NULL;
    if (table != NULL) {
        *table = *dropped_columns_append(table, registration->dropped_columns, arena);
    }
    return table;
}

bool dropped_columns_match(const struct table *table, const char *list, struct arena *arena)
{
    const struct table *listed = decode_list(table, list, arena);
    size_t first = table_present_count(table);
    bool is_same = listed != NULL && first + listed->column_count == table->column_count;
    for (size_t i = 0; is_same && i < listed->column_count; i++) {
        is_same = listed->columns[i].number == table->columns[first + i].number;
    }
    return is_same || first == table->column_count;
}

struct member dropped_columns_map(const struct member *member, const struct table *table, const struct table *target,
                                  struct arena *arena)
{
    struct member wider = *member;
    wider.columns = ARENA_NEW(arena, struct member_column, member->column_count + member->kept_count);
    memcpy(wider.columns, member->columns, member->column_count * sizeof *member->columns);
    for (const struct kept_column *kept = member->kept; kept < member->kept + member->kept_count; kept++) {
        int place = table_find_dropped(table, kept->number);
        if (place >= 0 && !member_has_column(member, kept->target_name) &&
            (target == NULL || table_find_column(target, kept->target_name, true) >= 0)) {
            wider.columns[wider.column_count++] =
                (struct member_column){kept->target_name, table->columns[place].name, kept->type, false};
        }
    }
    return wider;
}

const char *history_members_condition(const struct db *capture, struct arena *arena)
{
    return sql_format(capture, arena, "can_reload = 0 AND route <> 'polled' AND target_structure IN (%d, %d)",
                      STRUCTURE_CCD, STRUCTURE_JOINED_CCD);
}

/* A mark holds only for the list that it was taken for. */
static int64_t digest_of(const struct registration *registration)
{
    return (int64_t)(text_hash(registration->dropped_columns, 0) >> 1 | 1);
}

/* Counts the table's history members, and those that are not past their marks. */
static bool count_members(struct db *capture, const struct registration *registration, int64_t *all, int64_t *behind,
                          struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result row;
    bool ok =
        db_query(capture, &arena, &row, err,
                 "SELECT count(*), count(CASE WHEN dropped_digest = %l AND synchpoint >= dropped_until THEN 1 END)"
                 " FROM %C WHERE %R AND %R",
                 digest_of(registration), "ibmsnap_pruncntl",
                 source_condition(capture, registration->schema, registration->name, &arena),
                 history_members_condition(capture, &arena));
    *all = ok ? result_integer(&row, 0, 0) : 0;
    *behind = ok ? *all - result_integer(&row, 0, 1) : 0;
    return ok;
}

bool dropped_columns_follow(struct db *capture, const struct registration *registration, const struct column_diff *diff,
                            struct arena *arena, const char **list, struct error *err)
{
    const struct table *former = diff->former;
    const struct table *earlier = decode_list(former, registration->dropped_columns, arena);
    const bool *registered = table_match_signature(former, registration->signature, arena);
    struct table listed = {.id = former->id};
    int64_t members = 0;
    int64_t behind = 0;
    if (!count_members(capture, registration, &members, &behind, err)) {
        return false;
    }
    for (size_t i = 0; behind > 0 && earlier != NULL && i < earlier->column_count; i++) {
        *ARENA_PUSH(arena, listed.columns, listed.column_count) = earlier->columns[i];
    }
    for (size_t i = 0; members > 0 && diff->is_traced && i < former->column_count; i++) {
        if (registered[i] && diff->new_indexes[i] < 0 && stored_schema_can_read(&former->columns[i])) {
            *ARENA_PUSH(arena, listed.columns, listed.column_count) = former->columns[i];
        }
    }
    *list = listed.column_count > 0 ? stored_schema_encode(&listed, arena) : NULL;
    return true;
}

bool dropped_columns_lack_mark(struct db *capture, const struct registration *registration, const char *member,
                               bool *lacks, struct error *err)
{
    return db_flag(capture, lacks, err, "SELECT 1 FROM %C WHERE %R AND coalesce(dropped_digest, 0) <> %l",
                   "ibmsnap_pruncntl", member, digest_of(registration));
}

bool dropped_columns_store_mark(struct db *capture, const struct registration *registration, const char *member,
                                struct sequence mark, struct error *err)
{
    return db_run(capture, err, "UPDATE %C SET dropped_digest = %l, dropped_until = %P WHERE %R", "ibmsnap_pruncntl",
                  digest_of(registration), &mark, member);
}

/* The CD table keeps the columns until it is next converted, so Capture and the other sets need not start again. */
bool dropped_columns_retire(struct db *capture, const struct registration *registration, bool *has_changed,
                            struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    const char *unchanged = sql_format(capture, &arena, "%R AND dropped_columns = %S",
                                       source_condition(capture, registration->schema, registration->name, &arena),
                                       registration->dropped_columns);
    int64_t members = 0;
    int64_t behind = 0;
    int64_t is_unchanged = 0;
    bool ok = count_members(capture, registration, &members, &behind, err) &&
              (behind > 0 ||
               db_run(capture, err, "UPDATE %C SET dropped_columns = NULL WHERE %R", "ibmsnap_register", unchanged)) &&
              db_number(capture, &is_unchanged, err, "SELECT 1 FROM %C WHERE %R", "ibmsnap_register", unchanged);
    *has_changed |= ok && !is_unchanged;
    return ok;
}
