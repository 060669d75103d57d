#include "catalog/servers.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/format/text_file.h"
#include "catalog/tables.h"

enum {
    LARGEST_FILE = 1 << 20
};

static bool add_assignment(struct servers *servers, char *line, struct error *err)
{
    char *equals = line + strcspn(line, "=:/");
    if (*equals != '=' || equals == line) {
        error_set(err, ERROR_USAGE, "a server must be given as NAME = URL");
        return error_hint(err, "the status command shows the servers' names");
    }
    *equals = '\0';
    struct server_entry entry = {.name = text_file_trim(line)};
    char *url = text_file_trim(equals + 1);
    size_t length = strlen(url);
    if (length > 1 && (url[0] == '"' || url[0] == '\'') && url[length - 1] == url[0]) {
        url[length - 1] = '\0';
        url++;
    }
    entry.url = url;
    struct queue_address queue = {0};
    if (queue_is_url(url) ? !queue_parse_url(url, &servers->arena, &queue, err)
                          : !db_parse_url(url, &servers->arena, &entry.label, err)) {
        return false;
    }
    entry.broker = queue.broker;
    *ARENA_PUSH(&servers->arena, servers->entries, servers->count) = entry;
    return true;
}

bool servers_add(struct servers *servers, const char *assignment, struct error *err)
{
    return add_assignment(servers, arena_text(&servers->arena, assignment), err);
}

bool servers_add_override(struct servers *servers, const char *assignment, struct error *err)
{
    return servers_add(servers, assignment, err) || error_wrap(err, "--server");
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
    char *rest = text_file_decode(text, length, &servers->arena);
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
        line = text_file_trim(line);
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
        return error_hint(err, "run chmod 600 %s", shell_word(path).text);
    }
    const char *text = NULL;
    size_t length = 0;
    if (!text_file_read(path, LARGEST_FILE, &servers->arena, &text, &length)) {
        error_set(err, ERROR_STOP, "cannot read the servers file %s: %s", path, strerror(errno));
        return error_hint(err, "make it your own, or name another in SPILLWAY_SERVERS");
    }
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

/* A host's name has dots too, so only the usual endings count. */
static bool has_database_extension(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot != NULL && (strncasecmp(dot, ".sqlite", strlen(".sqlite")) == 0 || strcasecmp(dot, ".db") == 0 ||
                           strcasecmp(dot, ".db3") == 0);
}

static bool has_prefix(const struct driver *driver, const char *url)
{
    bool has = false;
    for (const char *const *prefix = driver->prefixes; *prefix != NULL; prefix++) {
        has |= text_starts_with(url, *prefix);
    }
    return has;
}

static bool refuse_bare_word(const struct servers *servers, const char *word, struct error *err)
{
    error_set(err, ERROR_USAGE, "\"%.200s\" names no server and no existing file", word);
    for (size_t i = 0; i < servers->count; i++) {
        if (servers->entries[i].name != NULL && text_resembles(word, servers->entries[i].name)) {
            return error_hint(err, "did you mean the server %s? For a new SQLite file, write ./%.200s",
                              servers->entries[i].name, word);
        }
    }
    return error_hint(err, "give a URL, or a name from the servers file; for a new SQLite file, write ./%.200s", word);
}

bool servers_check_url(const struct servers *servers, const char *url, struct error *err)
{
    const struct driver *driver = NULL;
    struct stat status;
    if (!db_find_driver(url, &driver, err)) {
        return false;
    }
    if (has_prefix(driver, url) || stat(url, &status) == 0) {
        return true;
    }
    size_t first = strcspn(url, "/");
    if (strcspn(url, ":@=") < first) {
        /* The text is not echoed, since it may hold a password. */
        error_set(err, ERROR_USAGE, "a database is given by what looks like an address, but has no known URL scheme");
        return error_hint(err, "start it with postgresql:// or mysql://; for a new SQLite file, with ./ or sqlite:");
    }
    return url[first] == '/' || has_database_extension(url) || refuse_bare_word(servers, url, err);
}

bool servers_resolve(const struct servers *servers, const char *argument, const char **url, struct error *err)
{
    *url = servers_expand(servers, argument);
    return servers_check_url(servers, *url, err);
}

const char *servers_locate(const struct servers *servers, const char *name, const char *stored)
{
    const char *named = servers_expand(servers, name);
    return named != name ? named : servers_expand(servers, stored);
}

bool servers_take_route(struct servers *servers, const char *given, const char **route, struct error *err)
{
    struct queue_address address = {.label = given};
    if (given != NULL && queue_is_url(given) && !queue_parse_url(given, &servers->arena, &address, err)) {
        return false;
    }
    if (address.has_credentials) {
        (void)ARENA_PUSH(&servers->arena, servers->entries, servers->count);
        memmove(servers->entries + 1, servers->entries, (servers->count - 1) * sizeof *servers->entries);
        servers->entries[0] = (struct server_entry){.url = given, .broker = address.broker};
    }
    *route = address.label;
    return true;
}

bool servers_open_queue(const struct servers *servers, const char *route, const char *stream, struct queue **queue,
                        struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct queue_address address;
    bool ok = queue_parse_url(route, &arena, &address, err);
    const struct server_entry *entry = servers->entries;
    size_t left = servers->count;
    for (; ok && left > 0 && !text_equal(entry->broker, address.broker); left--) {
        entry++;
    }
    return ok && queue_open(left > 0 ? entry->url : route, stream, queue, err);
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
    return arena_format(arena, "%.24s%s%.6s", base[0] != '\0' ? base : "server", identity[0] != '\0' ? "_" : "",
                        identity);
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
        plan_insert(plan, control, "spillway_server", "name, server_id, url",
                    sql_format(control, &plan->arena, "%S, %S, %S", *name, identity, server->label),
                    sql_format(control, &plan->arena, "server_id = %S", identity));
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
    return servers_locate(servers, name, stored);
}

static bool identify(struct db *db, const char **identity, struct error *err)
{
    db_remember(db, true);
    return catalog_require_format(db, err) && catalog_read_identity(db, &db->arena, identity, err);
}

bool server_open(const struct servers *servers, struct db *control, const char *name, const char *schema,
                 struct db **db, const char **identity, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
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
         identify(*db, identity, err);
    if (ok && !text_equal(*identity, expected)) {
        error_set(err, ERROR_REWOUND,
                  "%s is not the database that was defined as server %s, or Spillway was removed from it", (*db)->label,
                  name);
        ok = error_hint(
            err, "give the right one with --server %s=URL, or drop the set; `spillway set list %s` shows the sets",
            name, shell_word(control->label).text);
    }
    return ok;
}
