/* Lists a database's tables and events, and a set's Apply trail. Each function appends to a JSON list. */
#pragma once

#include "base/format/json.h"
#include "define/set/sets.h"

/* The application's tables and views, with their columns. */
MUST_CHECK bool listings_tables(struct session *session, const char *database, json_t *list, struct error *err);
/* The latest rows of the set's Apply trail, the earliest first. */
MUST_CHECK bool listings_trail(struct session *session, const struct set_name *name, size_t most, json_t *list,
                               struct error *err);
/* The control server's events, the earliest first. */
MUST_CHECK bool listings_events(struct session *session, const char *database, json_t *list, struct error *err);
