/* Runs the tasks about control tables and registrations. */
#pragma once

#include "admin/asnclp/run/runner.h"

MUST_CHECK bool run_sources_create_control_tables(struct runner *runner, struct error *err);
MUST_CHECK bool run_sources_drop_control_tables(struct runner *runner, struct error *err);
MUST_CHECK bool run_sources_create(struct runner *runner, struct error *err);
MUST_CHECK bool run_sources_drop(struct runner *runner, struct error *err);
