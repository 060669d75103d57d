/* Lists a set's exceptions, and records the operator's decision on the one that stopped the set. */
#pragma once

#include <jansson.h>

#include "catalog/exceptions.h"
#include "define/set/sets.h"

/* Appends the latest `most` exceptions to the list. */
MUST_CHECK bool exceptions_list(struct session *session, const struct set_name *name, size_t most, json_t *list,
                                struct error *err);
/* EXCEPTION_STOPPED retries the change. If `id` is given, the set must be stopped at the exception with that id. */
MUST_CHECK bool exceptions_decide(struct session *session, const struct set_name *name, const char *id,
                                  enum exception_outcome decision, struct error *err);
