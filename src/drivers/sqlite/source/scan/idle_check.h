/* Finds out cheaply that a change scan would have nothing to record. */
#pragma once

#include "drivers/sqlite/source/scan/state.h"

/* Finds out without the journal's write lock that there is nothing to do. */
MUST_CHECK bool sqlite_idle_check_scan(struct change_scan *scan, bool *idle, struct error *err);
/*
 * Appends an empty entry if the journal has all that the file has, which is known without inspecting any table. Returns
 * false if it takes a scan to tell. That scan also reports any error.
 */
MUST_CHECK bool sqlite_idle_check_mark(struct sqlite_db *application, struct journal_entry *entry);
