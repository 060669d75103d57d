#include "drivers/mysql/login.h"

#include <errmsg.h>
#include <fcntl.h>
#include <mysql/plugin_auth.h>
#include <mysqld_error.h>
#include <pthread.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/task.h"
#include "drivers/mysql/charset.h"
#include "drivers/mysql/connection.h"
#include "drivers/mysql/url.h"

enum {
    OLDEST_MARIADB = 100500,
    OLDEST_MYSQL = 80031,
    AUTHENTICATION_PLUGIN = 2,
    PLUGIN_INTERFACE = 0x0100
};

#define GREETER "spillway_greeter"

static const char session_sql[] = {
#include "drivers/mysql/sql/session.sql.inc"
};

static bool fail_without_tls(const struct db *db, struct error *err)
{
    error_set(err, ERROR_STOP, "%s does not offer TLS", db->label);
    return error_hint(err, "give the server a certificate, or leave ssl-mode out of the URL");
}

static bool fail_to_connect(struct db *db, const struct my_url *url, struct error *err)
{
    enum {
        MYSQL_ACCOUNT_LOCKED = 3118,
        TLS_DEMANDED = 3159
    };
    MYSQL *handle = my_of(db)->handle;
    bool offers_tls = (handle->server_capabilities & CLIENT_SSL) != 0;
    if (!task_check(err)) {
        return false;
    }
    if (url->tls >= TLS_REQUIRED && handle->server_capabilities != 0 && !offers_tls) {
        return fail_without_tls(db, err);
    }
    error_set(err, ERROR_STOP, "cannot connect to %s: %s", db->label, mysql_error(handle));
    switch (mysql_errno(handle)) {
    case ER_ACCESS_DENIED_ERROR:
    case ER_ACCESS_DENIED_NO_PASSWORD_ERROR:
    case ER_HOST_NOT_PRIVILEGED:
        return error_hint(err,
                          "check the user's name, and give its password in the URL, in ~/.my.cnf or in the "
                          "servers file%s",
                          !offers_tls ? ""
                          : url->tls == TLS_DISABLED
                              ? "; an account that requires TLS needs another ssl-mode"
                              : "; an account that requires a certificate needs ssl-cert and ssl-key");
    case TLS_DEMANDED:
        return error_hint(err, "leave ssl-mode=disabled out of the URL");
    case ER_ACCOUNT_HAS_BEEN_LOCKED:
    case MYSQL_ACCOUNT_LOCKED:
        return error_hint(err, "unlock it with ALTER USER ... ACCOUNT UNLOCK");
    case ER_MUST_CHANGE_PASSWORD_LOGIN:
        return error_hint(err, RENEWAL_HINT);
    case ER_BAD_DB_ERROR:
        return error_hint(err, "check the name in the URL, or create the database (CREATE DATABASE)");
    case ER_DBACCESS_DENIED_ERROR:
        return error_hint(err, "check the database's name, and grant the user privileges on it");
    case CR_SSL_CONNECTION_ERROR:
        return error_hint(err, "check the server's certificate, and ssl-mode and ssl-ca in the URL");
    default:
        err->kind = ERROR_RETRY;
        return error_hint(err, "check the host and the port, and that the server is running");
    }
}

/*
 * Having asked for TLS, the library logs in as if it had got it, and so would send MySQL the password in the clear. An
 * authentication plugin is the one hook between the server's greeting and that. This one offers nothing, so the server
 * goes on to ask for the account's own.
 */
static int greet(MYSQL_PLUGIN_VIO *channel, MYSQL *handle)
{
    const struct my_url *url = NULL;
    bool offers_tls = (handle->server_capabilities & CLIENT_SSL) != 0;
    mysql_get_optionv(handle, MARIADB_OPT_USERDATA, GREETER, &url);
    if ((!offers_tls && url->tls >= TLS_REQUIRED) || channel->write_packet(channel, NULL, 0) != 0) {
        return CR_ERROR;
    }
    if (!offers_tls) {
        handle->options.use_ssl = 0;
    }
    return CR_OK;
}

/* The library's header for this needs another that is not installed with it. */
static struct {
    MYSQL_CLIENT_PLUGIN_HEADER
    int (*authenticate)(MYSQL_PLUGIN_VIO *channel, MYSQL *handle);
} greeter = {
    .type = AUTHENTICATION_PLUGIN, .interface_version = PLUGIN_INTERFACE, .name = GREETER, .authenticate = greet};

static int await_socket(my_socket socket, my_bool for_reading, int milliseconds)
{
    struct pollfd descriptor = {.fd = socket, .events = for_reading ? POLLIN : POLLOUT};
    int64_t deadline = clock_steady() + milliseconds * MILLISECOND;
    struct error cancelled;
    while (descriptor.revents == 0) {
        int64_t timeout = milliseconds > 0 ? deadline - clock_steady() : FOREVER;
        if ((milliseconds > 0 && timeout <= 0) || !task_wait(&descriptor, 1, timeout, &cancelled)) {
            return 0;
        }
    }
    return 1;
}

static int open_local_file(void **file, const char *name, void *connection)
{
    (void)name;
    *file = &((struct my *)connection)->local_file;
    return 0;
}

static int read_local_file(void *file, char *bytes, unsigned room)
{
    struct cursor *in = file;
    size_t length = in->remaining < room ? in->remaining : room;
    if (length > 0) {
        cursor_copy(in, bytes, length);
    }
    return (int)length;
}

static void close_local_file(void *file)
{
    *(struct cursor *)file = (struct cursor){0};
}

