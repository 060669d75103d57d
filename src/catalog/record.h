/* Reads the columns of a control table's row in turn, and notes the first that someone has edited into nonsense. */
#ifndef SPILLWAY_CATALOG_RECORD_H
#define SPILLWAY_CATALOG_RECORD_H

#include "db/db.h"

struct fault {
    const char *message; /* NULL if there is none */
    const char *hint;
};

struct record {
    const struct result *rows;
    size_t row;
    size_t next;
    const char *place; /* which row of which table this is */
    struct arena *arena;
    struct fault *fault;
};

/* Notes that the column which was read last is wrong, and what it must be. */
void record_object(struct record *record, const char *column, const char *expected);
const struct value *record_value(struct record *record);
/* NULL if it is NULL or empty. */
const char *record_optional_text(struct record *record);
/* Never NULL. */
const char *record_text(struct record *record, const char *column);
int64_t record_integer(struct record *record, const char *column, int64_t least, int64_t most);
/* One of the letters, which are capitals; the first if it is none of them. */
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

#endif
