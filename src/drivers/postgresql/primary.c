#include "drivers/postgresql/primary.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/task.h"

#define PROBE_INTERVAL (3 * SECOND)
#define PROBE_TIMEOUT (2 * SECOND)
/* A new connection waits for the hosts to be probed unless they were this recently. */
#define PROBE_LIFETIME (10 * SECOND)

/* The name of a WAL file starts with its timeline. A standby gives no row. */
#define ROLE_COLUMNS                                                                                                   \
    "SELECT pg_catalog.substr(pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_lsn()), 1, 8),"                     \
    " (pg_catalog.date_part('epoch', pg_catalog.pg_postmaster_start_time()) * 1000000)::bigint"
#define ROLE_CONDITION " WHERE NOT pg_catalog.pg_is_in_recovery()"

/* The second query is for roles that may not call pg_control_system. */
static const char *const role_queries[] = {ROLE_COLUMNS
                                           ", system_identifier FROM pg_catalog.pg_control_system()" ROLE_CONDITION,
                                           ROLE_COLUMNS ", 0" ROLE_CONDITION};

struct role {
    uint64_t timeline; /* 0 unless the server is a primary */
    int64_t started;   /* tells two servers apart */
    int64_t system;    /* the same for a primary and all its standbys; 0 if it is not known */
};

/* A host that stops answering keeps its role, so that we never go back to the primary that it replaced. */
struct listed_host {
    struct pg_host address;
    struct role role;
    bool answers;
};

/* The hosts of one URL, kept for the life of the process. */
struct host_list {
    struct arena arena;
    const char *url;
    struct listed_host *hosts;
    size_t count;
    int64_t probed_at; /* or 0 */
    int64_t next_probe;
    struct host_list *next;
};

/* One connection's view of its host list. */
struct pg_primary {
    struct host_list *list;
    struct role role;
    struct task *probe;
};

static struct host_list *lists;
static pthread_mutex_t lists_lock = PTHREAD_MUTEX_INITIALIZER;

/* Returns an item of a comma-separated list, or NULL if the item is empty. A single item stands for all. */
static const char *item_of(const char *list, size_t number, struct arena *arena)
{
    for (; list != NULL && number > 0 && strchr(list, ',') != NULL; number--) {
        list = strchr(list, ',') + 1;
    }
    return list == NULL || strcspn(list, ",") == 0 ? NULL : arena_copy(arena, list, strcspn(list, ","));
}

static void read_hosts(struct host_list *list)
{
    PQconninfoOption *options = PQconninfoParse(list->url, NULL);
    struct pg_host all = {0};
    for (const PQconninfoOption *option = options; option != NULL && option->keyword != NULL; option++) {
        all.host = text_equal(option->keyword, "host") ? option->val : all.host;
        all.hostaddr = text_equal(option->keyword, "hostaddr") ? option->val : all.hostaddr;
        all.port = text_equal(option->keyword, "port") ? option->val : all.port;
    }
    size_t count = 1;
    for (const char *at = all.hostaddr != NULL ? all.hostaddr : all.host; at != NULL && *at != '\0'; at++) {
        count += *at == ',';
    }
    for (size_t number = 0; number < count; number++) {
        struct pg_host host = {item_of(all.host, number, &list->arena), item_of(all.hostaddr, number, &list->arena),
                               item_of(all.port, number, &list->arena)};
        host.port = host.port == NULL && all.port != NULL ? "5432" : host.port;
        if (host.host != NULL || host.hostaddr != NULL) {
            *ARENA_PUSH(&list->arena, list->hosts, list->count) = (struct listed_host){.address = host};
        }
    }
    PQconninfoFree(options);
}

static struct host_list *list_of(const char *url)
{
    pthread_mutex_lock(&lists_lock);
    struct host_list *list = lists;
    while (list != NULL && !text_equal(list->url, url)) {
        list = list->next;
    }
    if (list == NULL) {
        list = memory_zeroed(sizeof *list);
        list->url = arena_text(&list->arena, url);
        list->next = lists;
        lists = list;
        read_hosts(list);
    }
    pthread_mutex_unlock(&lists_lock);
    return list;
}

/* The connection must be idle. A server that refuses the WAL functions, as Aurora may, has no role. */
static bool ask_role(struct db *db, struct role *role, struct error *err)
{
    PGresult *result = NULL;
    bool ok = false;
    for (size_t i = 0; !ok && i < COUNT_OF(role_queries) && (i == 0 || err->cause == CAUSE_NO_PRIVILEGE); i++) {
        ok = pg_send(db, role_queries[i], err) && pg_collect(db, &result, err);
    }
    *role = (struct role){0};
    if (ok && PQntuples(result) == 1) {
        *role = (struct role){strtoull(PQgetvalue(result, 0, 0), NULL, 16), strtoll(PQgetvalue(result, 0, 1), NULL, 10),
                              strtoll(PQgetvalue(result, 0, 2), NULL, 10)};
    }
    PQclear(result);
    return ok || (err->kind == ERROR_STOP && err->cause != CAUSE_NONE);
}

static bool await_connection(PGconn *connection, struct error *err)
{
    PostgresPollingStatusType status =
        PQstatus(connection) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    while (status == PGRES_POLLING_READING || status == PGRES_POLLING_WRITING) {
        struct pollfd socket = {.fd = PQsocket(connection),
                                .events = status == PGRES_POLLING_READING ? POLLIN : POLLOUT};
        if (!task_wait(&socket, 1, FOREVER, err)) {
            return false;
        }
        status = socket.revents != 0 ? PQconnectPoll(connection) : status;
    }
    return status == PGRES_POLLING_OK;
}

