/* Makes a target ready to take its source's place. */
#pragma once

#include "admin/operate/verify_sets.h"

/* Adds `carried` and `left` to the report, and runs verify_sets unless the plan is only shown or saved. */
MUST_CHECK bool cut_over_run(struct session *session, const struct verify_request *request, json_t *report,
                             struct error *err);
