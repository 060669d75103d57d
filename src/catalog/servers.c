#include "catalog/servers.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <sys/stat.h>

#include "catalog/tables.h"

enum {
    LARGEST_FILE = 1 << 20
};

static char *trim(char *text)
{
    static const char no_break_space[] = "\xc2\xa0";
    for (;;) {
        size_t length = strlen(text);
        if (isspace((unsigned char)text[0]) || text_starts_with(text, no_break_space)) {
            text += isspace((unsigned char)text[0]) ? 1 : 2;
        } else if (length > 0 && isspace((unsigned char)text[length - 1])) {
            text[length - 1] = '\0';
        } else if (length > 1 && text_equal(text + length - 2, no_break_space)) {
            text[length - 2] = '\0';
        } else {
            return text;
        }
    }
}

static bool add_assignment(struct servers *servers, char *line, struct error *err)
{
    char *equals = line + strcspn(line, "=:/");
    if (*equals != '=' || equals == line) {
        error_set(err, ERROR_USAGE, "a server must be given as NAME = URL");
        return error_hint(err, "`spillway status` shows the servers' names");
    }
    *equals = '\0';
    struct server_entry entry = {.name = trim(line)};
    char *url = trim(equals + 1);
    size_t length = strlen(url);
    if (length > 1 && (url[0] == '"' || url[0] == '\'') && url[length - 1] == url[0]) {
        url[length - 1] = '\0';
        url++;
    }
    entry.url = url;
    if (!db_parse_url(entry.url, &servers->arena, &entry.label, err)) {
        return false;
    }
    *ARENA_PUSH(&servers->arena, servers->entries, servers->count) = entry;
    return true;
}

bool servers_add_override(struct servers *servers, const char *assignment, struct error *err)
{
    return add_assignment(servers, arena_text(&servers->arena, assignment), err) || error_wrap(err, "--server");
}

/* Windows tools save text as UTF-16, or with a byte order mark. NULL if it is no text. */
static char *as_utf8(const char *text, size_t length, struct arena *arena)
{
    if (length < 2 || (memcmp(text, "\xff\xfe", 2) != 0 && memcmp(text, "\xfe\xff", 2) != 0)) {
        char *copy = arena_copy(arena, text, length);
        return strlen(copy) < length ? NULL : copy + (text_starts_with(copy, "\xef\xbb\xbf") ? 3 : 0);
    }
    size_t room = 2 * length;
    char *converted = arena_zeroed(arena, room + 1);
    char *in = (char *)text;
    char *out = converted;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1) {
        return NULL;
    }
    bool ok = iconv(converter, &in, &length, &out, &room) != (size_t)-1;
    iconv_close(converter);
    return ok ? converted : NULL;
}

static void cut_comment(char *line)
{
    for (char *mark = strchr(line, '#'); mark != NULL; mark = strchr(mark + 1, '#')) {
        if (mark == line || isspace((unsigned char)mark[-1])) {
            *mark = '\0';
            return;
        }
    }
}

bool servers_parse(struct servers *servers, const char *text, size_t length, const char *path, struct error *err)
{
    char *rest = as_utf8(text, length, &servers->arena);
    if (rest == NULL) {
        error_set(err, ERROR_STOP, "the servers file %s is not text", path);
        return error_hint(err, "save it as UTF-8");
    }
    for (int number = 1; *rest != '\0'; number++) {
        char *line = rest;
        char *end = line + strcspn(line, "\r\n");
        rest = end + (text_starts_with(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        cut_comment(line);
        line = trim(line);
        if (line[0] != '\0' && !add_assignment(servers, line, err)) {
            err->kind = ERROR_STOP;
            return error_wrap(err, "%s, line %d", path, number);
        }
    }
    return true;
}

static const char *file_path(struct arena *arena)
{
    const char *configuration = getenv("XDG_CONFIG_HOME");
    const char *home = getenv("HOME");
    if (configuration != NULL && configuration[0] != '\0') {
        return arena_format(arena, "%s/spillway/servers", configuration);
    }
    return arena_format(arena, "%s/.config/spillway/servers", home != NULL ? home : "");
}

bool servers_read_file(struct servers *servers, struct error *err)
{
    const char *chosen = getenv("SPILLWAY_SERVERS");
    const char *path = chosen != NULL && chosen[0] != '\0' ? chosen : file_path(&servers->arena);
    struct stat status;
    if (stat(path, &status) != 0) {
        return true;
    }
    if (!S_ISREG(status.st_mode) || status.st_size > LARGEST_FILE) {
        error_set(err, ERROR_STOP, "the servers file %s is not a plain file of at most 1 MB", path);
        return error_hint(err, "it holds lines of the form NAME = URL");
    }
    if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
        error_set(err, ERROR_STOP, "the servers file %s may hold passwords, but others can use it", path);
        return error_hint(err, "run chmod 600 %s", path);
    }
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        error_set(err, ERROR_STOP, "cannot read the servers file %s: %s", path, strerror(errno));
        return error_hint(err, "make it your own, or name another in SPILLWAY_SERVERS");
    }
    char *text = arena_take(&servers->arena, (size_t)status.st_size);
    size_t length = fread(text, 1, (size_t)status.st_size, file);
    (void)fclose(file);
    return servers_parse(servers, text, length, path, err);
}

