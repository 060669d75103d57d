/* A MySQL view refers to tables and columns by their names, so it must be defined again when one is renamed. */
#pragma once

#include "db/db.h"

MUST_CHECK bool my_list_renamed_views(struct db *db, const struct renaming *renaming, struct arena *arena,
                                      struct view_edit **edits, size_t *count, struct error *err);
