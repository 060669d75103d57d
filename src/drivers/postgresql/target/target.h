/*
 * PostgreSQL as a target. Net changes are written in one of two ways. The fast path (fast_write.c) assumes that the
 * rows are as the changes expect, and deletes, updates and copies straight into each table. The merge (merge.c) assumes
 * nothing: it stages the rows, and one statement then works out what each needs. Foreign keys are checked at the end of
 * a statement, so the merge also handles tables that refer to each other.
 */
#pragma once

#include "db/driver.h"

extern const struct target_driver pg_target_driver;
