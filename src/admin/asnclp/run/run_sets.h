/* Runs the tasks about sets. */
#pragma once

#include "admin/asnclp/run/runner.h"

MUST_CHECK bool run_sets_create(struct runner *runner, struct error *err);
MUST_CHECK bool run_sets_alter(struct runner *runner, struct error *err);
MUST_CHECK bool run_sets_drop(struct runner *runner, struct error *err);
