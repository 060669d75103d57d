/* Parses nats://[USER:PASSWORD@ or TOKEN@]HOST[:PORT][,HOST[:PORT]]...[?NAME=VALUE&...], or the same with tls://. */
#pragma once

#include "db/queue.h"

/* What the URL leaves out is NULL. */
struct broker_url {
    struct queue_address address;
    bool is_secure;
    const char **servers; /* each as a URL of its own */
    size_t server_count;
    const char *user;
    const char *password;
    const char *token;
    /* Paths. */
    const char *creds;
    const char *ca;
    const char *cert;
    const char *key;
};

MUST_CHECK bool broker_url_parse(const char *text, struct arena *arena, struct broker_url *url, struct error *err);
/* Fills what is missing from the variables that NATS's own tools read. */
void broker_url_complete(struct broker_url *url);
