/* A SQLite file as a target. */
#pragma once

#include "db/driver.h"

extern const struct target_driver sqlite_target;

/* Moves deferred rows into their tables. A unique constraint that they still violate is an error. */
MUST_CHECK bool sqlite_target_flush_deferred(struct target *target, struct error *err);
