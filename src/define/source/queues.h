/* Checks, configures and drops the queues of a source. */
#pragma once

#include "define/set/sets.h"

/* Fails unless the queue's broker can be reached. Does nothing for another route, or for a plan that is not run. */
MUST_CHECK bool queue_check(struct session *session, const char *route, struct error *err);
/* Plans to store the stream limits in a URL from the command line. Does nothing unless the URL is a queue's. */
void queue_plan_limits(struct session *session, const struct source_site *source, const char *url);
/* Plans to stop publishing the member's table, unless another member of the queue needs it. */
MUST_CHECK bool queue_plan_unpublish(struct session *session, const struct set_site *site, const struct member *member,
                                     struct error *err);
/* Drops the log and stream of each queue that is read only by the ibmsnap_pruncntl rows matching `leaving`. */
MUST_CHECK bool queues_drop_unread(struct session *session, const struct source_site *source, const char *leaving,
                                   struct error *err);
