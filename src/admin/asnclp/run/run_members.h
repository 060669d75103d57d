/* Runs the tasks about members. */
#pragma once

#include "admin/asnclp/run/runner.h"

MUST_CHECK bool run_members_create(struct runner *runner, struct error *err);
MUST_CHECK bool run_members_drop(struct runner *runner, struct error *err);
