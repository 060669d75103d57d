/* Writes a plan file as text. */
#pragma once

#include "define/plan_file/plan_file.h"

/* If `only` is not NULL, prints just that server's statements, in a form that its engine's client can run. */
void plan_file_print(const struct plan_file *plan_file, const struct plan_file_server *only, FILE *out);
/* Prints what a parsed file would do, and where. */
void plan_file_list(const struct plan_file *plan_file, FILE *out);
