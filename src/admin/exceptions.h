/* Lists a set's exceptions, and plans what is to become of the one that it has stopped at. */
#ifndef SPILLWAY_ADMIN_EXCEPTIONS_H
#define SPILLWAY_ADMIN_EXCEPTIONS_H

#include <jansson.h>

#include "admin/sets.h"
#include "catalog/exceptions.h"

/* Appends the latest `most` to the array. */
MUST_CHECK bool admin_exceptions(struct admin *admin, const struct set_name *name, size_t most, json_t *list,
                                 struct error *err);
/* OUTCOME_STOPPED has the change tried again as it is. */
MUST_CHECK bool admin_exception_decide(struct admin *admin, const struct set_name *name,
                                       enum exception_outcome decision, struct error *err);

#endif
