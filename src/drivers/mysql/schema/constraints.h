/* Reads and adds MySQL's counters and constraints. */
#pragma once

#include "db/constraints.h"

extern const struct constraint_driver my_constraint_driver;
