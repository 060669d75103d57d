/* Checks a value against a column's size and scale, by rules that hold for every engine. */
#pragma once

#include "model/table.h"

/* A date, a time or both, as PostgreSQL and MySQL print them. */
struct datetime {
    bool has_date;
    bool has_time;
    bool negative;
    int year;
    int month;
    int day;
    int hour;            /* of a duration, any number */
    int fraction_digits; /* without trailing zeros */
    size_t length;       /* without the mark of UTC that may follow */
};

/* False if the text has another form, or another zone. */
bool datetime_parse(const char *text, size_t length, struct datetime *datetime);
/* Whether the date exists in the calendar. */
bool datetime_has_real_date(const struct datetime *datetime);

/* Why a number would be altered or refused by the column's size and scale, or NULL. */
const char *value_limits_check_number(const struct value *value, const struct column *column);
/* The same for the length of text and bytes. */
const char *value_limits_check_length(const struct value *value, const struct column *column);
/* The same for the fraction of a second, in text of any form. */
const char *value_limits_check_fraction(const struct value *value, const struct column *column);
/* Whether a target column that rounds has room for every digit that the source column's values can have. */
bool value_limits_keep_digits(const struct column *target, const struct column *source);
/* The double with the same shortest decimal form as the single. The model carries singles as such doubles. */
double real_of_single(float single);
