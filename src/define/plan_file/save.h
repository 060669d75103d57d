/* Saves a plan file to disk. */
#pragma once

#include "define/plan_file/plan_file.h"

/* Writes the whole plan and, if it has several servers, a file for each beside it. */
MUST_CHECK bool plan_file_save(const struct plan_file *plan_file, const char *path, struct error *err);
