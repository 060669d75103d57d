#include "apply/sink/sql/target_lookup.h"

#include "db/value/canonical.h"

enum {
    KEYS_PER_QUERY = 100
};

struct collector {
    struct row_sink sink;
    struct row_lookup *const *lookups;
    size_t width;
    struct arena *arena;
};

bool target_lookup_is_possible(const struct context *context, size_t member, const struct value *row)
{
    const struct mapping *mapping = &context->table_map.mappings[member];
    for (const struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count;
         column++) {
        const struct value *value = &row[column->index];
        if (column->is_key &&
            (!value_has_data(value) || (mapping->encoding == ENCODING_MODEL &&
                                        context->db.target->driver->target->validate_value(value, column) != NULL))) {
            return false;
        }
    }
    return true;
}

static const char *key_condition(const struct context *context, const struct mapping *mapping, const struct value *row,
                                 struct arena *arena)
{
    struct sql sql = {.db = context->db.target};
    for (const struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count;
         column++) {
        if (column->is_key) {
            struct value value =
                db_model_value(context->db.source, mapping->encoding, column->source, &row[column->index], arena);
            sql_add(&sql, "%&%K %R ", sql.text.length, "", column->target, column_equality(column->target));
            context->db.target->driver->target->add_value(&sql, &value, column->target);
        }
    }
    return sql_finish(&sql, arena);
}

static bool take_row(struct row_sink *sink, const struct value *row, struct error *err)
{
    struct collector *collector = (struct collector *)sink;
    (void)err;
    collector->lookups[row[0].integer]->found = row_copy(row + 1, collector->width, collector->arena);
    return true;
}

/* The query returns the index of each row's lookup, since only the target knows which keys compare equal. */
static bool run_query(struct context *context, const struct mapping *mapping, struct collector *collector, size_t count,
                      struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct db *db = context->db.target;
    const struct table *table = mapping->target;
    const struct filter_sql mapped = {table, .wanted = mapping_target_columns(mapping, &arena)};
    const struct filter_input input = {.table = table};
    struct column *columns = ARENA_NEW(&arena, struct column, table->column_count + 1);
    struct sql numbering = {.db = db};
    struct sql conditions = {.db = db};
    columns[0] = (struct column){.kind = KIND_INTEGER, .bookkeeping = true};
    memcpy(columns + 1, table->columns, table->column_count * sizeof *columns);
    for (size_t i = 0; i < count; i++) {
        const char *condition = key_condition(context, mapping, collector->lookups[i]->row, &arena);
        collector->lookups[i]->found = NULL;
        sql_add(&numbering, " WHEN %R THEN %z", condition, i);
        sql_add(&conditions, "%R%R", i > 0 ? " OR " : "", condition);
    }
    const char *query = sql_format(db, &arena, "SELECT CASE%R END, %R %R WHERE %R", sql_finish(&numbering, &arena),
                                   filter_sql_select_list(db, &mapped, &input, &arena),
                                   filter_sql_from(db, &mapped, &input, &arena), sql_finish(&conditions, &arena));
    return db->driver->sql->scan(db, query, columns, table->column_count + 1, mapping->encoding, &collector->sink,
                                 err) ||
           error_wrap(err, "looking up rows in target table %s", table->label);
}

bool target_lookup_rows(struct context *context, size_t member, struct row_lookup *const *lookups, size_t count,
                        struct arena *arena, struct error *err)
{
    const struct mapping *mapping = &context->table_map.mappings[member];
    bool ok = true;
    for (size_t done = 0; ok && done < count; done += KEYS_PER_QUERY) {
        struct collector collector = {{.take = take_row}, lookups + done, mapping->target->column_count, arena};
        ok =
            run_query(context, mapping, &collector, count - done < KEYS_PER_QUERY ? count - done : KEYS_PER_QUERY, err);
    }
    return ok;
}

bool target_lookup_differs(const struct context *context, size_t member, const struct value *before,
                           const struct value *found)
{
    const struct mapping *mapping = &context->table_map.mappings[member];
    SCOPED(buffer_free) struct buffer expected = {0};
    SCOPED(buffer_free) struct buffer actual = {0};
    bool has_image = false;
    for (const struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count;
         column++) {
        const struct value *value = &before[column->index];
        if (!column->is_key && mapped_column_identifies(column) && value->tag != VALUE_ABSENT) {
            enum canonical_form form = canonical_form_of(context->db.source, context->db.target, column);
            canonical_add(form, value, &expected);
            canonical_add(form, &found[column->target - mapping->target->columns], &actual);
            has_image |= value_has_data(value);
        }
    }
    return has_image && (expected.length != actual.length || memcmp(expected.bytes, actual.bytes, actual.length) != 0);
}
