/*
 * Follows changes to the defaults and the expressions of columns, where those are copied. The key "defaults" in the
 * table's record has each source column's as it was last followed, by the column's name.
 */
#pragma once

#include "define/ddl/objects/object_record.h"

/* A generated column that no longer computes the source's values is redefined, or becomes an ordinary one. */
MUST_CHECK bool follow_defaults_loosen(struct object_records *records, struct object_record *record, struct error *err);
bool follow_defaults_is_pending(const struct object_records *records, const struct object_record *record);
MUST_CHECK bool follow_defaults_tighten(struct object_records *records, struct object_record *record,
                                        struct error *err);
/* Plans to take the column's expression, default or identity away. The source's default is set again later. */
void follow_defaults_plan_release(const struct object_records *records, struct object_record *record,
                                  const struct table *table, const struct column *column, struct plan *plan);
