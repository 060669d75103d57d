/* Runs the tasks about a set's SQL statements. */
#pragma once

#include "admin/asnclp/run/runner.h"

MUST_CHECK bool run_statements_create(struct runner *runner, struct error *err);
MUST_CHECK bool run_statements_drop(struct runner *runner, struct error *err);
