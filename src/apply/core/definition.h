/* A set's definition in the control tables, and whether the definition has changed since it was read. */
#pragma once

#include "base/pacing.h"
#include "catalog/members.h"

struct definition_key {
    const char *qualifier;
    const char *name;
    bool is_to_master; /* the direction from a set's replicas to their master */
};

struct definition {
    struct definition_key key;
    bool is_active; /* otherwise nothing below is set */
    struct set set;
    struct member *members;
    size_t member_count;
    struct set_statements statements;
    uint64_t digest; /* of all that Apply does not write itself; 0 if the definition is invalid */
    struct throttle checks;
};

/* Also turns a request for a full refresh into a new generation, so that a kill cannot repeat the refresh. */
MUST_CHECK bool definition_read(struct definition *definition, struct db *control, struct arena *arena,
                                struct error *err);
/* Fails with ERROR_RESTART if the definition has changed. Unless `at_once`, a large one is not read each time. */
MUST_CHECK bool definition_check(struct definition *definition, struct db *control, bool at_once, struct error *err);
/* A hash of the columns in the set's own row that Apply does not write. */
uint64_t definition_hash_set(const struct set *set);

/* The interval between two readings grows with their bytes. */
extern const struct throttle_policy definition_throttle;
