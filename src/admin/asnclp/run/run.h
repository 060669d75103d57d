/* Runs a script's tasks in order, or gathers them into one deferred plan. */
#pragma once

#include "admin/asnclp/script.h"

MUST_CHECK bool run_script(const struct asnclp_script *script, struct session *session, struct error *err);
