#include "apply/sink/sql/partitions.h"

#include "model/value_limits.h"

static bool needs_decoding(const struct db *target, const struct mapping *mapping)
{
    return mapping->encoding != ENCODING_MODEL && target->driver->target->decode_bound != NULL;
}

/* Times are bounded by whole seconds. In text, a fraction of zeros would sort after the same time without one. */
static struct value bound_in_model(const struct db *target, const struct mapping *mapping, const struct column *column,
                                   struct value bound, struct arena *arena)
{
    enum {
        DATE_LENGTH = 10,
        SECONDS_LENGTH = 19
    };
    if (!value_has_data(&bound)) {
        return NULL_VALUE;
    }
    if (needs_decoding(target, mapping)) {
        bound = target->driver->target->decode_bound(bound, column, mapping->encoding, arena);
    }
    size_t length = column->form == FORM_DATE ? DATE_LENGTH : SECONDS_LENGTH;
    bool is_longer = column->kind == KIND_TIME && value_has_bytes(&bound) && bound.length > length;
    return is_longer ? value_bytes(bound.tag, bound.bytes, length) : bound;
}

struct stale_range partition_find_range(const struct db *target, const struct mapping *mapping,
                                        const struct table *source, const struct change *change, struct arena *arena)
{
    for (size_t i = 0; i < source->column_count; i++) {
        const struct column *column = &source->columns[i];
        if (value_has_data(&change->before[i]) || value_has_data(&change->after[i])) {
            return (struct stale_range){column,
                                        {bound_in_model(target, mapping, column, change->before[i], arena),
                                         bound_in_model(target, mapping, column, change->after[i], arena)}};
        }
    }
    return (struct stale_range){0};
}

/* For a plain copy. NULL if the change has no bounds, or the member does not copy their column. */
static const struct mapped_column *partition_bounds(const struct db *target, const struct mapping *mapping,
                                                    const struct change *change, struct arena *arena,
                                                    struct partition_range *bounds)
{
    const struct stale_range range = partition_find_range(target, mapping, mapping->source, change, arena);
    *bounds = range.bounds;
    for (size_t i = 0; i < mapping->column_count; i++) {
        if (mapping->columns[i].source == range.column) {
            return &mapping->columns[i];
        }
    }
    return NULL;
}

/* A time in text sorts as the time does. A key column's text, or an enum's label, is known to compare alike. */
static bool compares_alike(const struct mapping *mapping, const struct mapped_column *column)
{
    enum column_kind kind = column->target->kind;
    switch (column->source->kind) {
    case KIND_TIME:
        return kind == KIND_TIME || kind == KIND_TEXT || kind == KIND_ANY;
    case KIND_TEXT:
    case KIND_OTHER:
        return (kind == KIND_TEXT || kind == KIND_ANY || kind == column->source->kind) && column->is_key &&
               !mapping->keys_may_collide;
    default:
        return kind == KIND_INTEGER || kind == KIND_DECIMAL || kind == KIND_ANY;
    }
}

static bool fits(const struct db *target, const struct value *value, const struct mapped_column *column)
{
    return !value_has_data(value) || target->driver->target->validate_value(value, column) == NULL;
}

/*
 * MySQL can hold a date such as 2020-05-00, and may put it into another partition than its neighbours. PostgreSQL's
 * dates BC or after the year 9999 sort otherwise as text.
 */
static bool is_odd_date(const struct value *value)
{
    enum {
        DATE_LENGTH = 10
    };
    struct datetime date;
    if (!value_has_bytes(value) ||
        (value->length >= DATE_LENGTH && memcmp(value->bytes, "0000-00-00", DATE_LENGTH) == 0)) {
        return false;
    }
    return !datetime_parse(value->bytes, value->length, &date) || date.year == 0 || !datetime_has_real_date(&date);
}

static bool find_odd_date(struct db *target, const struct mapping *mapping, const struct mapped_column *column,
                          bool *found, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result dates = {0};
    const char *text = sql_format(target, &arena, "CAST(%N AS char(40))", column->target->name);
    const char *date =
        sql_format(target, &arena, "CASE WHEN %R LIKE '%% BC' THEN 'BC' ELSE substr(%R, 1, 10) END", text, text);
    bool ok = db_query(target, &arena, &dates, err,
                       "SELECT DISTINCT %R FROM %T WHERE substr(%R, 9, 2) NOT BETWEEN '01' AND '28'"
                       " OR substr(%R, 6, 2) = '00' OR substr(%R, 1, 4) = '0000'",
                       date, mapping->target, date, date, date);
    for (size_t i = 0; ok && i < dates.row_count; i++) {
        *found |= is_odd_date(result_value(&dates, i, 0));
    }
    return ok;
}

static bool check_dates(struct db *target, const struct mapping *mapping, const struct mapped_column *column,
                        const struct change *changes, size_t index, bool *is_exact, struct error *err)
{
    bool has_odd_date = false;
    for (const struct change *earlier = changes; earlier < changes + index; earlier++) {
        has_odd_date |= earlier->source_table == changes[index].source_table && earlier->after != NULL &&
                        is_odd_date(&earlier->after[column->index]);
    }
    const struct value odd = value_text(column->source->form == FORM_DATE ? "2020-05-00" : "2020-05-00 00:00:00");
    bool ok = has_odd_date || !fits(target, &odd, column) || find_odd_date(target, mapping, column, &has_odd_date, err);
    *is_exact = !has_odd_date;
    return ok;
}

bool partition_check_bounds(struct db *target, const struct mapping *mapping, const struct change *changes,
                            size_t index, bool *is_exact, struct error *err)
{
    struct arena arena = {0};
    struct partition_range range;
    const struct mapped_column *column = partition_bounds(target, mapping, &changes[index], &arena, &range);
    *is_exact = column != NULL && compares_alike(mapping, column) && fits(target, &range.from, column) &&
                fits(target, &range.until, column);
    arena_free(&arena);
    bool may_have_odd_dates = *is_exact && column->source->kind == KIND_TIME && !needs_decoding(target, mapping) &&
                              (column->source->form != FORM_INSTANT || column->target->kind != KIND_TIME);
    return !may_have_odd_dates || check_dates(target, mapping, column, changes, index, is_exact, err);
}

bool partition_delete_rows(struct db *target, const struct mapping *mapping, const struct change *change,
                           struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct partition_range range;
    struct sql condition = {.db = target};
    const struct mapped_column *column = partition_bounds(target, mapping, change, &arena, &range);
    partition_range_add_condition(&condition, column->target, &range);
    return db_run(target, err, "DELETE FROM %O WHERE %R", mapping->target, sql_finish(&condition, &arena)) ||
           error_wrap(err, "deleting a partition's rows from target table %s", mapping->target->label);
}
