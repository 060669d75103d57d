#ifndef SPILLWAY_DRIVERS_POSTGRESQL_GENERATED_H
#define SPILLWAY_DRIVERS_POSTGRESQL_GENERATED_H

#include "drivers/postgresql/connection.h"

/*
 * Gives values to the generated columns that the log left out, in the batch's changes from `first` on, by having the
 * source evaluate their expressions. *evaluator is a connection that is opened like `like` when it is first needed.
 */
MUST_CHECK bool pg_compute_generated(const struct db *like, struct db **evaluator, const struct tap *taps, size_t count,
                                     struct batch *batch, size_t first, struct error *err);

#endif
