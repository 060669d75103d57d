/* Reads and adds PostgreSQL's counters and constraints. */
#pragma once

#include "db/constraints.h"

extern const struct constraint_driver pg_constraint_driver;
