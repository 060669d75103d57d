/* A set's rows in the source's ibmsnap_pruncntl, which say what the source has to keep for it. */
#pragma once

#include "apply/core/context.h"

MUST_CHECK bool subscription_read_registrations(struct context *context, struct error *err);
/* Gives each table that is not loaded a row with this synchpoint. */
MUST_CHECK bool subscription_request_loads(struct context *context, const struct sequence *synchpoint,
                                           struct error *err);
/* The condition that picks the member's row. */
const char *subscription_condition(struct context *context, const struct member *member);
/* Records that the row belongs to the member's present definition. */
MUST_CHECK bool subscription_renew(struct context *context, size_t member, struct error *err);
