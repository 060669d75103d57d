/* A small HTTP server. Each connection has a thread, and each request is answered whole. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/format/json.h"

enum {
    LARGEST_REQUEST = 8 << 20
};

enum http_status {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_WRONG_METHOD = 405,
    HTTP_CONFLICT = 409,
    HTTP_TOO_LARGE = 413,
    HTTP_UNSUPPORTED_TYPE = 415,
    HTTP_UNPROCESSABLE = 422,
    HTTP_UNAVAILABLE = 503
};

struct http_request {
    struct MHD_Connection *connection;
    const char *path;
    bool is_post; /* and otherwise GET or HEAD */
    struct buffer body;
    /* The response. */
    enum http_status status; /* 0 until the request is answered */
    const char *type;
    struct buffer answer;
};

struct http_service {
    /* Sees a request before its body is read, and refuses it by answering. May be NULL. */
    void (*screen)(struct http_service *service, struct http_request *request);
    void (*serve)(struct http_service *service, struct http_request *request);
    struct MHD_Daemon *daemon;
    char address[64]; /* HOST:PORT, as in a URL */
    bool is_loopback;
};

/* NULL if the text is HOST:PORT or PORT; otherwise what is expected. */
const char *http_check_address(const char *text);
/* Port 0 picks a free port. */
MUST_CHECK bool http_start(struct http_service *service, const char *address, struct error *err);
/* Waits for the requests that are being answered. Does nothing if the service was not started. */
void http_stop(struct http_service *service);

/* NULL if the request has no such header. */
const char *http_header(const struct http_request *request, const char *name);
/* Takes over the reference to `answer`. */
void http_answer(struct http_request *request, enum http_status status, json_t *answer);
void http_refuse(struct http_request *request, enum http_status status, const char *message, const char *hint);
