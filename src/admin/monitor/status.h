/* Reports the sets, sources and logs of a database as JSON. The caller owns each result. */
#pragma once

#include <jansson.h>

#include "define/session.h"

enum status_depth {
    STATUS_OF_DEFINITIONS,
    STATUS_OF_HEALTH /* also queries each set's source, if that can be reached */
};

/* {"sets", "sources", "logs", "readers", "queues", "capture"}: everything that the database takes part in. */
MUST_CHECK bool status_report(struct session *session, const char *database, enum status_depth depth, json_t **report,
                              struct error *err);
json_t *status_diagnostics(const struct diagnostics *diagnostics);
