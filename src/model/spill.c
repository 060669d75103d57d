#include "model/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    WRITE_SIZE = 256 * 1024
};

/* /tmp is often held in memory, which would defeat the purpose. */
static const char *directory(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen != NULL && chosen[0] != '\0' ? chosen : "/var/tmp";
}

static bool fail(const char *doing, struct error *err)
{
    error_set(err, ERROR_RETRY, "cannot %s a spill file in %s: %s", doing, directory(), strerror(errno));
    return error_hint(err, "set TMPDIR to a directory with free space");
}

static bool create(struct spill *spill, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    char *path = arena_format(&arena, "%s/spillway-XXXXXX", directory());
    spill->descriptor = mkostemp(path, O_CLOEXEC);
    return (spill->descriptor >= 0 && unlink(path) == 0) || fail("create", err);
}

bool spill_append(struct spill *spill, const void *bytes, size_t length, struct error *err)
{
    if (spill->descriptor < 0 && !create(spill, err)) {
        return false;
    }
    for (size_t done = 0; done < length;) {
        ssize_t written = pwrite(spill->descriptor, (const char *)bytes + done, length - done, spill->end);
        if (written < 0) {
            return fail("write", err);
        }
        done += (size_t)written;
        spill->end += written;
    }
    return true;
}

bool spill_fetch(const struct spill *spill, struct spill_extent extent, char *bytes, struct error *err)
{
    for (size_t done = 0; done < extent.length;) {
        ssize_t got = pread(spill->descriptor, bytes + done, extent.length - done, extent.offset + (int64_t)done);
        if (got <= 0) {
            return fail("read", err);
        }
        done += (size_t)got;
    }
    return true;
}

bool spill_write(struct spill *spill, const struct source_table *source_tables, struct batch *batch,
                 struct spill_extent *extent, struct error *err)
{
    struct buffer bytes = {0};
    int64_t start = spill->end;
    bool ok = true;
    for (size_t i = 0; ok && i < batch->count; i++) {
        const struct change *change = &batch->changes[i];
        change_encode(change, i > 0 ? change - 1 : NULL, source_tables[change->source_table].table->column_count,
                      &bytes);
        if (bytes.length >= WRITE_SIZE || i + 1 == batch->count) {
            ok = spill_append(spill, bytes.bytes, bytes.length, err);
            bytes.length = 0;
        }
    }
    buffer_free(&bytes);
    if (!ok) {
        spill->end = start;
        return false;
    }
    *extent = (struct spill_extent){start, (size_t)(spill->end - start)};
    struct batch emptied = *batch;
    batch_free(batch);
    *batch = (struct batch){.budget = emptied.budget,
                            .continuation = emptied.continuation,
                            .unfinished = emptied.unfinished,
                            .prompt = emptied.prompt,
                            .position = emptied.position};
    return true;
}

bool spill_read(const struct spill *spill, struct spill_extent extent, const struct source_table *source_tables,
                size_t source_table_count, struct batch *batch, struct error *err)
{
    char *bytes = arena_take(&batch->arena, extent.length);
    if (!spill_fetch(spill, extent, bytes, err)) {
        return false;
    }
    (void)fallocate(spill->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, extent.offset, (off_t)extent.length);
    struct cursor in = cursor_over(bytes, extent.length);
    return changes_decode(&in, source_tables, source_table_count, batch) ||
           error_set(err, ERROR_RETRY, "a spill file was damaged");
}

void spill_close(struct spill *spill)
{
    if (spill->descriptor >= 0) {
        close(spill->descriptor);
    }
    *spill = (struct spill){.descriptor = -1};
}
