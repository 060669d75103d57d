#include "model/mapping.h"

#include "base/text.h"

enum {
    SHOWN_WITHOUT_KEY = 3
};

bool mapping_reject_value(const struct mapping *mapping, const struct mapped_column *column, const struct value *row,
                          const char *reason, struct error *err)
{
    struct buffer text = {0};
    value_describe(&row[column->index], &text);
    buffer_add_text(&text, " in the row with");
    const char *separator = " ";
    for (size_t i = 0; i < mapping->column_count; i++) {
        const struct mapped_column *named = &mapping->columns[i];
        if (mapping->keyed ? named->is_key : i < SHOWN_WITHOUT_KEY) {
            buffer_add_format(&text, "%s%s = ", separator, named->source->name);
            value_describe(&row[named->index], &text);
            separator = ", ";
        }
    }
    error_set(err, ERROR_STOP, "column %s of target table %s cannot hold the value %s: %s", column->target->name,
              mapping->target->label, buffer_text(&text), reason);
    buffer_free(&text);
    bool can_replace = mapping->encoding == ENCODING_MODEL && !mapping->is_two_way && !column->is_key &&
                       !table_refers_with(mapping->source, column->index);
    return error_hint(err,
                      "change the target column's type; or correct the value at the source, then reload the table "
                      "with `spillway member alter CONTROL SET %s --refresh`%s",
                      shell_word(mapping->target->label).text,
                      can_replace ? "; or have such values replaced and counted, with --replace-unfit" : "");
}

bool *mapping_target_columns(const struct mapping *mapping, struct arena *arena)
{
    bool *is_mapped = ARENA_NEW(arena, bool, mapping->target->column_count);
    for (size_t i = 0; i < mapping->column_count; i++) {
        is_mapped[mapping->columns[i].target - mapping->target->columns] = true;
    }
    return is_mapped;
}

bool mapping_row_is_complete(const struct mapping *mapping, const struct value *row)
{
    for (size_t i = 0; i < mapping->column_count; i++) {
        if (row[mapping->columns[i].index].tag == VALUE_ABSENT) {
            return false;
        }
    }
    return true;
}

bool mapping_has_loose_key(const struct mapping *mapping)
{
    bool is_loose = false;
    for (const struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count;
         column++) {
        const struct column *key = column->target;
        is_loose |= column->is_key && (key->loose_equality || !key->built_in || key->kind == KIND_REAL ||
                                       key->form == FORM_DURATION || (key->kind == KIND_DECIMAL && !key->bounded) ||
                                       (key->kind == KIND_OTHER && key->form != FORM_UUID) ||
                                       (key->collation != NULL && key->charset == NULL));
    }
    return is_loose;
}
