/*
 * Takes apart the URLs of databases and brokers. Parts come as written, since labels are made of them; url_decode gives
 * their values. Bytes that RFC 3986 forbids are accepted, because people leave passwords and names unencoded.
 */
#pragma once

#include "base/memory.h"

/* USER[:PASSWORD]. A missing part is NULL. */
struct url_login {
    const char *user;
    const char *password;
};

/* HOST[:PORT][/PATH][?QUERY]. */
struct url_location {
    const char *host; /* may be empty; an IPv6 address keeps its brackets */
    unsigned port;    /* 0 if missing */
    const char *path; /* with its first slash; may be empty */
    char *query;      /* NULL if missing */
};

/* The text after "://", or all of it if there is no scheme. */
const char *url_skip_scheme(const char *url);
struct url_login url_split_login(const char *login, size_t length, struct arena *arena);
/* Moves *rest past the login, if any. As in libpq, a login ends at the first @, unless a slash comes first. */
struct url_login url_take_login(const char **rest, struct arena *arena);
/* Returns false if the host or the port is malformed. */
MUST_CHECK bool url_parse_location(const char *text, struct arena *arena, struct url_location *location);
/* Cuts the next NAME[=VALUE] off the query, and returns the name. *query is NULL after the last parameter. */
const char *url_take_parameter(char **query, const char **value);

/* Decodes each %XX, and leaves any other percent sign as it is. NULL stays NULL. */
const char *url_decode(const char *part, struct arena *arena);
/* Returns why the part is not properly percent-encoded, or NULL. */
const char *url_check_encoding(const char *part);