void servers_remember(struct servers *servers, const struct db *db, const char *identity)
{
    struct arena *arena = &servers->arena;
    *ARENA_PUSH(arena, servers->entries, servers->count) =
        (struct server_entry){.identity = arena_text(arena, identity),
                              .url = arena_text(arena, db->url),
                              .label = arena_text(arena, db->label)};
}

const char *servers_expand(const struct servers *servers, const char *argument)
{
    for (size_t i = 0; i < servers->count; i++) {
        if (text_equal(servers->entries[i].name, argument) || text_equal(servers->entries[i].label, argument)) {
            return servers->entries[i].url;
        }
    }
    return argument;
}

void servers_free(struct servers *servers)
{
    arena_free(&servers->arena);
    *servers = (struct servers){0};
}

const char *server_name_for(const struct db *db, const char *identity, struct arena *arena)
{
    char *place = arena_copy(arena, db->label, strcspn(db->label, "?"));
    char *base = strrchr(place, '/') != NULL ? strrchr(place, '/') + 1 : place;
    base[strcspn(base, ".")] = '\0';
    for (char *at = base; *at != '\0'; at++) {
        *at = isalnum((unsigned char)*at) ? *at : '_';
    }
    return arena_format(arena, "%.24s_%.6s", base[0] != '\0' ? base : "server", identity);
}

bool server_plan(struct db *control, const struct db *server, const char *identity, struct plan *plan,
                 const char **name, struct error *err)
{
    bool found = false;
    struct result known = {0};
    if (!catalog_has(control, CONTROL_APPLY, &found, err) ||
        (found && !db_query(control, &plan->arena, &known, err, "SELECT name, url FROM %C WHERE server_id = %S",
                            "spillway_server", identity))) {
        return false;
    }
    *name = known.row_count > 0 ? result_text(&known, 0, 0) : server_name_for(server, identity, &plan->arena);
    if (known.row_count == 0) {
        plan_sql(plan, control, "INSERT INTO %C VALUES (%S, %S, %S)", "spillway_server", *name, identity,
                 server->label);
    } else if (!text_equal(result_text(&known, 0, 1), server->label)) {
        plan_sql(plan, control, "UPDATE %C SET url = %S WHERE name = %S", "spillway_server", server->label, *name);
    }
    return true;
}

static const char *choose_url(const struct servers *servers, const char *name, const char *identity, const char *stored)
{
    for (size_t i = 0; i < servers->count; i++) {
        if (text_equal(servers->entries[i].identity, identity)) {
            return servers->entries[i].url;
        }
    }
    const char *named = servers_expand(servers, name);
    return named != name ? named : servers_expand(servers, stored);
}

bool server_open(const struct servers *servers, struct db *control, const char *name, const char *schema,
                 struct db **db, const char **identity, struct error *err)
{
    struct arena arena = {0};
    struct result row;
    bool ok =
        db_query(control, &arena, &row, err, "SELECT server_id, url FROM %C WHERE name = %S", "spillway_server", name);
    if (ok && (row.row_count == 0 || result_text(&row, 0, 0) == NULL || result_text(&row, 0, 1) == NULL)) {
        error_set(err, ERROR_STOP, "spillway_server has no row for the server %s", name);
        ok = error_hint(err, "correct source_server and target_server in ibmsnap_subs_set");
    }
    const char *expected = ok ? result_text(&row, 0, 0) : NULL;
    ok = ok &&
         db_open(choose_url(servers, name, expected, result_text(&row, 0, 1)), schema, DB_DATA, DB_EXISTING, db, err) &&
         catalog_read_identity(*db, &(*db)->arena, identity, err);
    if (ok && !text_equal(*identity, expected)) {
        error_set(err, ERROR_STOP,
                  "%s is not the database that was defined as server %s, or Spillway was removed from it", (*db)->label,
                  name);
        ok = error_hint(err, "give the right one with --server %s=URL, or drop the set with `spillway set drop`", name);
    }
    arena_free(&arena);
    return ok;
}
