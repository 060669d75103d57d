/* The types of a feed's fields, and their values in the model's terms. */
#pragma once

#include "drivers/feed/document.h"
#include "model/table.h"

#define FEED_TYPE_NAMES "integer, real, decimal(P,S), boolean, text, text(N), blob, date, time, timestamp, timestamptz"

/* Fills in all of the column that follows from its type. False if there is no such type. */
bool feed_type_parse(const char *type, struct arena *arena, struct column *column);
/*
 * Returns why the column cannot have the value, or NULL. `line` is the text that it was parsed from. Equal values get
 * equal bytes however they were spelled, since keys are matched by those.
 */
const char *feed_value_read(const json_t *json, struct cursor line, const struct column *column, struct arena *arena,
                            struct value *value);
