#include "drivers/mysql/url.h"

#include <strings.h>

#include "base/buffer.h"
#include "base/text.h"

static bool reject(const char *reason, struct error *err)
{
    error_set(err, ERROR_USAGE, "a MySQL URL is malformed: %s", reason);
    return error_hint(err, "write mysql://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode any @ / ? or %% in "
                           "those parts (%%40 %%2F %%3F %%25); it may end in ?socket=, ssl-mode=, ssl-ca=, ssl-cert= "
                           "or ssl-key=, joined by &");
}

/* An empty part stays NULL. */
static bool decode(const char *text, size_t length, struct arena *arena, const char **decoded, struct error *err)
{
    char *out = arena_zeroed(arena, length + 1);
    *decoded = length > 0 ? out : NULL;
    for (size_t i = 0; i < length; i++) {
        int byte = (unsigned char)text[i];
        if (byte == '%') {
            if (i + 2 >= length || text_hex_digit(text[i + 1]) < 0 || text_hex_digit(text[i + 2]) < 0) {
                return reject("it has a % that two hexadecimal digits do not follow", err);
            }
            byte = text_hex_digit(text[i + 1]) * 16 + text_hex_digit(text[i + 2]);
            i += 2;
        }
        if (byte == 0) {
            return reject("it holds a NUL", err);
        }
        *out++ = (char)byte;
    }
    return true;
}

static bool take_host(const char *text, size_t length, struct arena *arena, struct my_url *url, struct error *err)
{
    const char *end = text + length;
    const char *bracket = text[0] == '[' ? memchr(text, ']', length) : NULL;
    const char *from = bracket != NULL ? bracket : text;
    const char *colon = memchr(from, ':', (size_t)(end - from));
    int64_t port = 0;
    if (colon != NULL &&
        (!text_parse_integer(colon + 1, (size_t)(end - colon - 1), &port) || port < 1 || port > UINT16_MAX)) {
        return reject("its port is not a number up to 65535", err);
    }
    url->port = (unsigned)port;
    return bracket != NULL ? decode(text + 1, (size_t)(bracket - text - 1), arena, &url->host, err)
                           : decode(text, (size_t)((colon != NULL ? colon : end) - text), arena, &url->host, err);
}

static bool take_tls_mode(const char *name, struct my_url *url, struct error *err)
{
    static const char *const names[] = {[TLS_DISABLED] = "disabled",
                                        [TLS_PREFERRED] = "preferred",
                                        [TLS_REQUIRED] = "required",
                                        [TLS_VERIFIED] = "verify_identity"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(name, names[i]) == 0) {
            url->tls = (enum tls_mode)i;
            return true;
        }
    }
    return reject("ssl-mode must be disabled, preferred, required or verify_identity", err);
}

static bool take_parameters(const char *query, struct arena *arena, struct my_url *url, struct error *err)
{
    const char *mode = NULL;
    const struct {
        const char *prefix;
        const char **value;
    } known[] = {{"socket=", &url->socket},
                 {"ssl-mode=", &mode},
                 {"ssl-ca=", &url->authority_file},
                 {"ssl-cert=", &url->certificate_file},
                 {"ssl-key=", &url->key_file}};
    for (; *query != '\0'; query += strcspn(query, "&")) {
        query++;
        size_t i = 0;
        while (i < COUNT_OF(known) && !text_starts_with(query, known[i].prefix)) {
            i++;
        }
        if (i == COUNT_OF(known)) {
            return reject("it has an unknown parameter", err);
        }
        const char *value = query + strlen(known[i].prefix);
        if (!decode(value, strcspn(value, "&"), arena, known[i].value, err)) {
            return false;
        }
    }
    url->tls = url->authority_file != NULL ? TLS_VERIFIED : TLS_PREFERRED;
    return mode == NULL || take_tls_mode(mode, url, err);
}

bool my_url_parse(const char *text, struct arena *arena, struct my_url *url, struct error *err)
{
    *url = (struct my_url){0};
    const char *login = strstr(text, "://") + strlen("://");
    size_t login_length = strcspn(login, "@/");
    const char *host = login[login_length] == '@' ? login + login_length + 1 : login;
    size_t user_length = host == login ? 0 : strcspn(login, ":@");
    const char *password = login + user_length + 1;
    const char *path = host + strcspn(host, "/?");
    const char *query = path + strcspn(path, "?");
    if (strchr(host, '@') != NULL) {
        return reject("it has an @ outside its place", err);
    }
    if (query - path < 2) {
        return reject("it names no database", err);
    }
    url->label = arena_format(arena, "mysql://%.*s%s%s", (int)user_length, login, user_length > 0 ? "@" : "", host);
    return decode(login, user_length, arena, &url->user, err) &&
           (password >= host || decode(password, (size_t)(host - password - 1), arena, &url->password, err)) &&
           take_host(host, (size_t)(path - host), arena, url, err) &&
           decode(path + 1, (size_t)(query - path - 1), arena, &url->database, err) &&
           take_parameters(query, arena, url, err);
}
