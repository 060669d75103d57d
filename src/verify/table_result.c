#include "verify/table_result.h"

#include "base/format/json.h"

enum {
    LONGEST_SHOWN = 1024
};

struct listed_row {
    enum discrepancy discrepancy;
    int64_t count;
    struct value *key; /* the first `width` compared columns */
    size_t width;
    bool *differs; /* for each column, if the row is changed */
};

static const char *const discrepancy_names[] = {"missing", "extra", "changed", "repeated"};

static struct value clipped_copy(struct value value, struct arena *arena)
{
    if (value_has_bytes(&value) && value.length > LONGEST_SHOWN) {
        value.length = LONGEST_SHOWN;
        while (value.tag == VALUE_TEXT && value.length > 0 && (value.bytes[value.length] & 0xc0) == 0x80) {
            value.length--;
        }
    }
    return *row_copy(&value, 1, arena);
}

static void list_row(struct table_result *result, const struct row_difference *difference, struct listed_row row)
{
    const struct compared_table *compared = result->compared;
    enum side side = difference->rows[SIDE_SOURCE] != NULL ? SIDE_SOURCE : SIDE_TARGET;
    SCOPED(arena_free) struct arena scratch = {0};
    row.width = difference->is_keyed ? compared->key_count : compared->column_count;
    row.key = ARENA_NEW(result->arena, struct value, row.width);
    for (size_t i = 0; i < row.width; i++) {
        row.key[i] = clipped_copy(
            row_hash_model_value(result->context, side, compared, i, difference->rows[side], &scratch), result->arena);
    }
    if (row.discrepancy == DISCREPANCY_CHANGED) {
        row.differs = ARENA_NEW(result->arena, bool, compared->column_count);
        for (size_t i = compared->key_count; i < compared->column_count; i++) {
            row.differs[i] = !row_hash_values_agree(result->context, compared, i, difference->rows);
        }
    }
    *ARENA_PUSH(result->arena, result->listed, result->listed_count) = row;
}

void table_result_add(struct table_result *result, const struct row_difference *difference)
{
    int64_t wanted = difference->counts[SIDE_SOURCE];
    int64_t found = difference->counts[SIDE_TARGET];
    struct listed_row row = {found == 0           ? DISCREPANCY_MISSING
                             : wanted == 0        ? DISCREPANCY_EXTRA
                             : wanted + found > 2 ? DISCREPANCY_REPEATED
                                                  : DISCREPANCY_CHANGED,
                             .count = wanted == 0 || found == 0 ? wanted + found : 1};
    result->counts[row.discrepancy] += row.count;
    if (result->listed_count < result->most_listed) {
        list_row(result, difference, row);
    }
}

static json_t *listed_json(const struct compared_table *compared, const struct listed_row *row)
{
    json_t *key = json_object();
    json_t *columns = json_array();
    for (size_t i = 0; i < compared->column_count; i++) {
        json_auto_t *name = json_of_name(compared->columns[i].mapped->target->name);
        if (i < row->width) {
            json_object_set_new(key, json_string_value(name), value_json(&row->key[i]));
        } else if (row->differs != NULL && row->differs[i]) {
            json_array_append(columns, name);
        }
    }
    return json_pack("{ss so sI so}", "kind", discrepancy_names[row->discrepancy], "key", key, "count",
                     (json_int_t)row->count, "columns", columns);
}

static int compare_listed(const void *a, const void *b)
{
    const struct listed_row *left = a;
    const struct listed_row *right = b;
    int order = (left->width > right->width) - (left->width < right->width);
    for (size_t i = 0; order == 0 && i < left->width; i++) {
        order = value_compare(&left->key[i], &right->key[i]);
    }
    return order;
}

static void add_differences(const struct table_result *result, json_t *object)
{
    const struct compared_table *compared = result->compared;
    json_t *rows = json_array();
    json_t *skipped_columns = json_array();
    json_object_set_new(object, "source_rows", json_integer(result->comparison.sums[SIDE_SOURCE].rows));
    json_object_set_new(object, "target_rows", json_integer(result->comparison.sums[SIDE_TARGET].rows));
    json_object_set_new(object, "replaced", json_integer(result->comparison.sums[SIDE_SOURCE].replaced));
    for (size_t i = 0; i < DISCREPANCY_COUNT; i++) {
        json_object_set_new(object, discrepancy_names[i], json_integer(result->counts[i]));
    }
    if (result->listed_count > 0) {
        qsort(result->listed, result->listed_count, sizeof *result->listed, compare_listed);
    }
    for (size_t i = 0; i < result->listed_count; i++) {
        json_array_append_new(rows, listed_json(compared, &result->listed[i]));
    }
    for (size_t i = 0; i < compared->skipped_column_count; i++) {
        json_array_append_new(skipped_columns, json_of_name(compared->skipped_columns[i]));
    }
    json_object_set_new(object, "rows", rows);
    json_object_set_new(object, "columns_not_compared", skipped_columns);
    json_object_set_new(object, "may_lag", json_of_name(result->caveat));
    json_object_set_new(object, "source_rewound", json_boolean(result->context->source_is_rewound));
}

json_t *table_result_json(const struct table_result *result)
{
    static const char *const outcome_names[] = {"skipped", "not loaded", "equal", "different", "repaired"};
    const struct compare_context *context = result->context;
    const struct member *member = result->compared->member;
    json_t *object = json_pack(
        "{so so so ss}", "set", json_of_name(context->set->name), "source",
        json_of_name(db_table_label(context->source, member->source_schema, member->source_name, result->arena)),
        "target",
        json_of_name(db_table_label(context->target, member->target_schema, member->target_name, result->arena)),
        "result", outcome_names[result->outcome]);
    if (result->outcome >= OUTCOME_EQUAL) {
        add_differences(result, object);
    } else {
        json_object_set_new(object, "reason",
                            json_string(result->outcome == OUTCOME_SKIPPED ? result->compared->skip_reason
                                                                           : "its load has not finished"));
    }
    return object;
}
