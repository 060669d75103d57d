#include "drivers/sqlite/source/scan/origin_tag.h"

#include "drivers/sqlite/statement.h"

/* The table in the application's file that has the last tag's nonce; see checkpoint_set_origin. */
#define TAG_TABLE "spillway_position"

bool sqlite_tag_read(struct change_scan *scan, struct error *err)
{
    int64_t row[4] = {0};
    bool ok = sqlite_query_numbers(scan->journal, "SELECT * FROM claim", NO_NUMBERS, INTO(row), err);
    scan->tag = (struct origin_tag){row[0], row[1], {row[2], row[3]}};
    return ok;
}

bool sqlite_tag_store(const struct change_scan *scan, const struct origin_tag *tag, struct error *err)
{
    return sqlite_query_numbers(scan->journal, "INSERT INTO claim VALUES (?, ?, ?, ?)",
                                NUMBERS(tag->origin, tag->nonce, tag->end.id, tag->end.nonce), NO_NUMBERS, err);
}

bool sqlite_tag_delete(struct change_scan *scan, struct error *err)
{
    scan->tag = (struct origin_tag){0};
    return db_run(&scan->journal->db, err, "DELETE FROM claim; DELETE FROM claimed");
}

bool sqlite_tag_has_committed(const struct change_scan *scan, int64_t nonce, bool *has, struct error *err)
{
    int64_t found = 0;
    *has = false;
    bool ok = nonce == 0 ||
              (sqlite_has_table(scan->application, TAG_TABLE, has, err) &&
               (!*has || sqlite_query_numbers(scan->application, "SELECT 1 FROM main." TAG_TABLE " WHERE claim = ?",
                                              NUMBERS(nonce), INTO_ONE(&found), err)));
    *has = found != 0;
    return ok;
}

bool sqlite_tag_record_rows(struct change_scan *scan, struct error *err)
{
    struct sqlite_db *journal = scan->journal;
    struct entry_writer *writer = &scan->writer;
    sqlite3_stmt *rows = NULL;
    bool has_row = false;
    bool ok = sqlite_cached(journal, "SELECT * FROM claimed", &rows, err);
    while (ok && (ok = sqlite_step(journal, rows, &has_row, err)) && has_row) {
        struct shadow *shadow = sqlite_shadow_list_find(&scan->scanner->shadows, sqlite3_column_int64(rows, 0));
        ok = shadow == NULL || shadow->fresh ||
             sqlite_shadow_store_tagged(shadow, sqlite_column(rows, 2), sqlite3_column_int64(rows, 1),
                                        sqlite_column(rows, 3), sqlite_column(rows, 4), err);
    }
    writer->entry.origin = scan->tag.origin;
    ok = ok && sqlite_scan_add_changes(scan, err) && sqlite_tag_delete(scan, err) &&
         (writer->part_count == 0 || sqlite_journal_append(journal, &writer->entry, err));
    writer->part_count = 0;
    return ok && sqlite_journal_next_entry(journal, &writer->entry, err);
}
