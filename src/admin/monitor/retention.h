/* Whether a source, its CD tables and its queues still hold the changes that a set has yet to apply. */
#pragma once

#include "catalog/members.h"
#include "catalog/servers.h"
#include "catalog/sources.h"

/* A one-way set, or one direction of a two-way set. */
struct direction {
    const struct set *set;
    struct member *members;
    size_t member_count;
};

/* What one source retains, for all its sets. The caller sets the two connections. */
struct retention {
    struct db *data;
    struct db *capture;
    struct registrations registrations;
    struct result readers;
    struct log_state *logs;
    size_t log_count;
};

MUST_CHECK bool retention_read(struct retention *retention, struct arena *arena, struct error *err);
/* NULL if the source has no log of that name. */
const struct log_state *retention_find_log(const struct retention *retention, const char *name);
/* Assumes that an unreachable broker has lost nothing. */
MUST_CHECK bool retention_check(const struct retention *retention, const struct servers *servers,
                                const struct direction *direction, bool *is_lost, struct error *err);
