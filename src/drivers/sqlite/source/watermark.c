#include "drivers/sqlite/source/watermark.h"

#include <inttypes.h>

#include "base/clock.h"
#include "drivers/sqlite/source/journal.h"
#include "drivers/sqlite/source/recovery.h"
#include "drivers/sqlite/source/triggers.h"
#include "drivers/sqlite/statement.h"

struct watermark {
    int64_t taken_at;
    struct ring_position place; /* zero if there was no ring */
};

bool sqlite_ring_head(struct sqlite_db *application, struct ring_position *head, struct error *err)
{
    int64_t row[2] = {0};
    bool ok = sqlite_query_numbers(application, "SELECT id, nonce FROM main." RING_TABLE " ORDER BY id DESC LIMIT 1",
                                   NO_NUMBERS, INTO(row), err);
    *head = (struct ring_position){row[0], row[1]};
    return ok;
}

bool sqlite_ring_find(struct sqlite_db *application, struct ring_position place, enum ring_continuity *continuity,
                      struct error *err)
{
    int64_t row[2] = {0};
    bool ok = sqlite_query_numbers(application,
                                   "SELECT EXISTS (SELECT 1 FROM main." RING_TABLE " WHERE id = ?1 AND nonce = ?2),"
                                   " (SELECT min(id) FROM main." RING_TABLE ") <= ?1",
                                   NUMBERS(place.id, place.nonce), INTO(row), err);
    *continuity = row[0] != 0 ? RING_CONTINUES : row[1] != 0 ? RING_REWOUND : RING_TRIMMED;
    return ok;
}

bool sqlite_watermark_note_rewind(struct sqlite_db *journal, struct ring_position lost, struct error *err)
{
    return sqlite_query_numbers(journal, "INSERT INTO rewind VALUES (?, ?, ?)",
                                NUMBERS(clock_utc(), lost.id, lost.nonce), NO_NUMBERS, err);
}

/* The journal may know of lost ring rows after the watermark, whose changes the target may also have received. */
static bool find_lost_entry(const struct db *db, int64_t since, struct ring_position *lost, struct error *err)
{
    struct sqlite_db *journal = NULL;
    int64_t row[2] = {0};
    bool ok = sqlite_journal_open(db, false, &journal, err)
                  ? sqlite_query_numbers(journal,
                                         "SELECT ring_id, ring_nonce FROM rewind WHERE noticed_at > ? ORDER BY rowid",
                                         NUMBERS(since), INTO(row), err)
                  : err->kind == ERROR_GAP;
    sqlite_disconnect(journal);
    *lost = (struct ring_position){row[0], row[1]};
    return ok;
}

static struct watermark parse(const char *text)
{
    char *rest = NULL;
    struct watermark watermark = {.taken_at = strtoll(text, &rest, 10)};
    watermark.place.id = strtoll(rest, &rest, 10);
    watermark.place.nonce = strtoll(rest, NULL, 10);
    return watermark;
}

/* A migration tool may drop our tables, but it leaves our triggers and our view. */
static bool check_without_ring(struct db *db, struct arena *arena, struct error *err)
{
    struct objects objects;
    return sqlite_read_objects(sqlite_of(db), NULL, arena, &objects, err) &&
           (sqlite_recovery_is_source(objects) ||
            sqlite_find_table(objects, control_schema_table(db, IDENTITY_TABLE, arena)) != NULL ||
            error_set(
                err, ERROR_REWOUND,
                "%s is another database than the one that was replicated, or a backup from before replication began",
                db->label));
}

static bool check_ring(struct db *db, struct watermark former, bool needs_proof, struct error *err)
{
    struct ring_position lost = {0};
    enum ring_continuity continuity = RING_CONTINUES;
    if (former.place.id == 0) {
        return true;
    }
    if (!find_lost_entry(db, former.taken_at, &lost, err) ||
        !sqlite_ring_find(sqlite_of(db), lost.id > former.place.id ? lost : former.place, &continuity, err)) {
        return false;
    }
    return continuity == RING_CONTINUES || (continuity == RING_TRIMMED && !needs_proof && lost.id == 0) ||
           error_set(err, ERROR_REWOUND, "%s has gone back in time, as after a restore: it lacks changes that it had",
                     db->label);
}

bool sqlite_watermark_read(struct db *db, const char *former, bool needs_proof, struct arena *arena,
                           const char **present, struct error *err)
{
    struct watermark next = {.taken_at = clock_utc()};
    bool has_ring = false;
    bool ok = db_begin(db, DB_READ, err) && sqlite_has_table(sqlite_of(db), RING_TABLE, &has_ring, err) &&
              (former == NULL ||
               (has_ring ? check_ring(db, parse(former), needs_proof, err) : check_without_ring(db, arena, err))) &&
              (!has_ring || sqlite_ring_head(sqlite_of(db), &next.place, err));
    *present = arena_format(arena, "%" PRId64 " %" PRId64 " %" PRId64, next.taken_at, next.place.id, next.place.nonce);
    return db_end(db, ok, err);
}
