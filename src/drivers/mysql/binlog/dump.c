#include "drivers/mysql/binlog/dump.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/task.h"
#include "drivers/mysql/binlog/binlog_position.h"
#include "drivers/mysql/connection.h"

/* The server notices that we have gone only when it next sends. */
#define HEARTBEAT_INTERVAL (2 * SECOND)
#define LONGEST_SILENCE (60 * SECOND)

enum {
    MOST_QUEUED = 1 << 20
};

struct dump {
    struct db *db;
    struct task *task;
    int arrival_wakeup;
    int room_wakeup;
    struct buffer taken; /* each event follows its length */
    struct cursor unread;
    int64_t received_at;
    pthread_mutex_t lock; /* guards what follows */
    struct buffer queued;
};

static void take_name(const char *name, struct arena *arena, struct binlog_files *files, uint64_t offset)
{
    files->stem = arena_copy(arena, name, strrchr(name, '.') != NULL ? (size_t)(strrchr(name, '.') - name) : 0);
    files->end = place_at(place_file_named(name, strlen(name)), offset);
}

static bool fail_without_log(const struct db *db, struct error *err)
{
    error_set(err, ERROR_STOP, "%s keeps no binary log", db->label);
    return error_hint(err, "put log_bin and server_id in the server's configuration, and restart it");
}

bool dump_find_end(struct db *db, struct arena *arena, struct binlog_files *files, struct result *row,
                   struct error *err)
{
    enum {
        RENAMED_IN = 80200
    };
    struct result status;
    bool is_renamed = !my_of(db)->is_mariadb && mysql_get_server_version(my_of(db)->handle) >= RENAMED_IN;
    if (!db_query(db, arena, &status, err, "SHOW %R STATUS", is_renamed ? "BINARY LOG" : "MASTER")) {
        return false;
    }
    if (status.row_count == 0) {
        return fail_without_log(db, err);
    }
    *files = (struct binlog_files){0};
    take_name(result_text(&status, 0, 0), arena, files, (uint64_t)result_integer(&status, 0, 1));
    if (row != NULL) {
        *row = status;
    }
    return true;
}

bool dump_list_files(struct db *db, struct arena *arena, struct binlog_files *files, struct error *err)
{
    struct result list;
    if (!dump_find_end(db, arena, files, NULL, err) || !db_query(db, arena, &list, err, "SHOW BINARY LOGS")) {
        return false;
    }
    uint64_t last = place_file(files->end);
    const char *oldest = list.row_count > 0 ? result_text(&list, 0, 0) : "";
    files->first = place_file_named(oldest, strlen(oldest));
    files->first = files->first > 0 && files->first < last ? files->first : last;
    files->sizes = ARENA_NEW(arena, int64_t, last - files->first + 1);
    for (size_t i = 0; i < list.row_count; i++) {
        uint64_t number = place_file_named(result_text(&list, i, 0), strlen(result_text(&list, i, 0)));
        if (number >= files->first && number <= last) {
            files->sizes[number - files->first] = result_integer(&list, i, 1);
        }
    }
    return true;
}

bool binlog_files_contain(const struct binlog_files *files, uint64_t place)
{
    uint64_t file = place_file(place);
    return file >= files->first && place <= files->end &&
           (file == place_file(files->end) || (int64_t)place_offset(place) <= files->sizes[file - files->first]);
}

static bool queue_is_full(struct dump *dump)
{
    pthread_mutex_lock(&dump->lock);
    bool full = dump->queued.length >= MOST_QUEUED;
    pthread_mutex_unlock(&dump->lock);
    return full;
}

/* The server gives one error number both for a log that is gone and for a clash of reader IDs, which a retry cures. */
static bool explain_end(struct dump *dump, struct error *err)
{
    my_fail(dump->db, err);
    if (err->kind == ERROR_GAP && strstr(err->message, "same server_") != NULL) {
        err->kind = ERROR_RETRY;
    }
    return err->kind == ERROR_GAP && error_wrap(err, "the binary log does not continue from our position");
}

static bool receive(void *argument, struct error *err)
{
    struct dump *dump = argument;
    MYSQL *handle = my_of(dump->db)->handle;
    for (;;) {
        unsigned long length = mysql_net_read_packet(handle);
        if (length == packet_error || length == 0) {
            return explain_end(dump, err);
        }
        if (handle->net.read_pos[0] != 0) {
            return error_set(err, ERROR_RETRY, "%s ended the stream of its binary log", dump->db->label);
        }
        pthread_mutex_lock(&dump->lock);
        bool was_empty = dump->queued.length == 0;
        buffer_add_u32(&dump->queued, (uint32_t)(length - 1));
        buffer_add(&dump->queued, handle->net.read_pos + 1, length - 1);
        bool full = dump->queued.length >= MOST_QUEUED;
        pthread_mutex_unlock(&dump->lock);
        if (was_empty) {
            wakeup_signal(dump->arrival_wakeup);
        }
        for (; full; full = queue_is_full(dump)) {
            if (!task_await_wakeup(dump->room_wakeup, FOREVER, err)) {
                return false;
            }
        }
    }
}

