#ifndef SPILLWAY_DRIVERS_MYSQL_URL_H
#define SPILLWAY_DRIVERS_MYSQL_URL_H

#include "base/memory.h"

enum tls_mode {
    TLS_DISABLED,
    TLS_PREFERRED,
    TLS_REQUIRED,
    TLS_VERIFIED
};

/* What the URL leaves out is NULL or 0, and comes from the client's option files. */
struct my_url {
    const char *user;
    const char *password;
    const char *host;
    unsigned port;
    const char *database;
    const char *socket;
    enum tls_mode tls;
    const char *authority_file;
    const char *certificate_file;
    const char *key_file;
    const char *label;
};

MUST_CHECK bool my_url_parse(const char *text, struct arena *arena, struct my_url *url, struct error *err);

#endif
