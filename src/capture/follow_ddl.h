/*
 * Brings a registration up to date with its table's schema, and with it the changes that wait in the CD table and in
 * queues. Capture does this before it reads on, and so does whoever needs the registration sooner.
 */
#pragma once

#include "catalog/sources.h"
#include "db/plan.h"

#define FOLLOW_DDL_LOCK_NAME "structure"

/*
 * Plans nothing if the registration is current, or if its changes cannot be converted. Otherwise changes *registration
 * to what the plan makes of it. The tables must have been described after the registration was read.
 */
MUST_CHECK bool follow_ddl_plan(struct db *capture, const struct registrations *registrations,
                                const struct schema *tables, struct registration *registration, struct plan *plan,
                                struct error *err);
/* Keeps others from following DDL at the source, until *holder is closed. */
MUST_CHECK bool follow_ddl_lock(struct db *source, struct db **holder, struct error *err);
/* If any registration is behind these tables, brings all up to date, and fails with ERROR_RESTART. */
MUST_CHECK bool follow_ddl(struct db *source, struct db *capture, const struct schema *tables, struct error *err);
/* False if the table's columns only look like those that the registration was last brought up to date with. */
bool registration_is_current(const struct registration *registration, const struct table *table, struct arena *arena);
