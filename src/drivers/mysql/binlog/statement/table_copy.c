#include "drivers/mysql/binlog/statement/table_copy.h"

#include "drivers/mysql/schema/types.h"

static const char zone_offsets_sql[] = {
#include "drivers/mysql/sql/zone_offsets.sql.inc"
};

static bool has_type(const struct table *table, enum my_type type)
{
    bool has = false;
    for (size_t i = 0; i < table->column_count; i++) {
        has |= my_type_of(&table->columns[i]) == type;
    }
    return has;
}

static bool computes_by_zone(const struct table *table)
{
    bool computes = false;
    for (size_t i = 0; i < table->column_count; i++) {
        computes |= my_depends_on_zone(table, &table->columns[i]);
    }
    return computes;
}

static bool computes_from_default(const struct table *table)
{
    bool computes = false;
    for (size_t i = 0; i < table->column_count; i++) {
        const char *expression = table->columns[i].expression;
        computes |= expression != NULL && token_occurs(cursor_over(expression, strlen(expression)), "DEFAULT");
    }
    return computes;
}

/*
 * MySQL converts the dates in any copy, and MariaDB only those of a column that gets another type. Other engines than
 * InnoDB copy for most statements, though not for a dump's DISABLE KEYS.
 */
static bool may_convert_dates(const struct logged_statement *logged, const struct table *table)
{
    struct cursor in = logged->text;
    bool may_copy = table->untransactional && !logged->is_mariadb && !token_occurs(in, "KEYS");
    for (struct token token; !may_copy && (token = token_next(&in)).kind != TOKEN_END;) {
        may_copy = TOKEN_IS_ANY(token, "MODIFY", "CHANGE") ||
                   (!logged->is_mariadb && (TOKEN_IS_ANY(token, "COPY", "CHECK", "FOREIGN", "STORED") ||
                                            (token_is(token, "DEFAULT") && token_skip(&in, "("))));
    }
    return may_copy && (!logged->is_mariadb || token_occurs(logged->text, "DATETIME"));
}

/* The event names a time zone only if the statement has used it. */
bool table_copy_find_changes(struct db *db, const struct logged_statement *logged, const struct table *table,
                             const char **cause, struct error *err)
{
    const struct cursor zone = logged->query->time_zone;
    if (!query_event_is_strict(logged->query) && (has_type(table, MY_DATE) || has_type(table, MY_DATETIME)) &&
        may_convert_dates(logged, table)) {
        *cause = "an ALTER TABLE outside strict mode may have replaced invalid dates";
    } else if ((zone.remaining > 0 && computes_by_zone(table)) || computes_from_default(table)) {
        *cause = "an ALTER TABLE may have given a generated column other values";
    } else if (zone.remaining > 0 && db != NULL && !logged->is_mariadb && has_type(table, MY_TIMESTAMP)) {
        SCOPED(arena_free) struct arena arena = {0};
        struct result offsets;
        bool ok =
            db_query_template(db, &arena, &offsets, err, zone_offsets_sql, arena_copy(&arena, zone.at, zone.remaining));
        if (ok && result_integer(&offsets, 0, 0) != 1) {
            *cause = "an ALTER TABLE copied its timestamps through a time zone that repeats hours";
        }
        return ok;
    }
    return true;
}
