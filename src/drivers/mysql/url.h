/* Reads connection settings from a MySQL URL, and completes them from the option files. */
#pragma once

#include <stdint.h>

#include "drivers/mysql/option_file.h"

enum tls_mode {
    TLS_UNSTATED,
    TLS_DISABLED,
    TLS_PREFERRED,
    TLS_REQUIRED,
    TLS_VERIFY_CA,
    TLS_VERIFY_IDENTITY
};

/* What the URL leaves out is NULL or 0. */
struct my_url {
    const char *user;
    const char *password;
    const char *host;
    unsigned port;
    bool needs_tcp; /* the library would take "localhost" for its default socket, whatever the port */
    const char *database;
    const char *socket;
    enum tls_mode tls;
    const char *authority_file;
    const char *certificate_file;
    const char *key_file;
    int64_t timeout; /* in seconds */
    bool allows_replica;
    const char *label;
};

MUST_CHECK bool my_url_parse(const char *text, struct arena *arena, struct my_url *url, struct error *err);
/* Takes what the URL leaves out from the option files, or else from the defaults. */
MUST_CHECK bool my_url_complete(struct my_url *url, const struct file_options *options, struct error *err);
