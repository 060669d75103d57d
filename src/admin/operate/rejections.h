/* Lists and clears the record of the replica's changes that the master has rejected. */
#pragma once

#include "db/value/value_json.h"
#include "define/set/sets.h"

/* Appends the latest `most` rejected rows to the list, oldest first. */
MUST_CHECK bool rejections_list(struct session *session, const struct set_name *name, size_t most, json_t *list,
                                struct error *err);
/* `starting` and `through` are the values of --starting and --through, or NULL. */
MUST_CHECK bool rejections_clear(struct session *session, const struct set_name *name, const char *starting,
                                 const char *through, struct error *err);
