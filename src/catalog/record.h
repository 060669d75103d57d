/* Reads and validates the columns of a control table's row in order, since users may edit the rows by SQL. */
#pragma once

#include "db/db.h"

/* The first invalid column of a row. */
struct fault {
    const char *message; /* NULL if the row is valid */
    const char *hint;
};

struct record {
    const struct result *rows;
    size_t row;
    size_t next;
    const char *description; /* of the row, for messages */
    struct arena *arena;
    struct fault *fault;
};

/* Records that the column just read is invalid, unless an earlier one was. `expected` describes the valid values. */
void record_reject(struct record *record, const char *column, const char *expected);
const struct value *record_value(struct record *record);
/* NULL if the column is NULL or blank. */
const char *record_optional_text(struct record *record);
/* Never NULL. */
const char *record_text(struct record *record, const char *column);
int64_t record_integer(struct record *record, const char *column, int64_t least, int64_t most);
/* One of `letters`, which are capitals. An invalid value gives the first. */
char record_letter(struct record *record, const char *column, const char *letters);
/* The index of one of the words. The list ends with NULL. */
size_t record_word(struct record *record, const char *column, const char *const *words);
/* A number of minutes, in microseconds; 0 for NULL. */
int64_t record_minutes(struct record *record, const char *column);
/* Microseconds since 1970; 0 for NULL. */
int64_t record_time(struct record *record, const char *column);

static inline bool record_flag(struct record *record, const char *column)
{
    return record_letter(record, column, "NY") == 'Y';
}

MUST_CHECK bool fault_require_none(const struct fault *fault, struct error *err);
