/* Registers the drivers that are built in, and runs the command line. */
#include <ctype.h>
#include <malloc.h>
#include <sys/resource.h>

#include "base/task.h"
#include "cli/cli.h"
#include "cli/command_line.h"
#include "db/db.h"
#include "db/queue.h"
#include "drivers/feed/feed.h"
#include "drivers/sqlite/sqlite.h"

#ifdef SPILLWAY_WITH_POSTGRESQL
#include "drivers/postgresql/postgresql.h"
#endif

#ifdef SPILLWAY_WITH_MYSQL
#include "drivers/mysql/mysql.h"
#endif

#ifdef SPILLWAY_WITH_NATS
#include "drivers/nats/nats.h"
static const struct queue_driver *const queue_driver = &nats_driver;
#else
static const struct queue_driver *const queue_driver = NULL;
#endif

static const struct driver *const drivers[] = {
#ifdef SPILLWAY_WITH_POSTGRESQL
    &postgresql_driver,
#endif
#ifdef SPILLWAY_WITH_MYSQL
    &mysql_driver,
#endif
    &sqlite_driver,
    &feed_driver,
};

int main(int count, char **words)
{
    SCOPED(arena_free) struct arena arena = {0};
    words = command_line_hide_secrets(count, words, &arena);
    /* Keeps freed batch memory for the next batch, but returns that of huge values to the system. */
    mallopt(M_MMAP_THRESHOLD, 8 << 20);
    mallopt(M_TRIM_THRESHOLD, 48 << 20);
    /* Threads free each other's blocks. With a heap for each thread, every heap would keep its own peak size. */
    mallopt(M_ARENA_MAX, 1);
    /* Each running set needs about ten file descriptors. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
    task_handle_signals();
    feed_set_store_driver(&sqlite_driver);
    db_register_drivers(drivers, COUNT_OF(drivers));
    queue_register_driver(queue_driver);

    struct buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(drivers); i++) {
        buffer_add_format(&names, "%s%s", i > 0 ? ", " : "", drivers[i]->name);
    }
    buffer_add_text(&names, queue_driver != NULL ? ", nats" : "");
    /* In lower case, as in URL schemes. */
    for (size_t i = 0; i < names.length; i++) {
        names.bytes[i] = (char)tolower((unsigned char)names.bytes[i]);
    }
    int status = cli_main(count, words, buffer_text(&names));
    buffer_free(&names);
    db_close_pool();
    if (queue_driver != NULL) {
        queue_driver->shut_down();
    }
    return status;
}
