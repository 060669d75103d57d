/*
 * The target role. Foreign keys are switched off for the session; triggers cannot be. Nothing here uses DDL or TRUNCATE
 * on a real table inside a transaction, since either would commit it.
 */
#pragma once

#include "db/db.h"

extern const struct target_driver my_target_driver;