/* Time spent on an unresponsive host must not count against the caller's timeout. */
static void probe_host(const struct host_list *list, struct listed_host *host)
{
    const char *const keywords[] = {"fallback_application_name", "dbname", "host", "hostaddr", "port",
                                    "target_session_attrs",      NULL};
    const char *const values[] = {"spillway", list->url, host->address.host, host->address.hostaddr, host->address.port,
                                  "any",      NULL};
    struct error ignored;
    struct role role;
    int64_t start = clock_steady();
    task_extend_limit(PROBE_TIMEOUT);
    int64_t limit = task_limit_waits(PROBE_TIMEOUT);
    struct pg pg = {.db.label = "", .connection = PQconnectStartParams(keywords, values, 1)};
    PQsetNoticeReceiver(pg.connection, pg_ignore_notice, NULL);
    bool answers = await_connection(pg.connection, &ignored) && ask_role(&pg.db, &role, &ignored);
    PQfinish(pg.connection);
    task_end_limit(limit);
    task_extend_limit(clock_steady() - start - PROBE_TIMEOUT);
    pthread_mutex_lock(&lists_lock);
    host->answers = answers;
    host->role = answers ? role : host->role;
    pthread_mutex_unlock(&lists_lock);
}

static bool probe_hosts(void *argument, struct error *err)
{
    struct host_list *list = argument;
    for (size_t i = 0; i < list->count; i++) {
        probe_host(list, &list->hosts[i]);
        if (!task_check(err)) {
            return false;
        }
    }
    pthread_mutex_lock(&lists_lock);
    list->probed_at = clock_steady();
    list->next_probe = list->probed_at + PROBE_INTERVAL;
    pthread_mutex_unlock(&lists_lock);
    return true;
}

/* Returns the host with the latest timeline beyond ours, or else another primary on our timeline; or NULL. */
static const struct pg_host *find_other_primary(const struct pg_primary *primary, bool *is_later)
{
    const struct role *own = &primary->role;
    const struct pg_host *other = NULL;
    uint64_t latest = own->timeline;
    pthread_mutex_lock(&lists_lock);
    for (size_t i = 0; i < primary->list->count; i++) {
        const struct listed_host *host = &primary->list->hosts[i];
        bool is_second_primary = other == NULL && host->answers && host->role.timeline == own->timeline &&
                                 host->role.started != own->started && own->system != 0;
        if (host->role.system == own->system && (host->role.timeline > latest || is_second_primary)) {
            other = &host->address;
            latest = host->role.timeline;
        }
    }
    pthread_mutex_unlock(&lists_lock);
    *is_later = latest > own->timeline;
    return other;
}

bool pg_primary_find(struct db *db, const struct pg_host **successor, struct error *err)
{
    struct pg_primary primary = {.list = list_of(db->url)};
    bool is_later = false;
    *successor = NULL;
    if (primary.list->count < 2) {
        return true;
    }
    if (!ask_role(db, &primary.role, err)) {
        return false;
    }
    if (primary.role.timeline == 0) {
        return true;
    }
    pthread_mutex_lock(&lists_lock);
    bool is_known = primary.list->probed_at != 0 && clock_steady() < primary.list->probed_at + PROBE_LIFETIME;
    pthread_mutex_unlock(&lists_lock);
    if ((!is_known || find_other_primary(&primary, &is_later) != NULL) && !probe_hosts(primary.list, err)) {
        return false;
    }
    const struct pg_host *other = find_other_primary(&primary, &is_later);
    *successor = is_later ? other : NULL;
    if (!is_later) {
        pg_of(db)->primary = ARENA_NEW(&db->arena, struct pg_primary, 1);
        *pg_of(db)->primary = primary;
    }
    return pg_primary_check(db, err);
}

/* Whichever connection is used next starts the probes that are due. */
static void probe_if_due(struct pg_primary *primary)
{
    if (primary->probe != NULL && !task_is_done(primary->probe)) {
        return;
    }
    task_abandon(primary->probe);
    pthread_mutex_lock(&lists_lock);
    bool is_due = clock_steady() >= primary->list->next_probe;
    if (is_due) {
        primary->list->next_probe = clock_steady() + PROBE_INTERVAL;
    }
    pthread_mutex_unlock(&lists_lock);
    primary->probe = is_due ? task_start(probe_hosts, primary->list, -1) : NULL;
}

bool pg_primary_check(struct db *db, struct error *err)
{
    struct pg_primary *primary = pg_of(db)->primary;
    bool is_later = false;
    if (primary == NULL) {
        return true;
    }
    probe_if_due(primary);
    const struct pg_host *other = find_other_primary(primary, &is_later);
    if (other == NULL) {
        return true;
    }
    PGconn *connection = pg_of(db)->connection;
    error_set(err, ERROR_RETRY, "%s:%s takes writes, but %s:%s %s", PQhost(connection), PQport(connection),
              other->host != NULL ? other->host : other->hostaddr,
              other->port != NULL ? other->port : PQport(connection),
              is_later ? "has been promoted in its place" : "is a primary of the same cluster too");
    return error_hint(err, "stop the server that is not to be the primary, or take it out of the URL");
}

void pg_primary_forget(struct db *db)
{
    struct pg *pg = pg_of(db);
    if (pg->primary != NULL) {
        task_abandon(pg->primary->probe);
        pg->primary = NULL;
    }
}
