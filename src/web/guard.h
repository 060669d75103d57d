/* Keeps other sites, and clients without the token, out of the console. */
#pragma once

#include "define/table_filter.h"
#include "web/http.h"

struct guard {
    const char *token;
    struct text_list hosts; /* the names that are allowed beside localhost and IP addresses */
};

/* Answers a request that must be refused, and leaves any other alone. */
void guard_screen(const struct guard *guard, struct http_request *request);
