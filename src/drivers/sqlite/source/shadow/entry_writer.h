/*
 * Writing a journal entry. Each part of an entry holds changes of one table. A change is the operation's letter, then
 * the whole old row and the whole new row, where they exist. All gaps and deletes come before all updates and inserts.
 *
 * part.table_id is the hash of the table's name. part.signature is the serial of the rows' layout, or its negative for
 * a gap. Format 1 wrote the table's signature there, or 0 for a gap.
 */
#pragma once

#include "drivers/sqlite/source/journal.h"
#include "drivers/sqlite/source/shadow/shadow.h"

struct entry_writer {
    struct sqlite_db *journal;
    struct journal_entry entry;
    int64_t part_count;
};

/* Creates the connection's temporary tables. Outside a transaction. */
MUST_CHECK bool sqlite_entry_writer_set_up(struct sqlite_db *journal, struct error *err);
MUST_CHECK bool sqlite_entry_writer_add_gap(struct entry_writer *writer, const char *table, int64_t serial,
                                            struct error *err);
/* Adds a part with no changes, so that readers learn of the layout at once. */
MUST_CHECK bool sqlite_entry_writer_add_layout(struct entry_writer *writer, const struct layout *layout,
                                               struct error *err);
/* Adds the changes that lead from the touched rows' earlier states to the shadow. */
MUST_CHECK bool sqlite_entry_writer_add_changes(struct entry_writer *writer, struct shadow *shadow, struct error *err);
