#include "define/plan_file/save.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "define/plan_file/print.h"

/* False for a device such as standard output, and for a link to one. */
static bool is_plain_file(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool write_file(const struct plan_file *plan_file, const struct plan_file_server *only, const char *path,
                       struct error *err)
{
    FILE *file = fopen(path, "we");
    if (file != NULL) {
        plan_file_print(plan_file, only, file);
        bool written = !ferror(file);
        if (fclose(file) == 0 && written) {
            return true;
        }
    }
    error_set(err, ERROR_STOP, "cannot write %s: %s", path, strerror(errno));
    if (file != NULL && is_plain_file(path)) {
        (void)unlink(path);
    }
    return error_hint(err, "give --save-sql a file in a directory that you can write to");
}

static const char *path_for(const struct plan_file_server *server, const char *path, bool only_checks,
                            struct arena *arena)
{
    size_t stem = strlen(path);
    stem -= stem > strlen(".sql") && text_equal(path + stem - strlen(".sql"), ".sql") ? strlen(".sql") : 0;
    return arena_format(arena, "%.*s.%s%s%s.sql", (int)stem, path, server->name,
                        server->part == DB_CAPTURE ? ".capture" : "", only_checks ? ".check" : "");
}

/* Orders the servers by their first commits, which is the order for running their files. */
static const struct plan_file_server **servers_in_order(const struct plan_file *plan_file, struct arena *arena)
{
    const struct plan_file_server **order = ARENA_NEW(arena, const struct plan_file_server *, plan_file->server_count);
    bool *listed = ARENA_NEW(arena, bool, plan_file->server_count);
    size_t count = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (const struct plan_file_entry *entry = plan_file->entries; entry < plan_file->entries + plan_file->count;
             entry++) {
            if (!listed[entry->server] && (pass > 0 || entry->action == ENTRY_BEGIN)) {
                listed[entry->server] = true;
                order[count++] = &plan_file->servers[entry->server];
            }
        }
    }
    return order;
}

static bool write_check(const struct plan_file_server *server, const char *path, struct error *err)
{
    struct plan_file_server alone = *server;
    struct plan_file_entry entries[] = {{ENTRY_COMMENT, .text = GUARD_COMMENT}, {ENTRY_SQL, .text = server->check}};
    const struct plan_file plan_file = {
        .servers = &alone, .server_count = 1, .entries = entries, .count = COUNT_OF(entries)};
    return write_file(&plan_file, NULL, path, err);
}

/* A client sees one server, so the later ones are checked by files of their own before the first is changed. */
static bool write_parts(const struct plan_file *plan_file, const char *path, struct arena *arena, struct error *err)
{
    const struct plan_file_server **order = servers_in_order(plan_file, arena);
    const char **written = NULL;
    size_t count = 0;
    const char *list = "";
    for (size_t i = 1; i < 2 * plan_file->server_count; i++) {
        const struct plan_file_server *server = order[i % plan_file->server_count];
        bool only_checks = i < plan_file->server_count;
        if (only_checks && server->check == NULL) {
            continue;
        }
        const char *part = path_for(server, path, only_checks, arena);
        if (!(only_checks ? write_check(server, part, err) : write_file(plan_file, server, part, err))) {
            while (count-- > 0) {
                (void)unlink(written[count]);
            }
            (void)unlink(path);
            return false;
        }
        *ARENA_PUSH(arena, written, count) = part;
        list = arena_format(arena, "%s\n  %s, for %s on %s", list, part, server->driver->dialect.client.name,
                            server->location);
    }
    log_info("saved each server's part too, to be run in this order:%s", list);
    return true;
}

bool plan_file_save(const struct plan_file *plan_file, const char *path, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    bool ok = write_file(plan_file, NULL, path, err) &&
              (plan_file->server_count < 2 || !is_plain_file(path) || write_parts(plan_file, path, &arena, err));
    if (ok) {
        log_info("saved the whole plan in %s, for `spillway script`%s; nothing was changed", path,
                 plan_file->server_count != 1
                     ? ""
                     : arena_format(&arena, " or for %s on %s", plan_file->servers->driver->dialect.client.name,
                                    plan_file->servers->location));
    }
    return ok;
}
