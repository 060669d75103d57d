/* Reads and adds SQLite's counters and constraints. */
#pragma once

#include "db/constraints.h"

extern const struct constraint_driver sqlite_constraint_driver;
