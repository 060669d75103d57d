/* Checks how a target's constraints, triggers and privileges affect writing to it. */
#pragma once

#include "db/db.h"

/* Reads a row of `enum trait` for each mapping. `suppressed` says whether session_replication_role is replica. */
MUST_CHECK bool pg_read_traits(struct db *db, const struct mapping *mappings, size_t count, bool suppressed,
                               struct arena *arena, struct result *traits, struct error *err);
enum trait {
    TRAIT_NAME,
    TRAIT_REFERENCED,
    TRAIT_LINKED,
    TRAIT_REPLACEABLE,
    TRAIT_INDEXED,
    TRAIT_CONSTRAINED,
    TRAIT_TRUNCATABLE,
    TRAIT_CASCADES_UPDATES,
    TRAIT_DEFERRABLE,
    TRAIT_WRITABLE,
    TRAIT_ROW_SECURITY,
    TRAIT_TRIGGER,        /* the name of a trigger or rule that would fire */
    TRAIT_TRIGGER_ALWAYS, /* the trigger would fire even under session_replication_role = replica */
    TRAIT_UNSAFE_KEY,     /* the name of an enforced foreign key whose action we cannot keep in step */
    TRAIT_RELATIONS,      /* how many: the table, its partitions, their indexes and TOAST tables */
};
/* Tries to set session_replication_role to replica, which turns off triggers and foreign keys. */
MUST_CHECK bool pg_set_replica_role(struct db *db, bool *allowed, struct error *err);
MUST_CHECK bool pg_check_target(struct db *db, const struct mapping *mappings, size_t count, bool fire_triggers,
                                struct diagnostics *diagnostics, struct error *err);
