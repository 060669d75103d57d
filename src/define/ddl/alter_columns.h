/* Alters a target table's columns, one at a time. */
#pragma once

#include "define/ddl/alter_state.h"

/* Renames and drops columns. */
MUST_CHECK bool alter_columns_move(struct alter_state *state, struct error *err);
/* Adds and retypes them. That includes changes of an interrupted run which the source has since taken back. */
MUST_CHECK bool alter_columns_fix(struct alter_state *state, struct error *err);