static int explain_local_file(void *file, char *message, unsigned room)
{
    (void)file;
    (void)snprintf(message, room, "the rows could not be sent");
    return CR_UNKNOWN_ERROR;
}

static void set_options(struct my *my, const struct my_url *url)
{
    MYSQL *handle = my->handle;
    const unsigned seconds_to_connect = 10;
    const unsigned tcp = MYSQL_PROTOCOL_TCP;
    const unsigned local_files = 1;
    const my_bool yes = 1;
    mysql_optionsv(handle, MYSQL_READ_DEFAULT_GROUP, "spillway");
    mysql_optionsv(handle, MYSQL_OPT_CONNECT_TIMEOUT, &seconds_to_connect);
    mysql_optionsv(handle, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    mysql_optionsv(handle, MYSQL_OPT_CONNECT_ATTR_ADD, "program_name", "spillway");
    mysql_optionsv(handle, MYSQL_DEFAULT_AUTH, GREETER);
    mysql_optionsv(handle, MARIADB_OPT_USERDATA, GREETER, url);
    mysql_optionsv(handle, MARIADB_OPT_IO_WAIT, await_socket);
    mysql_optionsv(handle, MYSQL_OPT_LOCAL_INFILE, &local_files);
    mysql_set_local_infile_handler(handle, open_local_file, read_local_file, close_local_file, explain_local_file, my);
    /* The library would take "localhost" for its default socket, whatever the port. */
    if (url->port != 0 && url->socket == NULL) {
        mysql_optionsv(handle, MYSQL_OPT_PROTOCOL, &tcp);
    }
    if (url->tls != TLS_DISABLED) {
        mysql_ssl_set(handle, url->key_file, url->certificate_file, url->authority_file, NULL, NULL);
    }
    if (url->tls == TLS_VERIFIED) {
        mysql_optionsv(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &yes);
    }
}

static bool prepare_session(struct my *my, struct error *err)
{
    struct db *db = &my->db;
    unsigned long version = mysql_get_server_version(my->handle);
    my->is_mariadb = strstr(mysql_get_server_info(my->handle), "MariaDB") != NULL;
    if (version < (my->is_mariadb ? OLDEST_MARIADB : OLDEST_MYSQL)) {
        error_set(err, ERROR_STOP, "%s runs version %s", db->label, mysql_get_server_info(my->handle));
        return error_hint(err, "upgrade it to MariaDB 10.11 or MySQL 8.4");
    }
    struct result variables;
    if (!db_query_template(db, &db->arena, &variables, err, session_sql, db->driver->dialect.client.settings,
                           my->is_mariadb ? "max_statement_time" : "max_execution_time")) {
        return false;
    }
    struct buffer fingerprint = {0};
    static const char *const identifying[] = {"hostname", "port", "datadir", "server_id", "server_uuid", "server_uid"};
    for (size_t i = 0; i < COUNT_OF(identifying); i++) {
        const char *value = my_variable(&variables, identifying[i]);
        buffer_add_format(&fingerprint, "%s/", value != NULL ? value : "");
    }
    buffer_add_text(&fingerprint, my->database);
    db->fingerprint = buffer_finish(&fingerprint, &db->arena);
    db->ignores_case = !text_equal(my_variable(&variables, "lower_case_table_names"), "0");
    my->takes_local_files = text_equal(my_variable(&variables, "local_infile"), "ON");
    my->logs_cascades = text_equal(my_variable(&variables, "innodb_native_foreign_keys"), "OFF");
    my->server_id = (uint32_t)strtoul(my_variable(&variables, "server_id"), NULL, 10);
    my->largest_statement = strtoul(my_variable(&variables, "max_allowed_packet"), NULL, 10);
    return true;
}

static MYSQL *new_handle(void)
{
    MYSQL *handle = mysql_init(NULL);
    if (handle == NULL) {
        abort();
    }
    return handle;
}

static void start_library(void)
{
    mysql_library_init(0, NULL, NULL);
    MYSQL *handle = new_handle();
    mysql_client_register_plugin(handle, (struct st_mysql_client_plugin *)&greeter);
    mysql_close(handle);
}

bool my_open(struct db *db, enum db_access access, struct error *err)
{
    (void)access;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct my *my = my_of(db);
    struct my_url url;
    if (!task_check(err) || !my_url_parse(db->url, &db->arena, &url, err)) {
        return false;
    }
    pthread_once(&once, start_library);
    my->database = url.database;
    my->largest_statement = SIZE_MAX;
    my->handle = new_handle();
    set_options(my, &url);
    if (mysql_real_connect(my->handle, url.host, url.user, url.password, url.database, url.port, url.socket,
                           CLIENT_MULTI_STATEMENTS | CLIENT_FOUND_ROWS) == NULL) {
        return fail_to_connect(db, &url, err);
    }
    /* A default-auth in an option file takes the greeter's place. */
    if (url.tls >= TLS_REQUIRED && mysql_get_ssl_cipher(my->handle) == NULL) {
        return fail_without_tls(db, err);
    }
    /* Under TLS the library asks us to wait only if the socket does not. */
    int socket = mysql_get_socket(my->handle);
    (void)fcntl(socket, F_SETFL, fcntl(socket, F_GETFL) | O_NONBLOCK);
    return prepare_session(my, err);
}

void my_close(struct db *db)
{
    converter_free(my_of(db)->converter);
    if (my_of(db)->handle != NULL) {
        mysql_close(my_of(db)->handle);
    }
}
