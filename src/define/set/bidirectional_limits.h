/* The features that a set of replicas cannot use. Commands reject them, and Apply stops at them. */
#pragma once

#include "catalog/sets.h"
#include "mapping/projection.h"

/* Each check fails with the reason, and accepts either direction. */
MUST_CHECK bool bidirectional_limits_check_set(const struct set *set, size_t statement_count, struct error *err);
/* Either all of a set's members are replicas or none is, and no two replicas may share a source table. */
MUST_CHECK bool bidirectional_limits_check_members(const struct member *member, const struct member *others,
                                                   size_t count, struct error *err);
MUST_CHECK bool bidirectional_limits_check_projection(const struct projection *projection, struct error *err);
/* For the table at either end. */
MUST_CHECK bool bidirectional_limits_check_table(const struct table *table, struct error *err);
