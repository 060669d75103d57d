/* Names, creates and drops replication slots. */
#pragma once

#include "drivers/postgresql/query.h"

/* A format that takes the name of a slot, and drops the slot if it exists. */
#define PG_DROP_SLOT                                                                                                   \
    PG_AS_LOGIN_ROLE "SELECT pg_catalog.pg_drop_replication_slot(slot_name) FROM pg_catalog.pg_replication_slots "     \
                     "WHERE slot_name = %S"

/* Slots belong to the whole server, so the name also holds the database's number. */
const char *pg_slot_name(struct db *db, const char *log, struct arena *arena);
/* Creates a slot on a replication connection. The result holds the slot's name, consistent point and snapshot. */
MUST_CHECK bool pg_slot_create(struct db *replication, const char *name, bool temporary, struct arena *arena,
                               struct result *result, struct error *err);
