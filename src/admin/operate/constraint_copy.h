/* Translates a source table's constraint into the table and column names of its copy. */
#pragma once

#include "admin/operate/set_lookup.h"
#include "db/constraints.h"

/* Whether the member is a plain copy, which could replace its source table. */
bool constraint_copy_applies(const struct member *member);

/* Returns NULL, or the reason why the constraint cannot be translated. */
const char *constraint_copy_translate(const struct set_lookup *lookup, const struct member *member,
                                      const struct constraint *constraint, struct arena *arena,
                                      struct constraint *translated);
/* The target's constraint that is equivalent to the translated one, or NULL. */
const struct constraint *constraint_copy_find_equal(const struct db *target, const struct constraints *constraints,
                                                    const struct constraint *translated);
/* A description for the report. */
const char *constraint_copy_describe(const struct constraint *constraint, struct arena *arena);
