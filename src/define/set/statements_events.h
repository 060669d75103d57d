/* Plans a set's SQL statements, and the events that start its cycles. */
#pragma once

#include "define/set/sets.h"

/* Fails unless the statement can run at its server. The site is connected. */
MUST_CHECK bool set_statement_plan(struct session *session, const struct set_site *site,
                                   const struct set_statement *statement, struct error *err);
/* Assigns the statement the set's next number. */
MUST_CHECK bool set_statement_add(struct session *session, const struct set_name *name, struct set_statement *statement,
                                  struct error *err);
MUST_CHECK bool set_statement_drop(struct session *session, const struct set_name *name, const char *number,
                                   struct error *err);
MUST_CHECK bool set_event_post(struct session *session, const char *control, const struct event *event,
                               struct error *err);
