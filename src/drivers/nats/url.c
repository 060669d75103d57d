#include "drivers/nats/url.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

enum {
    MOST_REPLICAS = 5,
    LONGEST_NAME = 64,
    SMALLEST_STREAM = 1 << 20
};

/* No part of the URL is echoed, since a slip may have put a password anywhere. */
static bool refuse(const char *fault, const char *remedy, struct error *err)
{
    error_set(err, ERROR_USAGE, "the NATS URL %s", fault);
    return error_hint(err, "%s", remedy);
}

static char *unescape(const char *text, size_t length, struct arena *arena)
{
    char *plain = arena_copy(arena, text, length);
    char *out = plain;
    for (const char *in = plain; *in != '\0'; in++) {
        bool is_escape = *in == '%' && text_hex_digit(in[1]) >= 0 && text_hex_digit(in[2]) >= 0;
        *out++ = (char)(is_escape ? text_hex_digit(in[1]) * 16 + text_hex_digit(in[2]) : *in);
        in += is_escape ? 2 : 0;
    }
    *out = '\0';
    return plain;
}

static void take_login(struct broker_url *url, const char *login, size_t length, struct arena *arena)
{
    const char *colon = memchr(login, ':', length);
    if (colon == NULL) {
        url->token = unescape(login, length, arena);
        return;
    }
    url->user = unescape(login, (size_t)(colon - login), arena);
    url->password = unescape(colon + 1, length - (size_t)(colon + 1 - login), arena);
}

static bool take_server(struct broker_url *url, char *server, struct arena *arena, struct error *err)
{
    server = strstr(server, "://") != NULL ? strstr(server, "://") + 3 : server;
    char *at = strrchr(server, '@');
    if (at != NULL) {
        take_login(url, server, (size_t)(at - server), arena);
        server = at + 1;
    }
    size_t length = server[0] == '[' ? strspn(server, "[]:.0123456789abcdefABCDEF") : 0;
    length = length > 0 && strchr(server, ']') != NULL ? (size_t)(strchr(server, ']') + 1 - server)
                                                       : strspn(server, NAME_CHARACTERS ".");
    const char *rest = server + length;
    size_t digits = *rest == ':' ? strspn(rest + 1, "0123456789") : 0;
    int64_t port = 4222;
    bool has_port = digits > 0 && text_parse_integer(rest + 1, digits, &port) && port > 0 && port <= UINT16_MAX;
    rest += has_port ? digits + 1 : 0;
    if (length == 0 || !(text_equal(rest, "") || text_equal(rest, "/"))) {
        return refuse(
            "has no proper host and port",
            "write nats://HOST:PORT, with commas between a cluster's servers, and %XX for signs in a password", err);
    }
    *ARENA_PUSH(arena, url->servers, url->server_count) =
        arena_format(arena, "nats://%.*s:%d", (int)length, server, (int)port);
    return true;
}

static int compare_servers(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* A cluster is the same in whatever order its servers are given. */
static void add_servers(struct buffer *label, struct broker_url *url)
{
    qsort((void *)url->servers, url->server_count, sizeof *url->servers, compare_servers);
    for (size_t i = 0; i < url->server_count; i++) {
        buffer_add_format(label, "%s%s", i > 0 ? "," : "", url->servers[i] + strlen("nats://"));
    }
}

static bool take_parameter(struct broker_url *url, const char *name, const char *value, struct error *err)
{
    struct queue_limits *limits = &url->address.limits;
    const struct {
        const char *name;
        const char **path;
    } files[] = {{"creds", &url->creds}, {"ca", &url->ca}, {"cert", &url->cert}, {"key", &url->key}};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (text_equal(name, files[i].name)) {
            *files[i].path = value;
            return true;
        }
    }
    if (text_equal(name, "stream")) {
        size_t length = strspn(value, NAME_CHARACTERS);
        url->address.stream = value;
        return (length > 0 && length <= LONGEST_NAME && value[length] == '\0') ||
               refuse("has a stream that cannot be named so", "use up to 64 letters, digits, - and _", err);
    }
    if (text_equal(name, "max_bytes")) {
        return (text_parse_size(value, &limits->bytes) && limits->bytes >= SMALLEST_STREAM) ||
               refuse("has no usable max_bytes", "give a size of at least 1MB, such as 10GB", err);
    }
    if (text_equal(name, "max_age")) {
        return (text_parse_duration(value, &limits->age) && limits->age >= SECOND && limits->age < INT64_MAX / 1000) ||
               refuse("has no usable max_age", "give a duration such as 90m or 7d", err);
    }
    if (text_equal(name, "replicas")) {
        return (text_parse_integer(value, strlen(value), &limits->replicas) && limits->replicas >= 1 &&
                limits->replicas <= MOST_REPLICAS) ||
               refuse("has no usable replicas", "give a number from 1 to 5", err);
    }
    return refuse("has an unknown parameter", "it takes stream, max_bytes, max_age, replicas, creds, ca, cert and key",
                  err);
}

bool broker_url_parse(const char *text, struct arena *arena, struct broker_url *url, struct error *err)
{
    *url = (struct broker_url){.is_secure = text_starts_with(text, "tls://")};
    char *parameters = arena_text(arena, strstr(text, "://") + 3);
    char *servers = strsep(&parameters, "?");
    struct buffer label = {0};
    buffer_add_text(&label, url->is_secure ? "tls://" : "nats://");
    /* The start of a password with a comma in it must not pass for a host. */
    char *at = strchr(servers, '@');
    if (at != NULL && memmem(servers, (size_t)(at - servers), "://", 3) == NULL) {
        take_login(url, servers, (size_t)(at - servers), arena);
        servers = at + 1;
    }
    bool ok = true;
    while (ok && servers != NULL) {
        ok = take_server(url, strsep(&servers, ","), arena, err);
    }
    if (ok) {
        add_servers(&label, url);
    }
    while (ok && parameters != NULL && *parameters != '\0') {
        char *value = strsep(&parameters, "&");
        const char *name = strsep(&value, "=");
        ok = take_parameter(url, name, value != NULL ? unescape(value, strlen(value), arena) : "", err);
    }
    url->address.broker = arena_text(arena, buffer_text(&label));
    url->address.has_credentials =
        url->user != NULL || url->token != NULL || url->creds != NULL || url->ca != NULL || url->cert != NULL;
    if (url->address.stream != NULL) {
        buffer_add_format(&label, "?stream=%s", url->address.stream);
    }
    url->address.label = buffer_finish(&label, arena);
    return ok;
}

static void complete(const char **setting, const char *variable)
{
    const char *value = getenv(variable);
    *setting = *setting == NULL && value != NULL && value[0] != '\0' ? value : *setting;
}

void broker_url_complete(struct broker_url *url)
{
    if (url->user == NULL && url->token == NULL && url->creds == NULL) {
        complete(&url->user, "NATS_USER");
        complete(&url->password, "NATS_PASSWORD");
        complete(&url->token, "NATS_TOKEN");
        complete(&url->creds, "NATS_CREDS");
    }
    /* As for those tools, a user without a password is a token. */
    if (url->user != NULL && url->password == NULL) {
        url->token = url->user;
        url->user = NULL;
    }
    complete(&url->ca, "NATS_CA");
    complete(&url->cert, "NATS_CERT");
    complete(&url->key, "NATS_KEY");
}
