/* Runs a plan file that was read from disk, statement by statement, in the order in which it is written. */
#pragma once

#include "define/plan_file/plan_file.h"

/* Connects to and checks every server first. A dry run stops there. */
MUST_CHECK bool plan_file_run(const struct plan_file *plan_file, bool dry_run, struct error *err);
