/* DO blocks, which make up for the statements that have no IF EXISTS or IF NOT EXISTS. */
#pragma once

#include "base/memory.h"

/* Runs the statements and ignores `errors`, which are PL/pgSQL's condition names joined by OR. */
const char *do_block_ignoring(const char *errors, const char *statements, struct arena *arena);
/*
 * Ignores missing objects. The driver's tables are dropped with the last log, which a plan file may have done already.
 */
const char *do_block_unless_gone(const char *statements, struct arena *arena);
const char *do_block_if(const char *condition, const char *statements, struct arena *arena);