/* The library's own decoder is not used, so this is the one place that reaches past its interface. */
static bool ask_for_log(struct db *db, const char *stem, uint64_t place, struct error *err)
{
    MYSQL *handle = my_of(db)->handle;
    /* The ID is random, since the server disconnects an earlier reader with the same one. */
    uint32_t reader_id = htole32((uint32_t)strtoul(text_random(8).text, NULL, 16) | UINT32_C(1) << 31);
    uint32_t offset = htole32((uint32_t)place_offset(place));
    SCOPED(buffer_free) struct buffer request = {0};
    buffer_add(&request, &offset, sizeof offset);
    buffer_add_u16(&request, 0); /* flags */
    buffer_add(&request, &reader_id, sizeof reader_id);
    buffer_add_format(&request, "%s.%06" PRIu64, stem, place_file(place));
    return handle->methods->db_command(handle, COM_BINLOG_DUMP, request.bytes, request.length, 1, NULL) == 0 ||
           my_fail(db, err);
}

bool dump_open(struct db *like, const char *stem, uint64_t place, struct dump **opened, struct error *err)
{
    struct db *db = NULL;
    int64_t nanoseconds = HEARTBEAT_INTERVAL * 1000;
    if (place_offset(place) > UINT32_MAX) {
        return error_set(err, ERROR_GAP, "the server cannot send its binary log from beyond 4 GB into a file");
    }
    if (!db_open_again(like, DB_DATA, &db, err)) {
        return false;
    }
    my_of(db)->must_close = true;
    if (!db_run(db, err,
                "SET @master_binlog_checksum = @@global.binlog_checksum, @source_binlog_checksum = "
                "@@global.binlog_checksum,"
                " @mariadb_slave_capability = 4, @master_heartbeat_period = %l, @source_heartbeat_period = %l",
                nanoseconds, nanoseconds) ||
        !ask_for_log(db, stem, place, err)) {
        db_close(db);
        return false;
    }
    struct dump *dump = *opened = memory_zeroed(sizeof *dump);
    *dump = (struct dump){
        .db = db, .arrival_wakeup = wakeup_open(), .room_wakeup = wakeup_open(), .received_at = clock_steady()};
    pthread_mutex_init(&dump->lock, NULL);
    dump->task = task_start(receive, dump, dump->arrival_wakeup);
    return true;
}

static bool refill(struct dump *dump, struct error *err)
{
    wakeup_clear(dump->arrival_wakeup);
    bool has_ended = task_is_done(dump->task);
    buffer_clear(&dump->taken);
    pthread_mutex_lock(&dump->lock);
    struct buffer emptied = dump->taken;
    dump->taken = dump->queued;
    dump->queued = emptied;
    pthread_mutex_unlock(&dump->lock);
    dump->unread = cursor_over(dump->taken.bytes, dump->taken.length);
    if (dump->taken.length >= MOST_QUEUED) {
        wakeup_signal(dump->room_wakeup);
    }
    if (dump->taken.length > 0) {
        dump->received_at = clock_steady();
        return task_check(err);
    }
    if (has_ended) {
        struct task *task = dump->task;
        dump->task = NULL;
        return task_join(task, err);
    }
    return clock_steady() < dump->received_at + LONGEST_SILENCE ||
           error_set(err, ERROR_RETRY, "%s has fallen silent", dump->db->label);
}

bool dump_next(struct dump *dump, struct cursor *event, struct error *err)
{
    *event = (struct cursor){0};
    if (dump->unread.remaining == 0 && !refill(dump, err)) {
        return false;
    }
    if (dump->unread.remaining > 0) {
        uint32_t length = cursor_u32(&dump->unread);
        *event = cursor_over(cursor_bytes(&dump->unread, length), length);
    }
    return true;
}

bool dump_wait(struct dump *dump, int wakeup, int64_t timeout, struct error *err)
{
    struct pollfd wakeups[] = {{.fd = dump->arrival_wakeup, .events = POLLIN}, {.fd = wakeup, .events = POLLIN}};
    return dump->unread.remaining > 0 || task_is_done(dump->task) ||
           task_wait(wakeups, COUNT_OF(wakeups), timeout, err);
}

void dump_close(struct dump *dump)
{
    if (dump != NULL) {
        task_abandon(dump->task);
        db_close(dump->db);
        wakeup_close(dump->arrival_wakeup);
        wakeup_close(dump->room_wakeup);
        buffer_free(&dump->taken);
        buffer_free(&dump->queued);
        pthread_mutex_destroy(&dump->lock);
        free(dump);
    }
}
