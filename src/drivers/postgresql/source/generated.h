/* Computes generated columns. The WAL stream leaves out all of them before version 18, and the virtual ones since. */
#pragma once

#include "drivers/postgresql/query.h"
#include "drivers/postgresql/source/pgoutput.h"

/*
 * Fills in the generated columns of the batch's changes from `first` on. *evaluator is a connection to the database of
 * `like`, opened when first needed.
 */
MUST_CHECK bool pg_compute_generated(const struct db *like, struct db **evaluator, const struct pgoutput *decoder,
                                     struct batch *batch, size_t first, struct error *err);
