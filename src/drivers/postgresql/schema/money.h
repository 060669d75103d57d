/*
 * Converts the type money, a count of the smallest units to which lc_monetary gives a scale and a format. Our sessions
 * format it as locale C does if that has the right scale, and as the database does otherwise.
 */
#pragma once

#include "model/table.h"

/* Whether the column is money, or an array of money, in a format other than the dollars of locale C. */
bool pg_money_is_local(const struct column *column);
/* Rewrites the amounts as plain numbers. */
struct value pg_money_to_numbers(const struct column *column, const char *text, size_t length, struct arena *arena);
