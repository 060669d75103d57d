/* Converts a CD table, with the changes that wait in it, to the new schema of its source table. */
#pragma once

#include "capture/staging/cd_table.h"
#include "model/column_diff.h"

/*
 * The caller goes on to update the registration in the same transaction. If this gives `new` another CD table, the
 * caller also drops the old one.
 */
MUST_CHECK bool cd_conversion_plan(struct db *capture, const struct registration *old, struct registration *new,
                                   const struct column_diff *change, struct plan *plan, struct error *err);
