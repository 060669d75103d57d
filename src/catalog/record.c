#include "catalog/record.h"

#include <ctype.h>
#include <strings.h>

#include "base/clock.h"

void record_reject(struct record *record, const char *column, const char *expected)
{
    if (record->fault->message != NULL) {
        return;
    }
    SCOPED(buffer_free) struct buffer shown = {0};
    value_describe(result_value(record->rows, record->row, record->next - 1), &shown);
    *record->fault = (struct fault){arena_format(record->arena, "column %s is %s in the row of %s", column,
                                                 buffer_text(&shown), record->description),
                                    arena_format(record->arena, "update that row: %s must be %s", column, expected)};
}

const struct value *record_value(struct record *record)
{
    return result_value(record->rows, record->row, record->next++);
}

const char *record_optional_text(struct record *record)
{
    const char *text = result_text(record->rows, record->row, record->next++);
    return text != NULL && text[strspn(text, " ")] != '\0' ? text : NULL;
}

const char *record_text(struct record *record, const char *column)
{
    const char *text = result_text(record->rows, record->row, record->next++);
    if (text == NULL || text[0] == '\0') {
        record_reject(record, column, "text that is not empty");
    }
    return text != NULL ? text : "";
}

int64_t record_integer(struct record *record, const char *column, int64_t least, int64_t most)
{
    const struct value *value = record_value(record);
    if (value->tag != VALUE_INTEGER || value->integer < least || value->integer > most) {
        record_reject(record, column,
                      most == INT64_MAX
                          ? "a whole number"
                          : arena_format(record->arena, "a whole number from %d to %d", (int)least, (int)most));
        return most;
    }
    return value->integer;
}

char record_letter(struct record *record, const char *column, const char *letters)
{
    const char *text = record_optional_text(record);
    const char *found = text != NULL && text[1] == '\0' ? strchr(letters, toupper((unsigned char)text[0])) : NULL;
    if (found == NULL) {
        struct buffer list = {0};
        for (const char *at = letters; *at != '\0'; at++) {
            buffer_add_format(&list, "%s%c", at == letters ? "" : at[1] != '\0' ? ", " : " or ", *at);
        }
        record_reject(record, column, buffer_finish(&list, record->arena));
    }
    return *(found != NULL ? found : letters);
}

size_t record_word(struct record *record, const char *column, const char *const *words)
{
    const char *text = record_optional_text(record);
    struct buffer list = {0};
    for (size_t i = 0; words[i] != NULL; i++) {
        if (text != NULL && strcasecmp(text, words[i]) == 0) {
            buffer_free(&list);
            return i;
        }
        buffer_add_format(&list, "%s%s", i == 0 ? "" : words[i + 1] != NULL ? ", " : " or ", words[i]);
    }
    record_reject(record, column, buffer_finish(&list, record->arena));
    return 0;
}

int64_t record_minutes(struct record *record, const char *column)
{
    double minutes = 0;
    bool is_number = result_real(record->rows, record->row, record->next, &minutes);
    if (value_has_data(record_value(record)) && !(is_number && minutes >= 0 && minutes < 1e10)) {
        record_reject(record, column, "NULL or a number of minutes, at least 0");
        return 0;
    }
    return (int64_t)(minutes * MINUTE + 0.5);
}

int64_t record_time(struct record *record, const char *column)
{
    int64_t moment = text_parse_time(result_text(record->rows, record->row, record->next));
    if (value_has_data(record_value(record)) && moment == 0) {
        record_reject(record, column, "a time in UTC, such as 2026-01-31 18:00:00");
    }
    return moment;
}

bool fault_require_none(const struct fault *fault, struct error *err)
{
    if (fault->message == NULL) {
        return true;
    }
    error_set(err, ERROR_STOP, "%s", fault->message);
    return error_hint(err, "%s", fault->hint);
}
