/* A stream of numbered messages at a broker. One thread at a time uses it. */
#pragma once

#include "base/cursor.h"
#include "base/memory.h"

/* Limits for a stream that is being created. Zero leaves the choice to the driver. */
struct queue_limits {
    int64_t bytes;
    int64_t age; /* in microseconds */
    int64_t replicas;
};

struct queue_address {
    const char *label;  /* the URL without secrets, limits and local files */
    const char *broker; /* the label without the stream */
    const char *stream; /* NULL unless the URL names one */
    bool has_credentials;
    struct queue_limits limits;
};

/* Numbers start at 1. Some between the first and the last may have been deleted. */
struct queue_state {
    bool exists;
    uint64_t first; /* above `last` if there is no message */
    uint64_t last;
    uint64_t count;
    size_t largest_message;
};

/* The first member of each queue driver's own connection struct. */
struct queue {
    const struct queue_driver *driver;
    struct arena arena;
    const char *label;
    const char *stream;
};

struct queue_driver {
    const char *const *prefixes; /* of URLs; the list ends with NULL */
    size_t connection_size;
    /* Fails with ERROR_USAGE. */
    bool (*parse_url)(const char *url, struct arena *arena, struct queue_address *address, struct error *err);
    bool (*open)(struct queue *queue, const char *url, struct error *err);
    /* Also called after a failed open. */
    void (*close)(struct queue *queue);
    /* Fails if the stream is of a kind that would not keep our messages. */
    bool (*describe)(struct queue *queue, struct queue_state *state, struct error *err);
    bool (*create)(struct queue *queue, const struct queue_limits *limits, struct error *err);
    bool (*purge)(struct queue *queue, struct error *err);
    bool (*drop)(struct queue *queue, struct error *err);
    /* Called after `describe`. The message is stored under this number, right after its predecessor, or not at all. */
    bool (*append)(struct queue *queue, uint64_t number, const void *bytes, size_t length, struct error *err);
    /* Waits until all appended messages are stored, and wakes the readers in `await`. */
    bool (*flush)(struct queue *queue, struct error *err);
    /*
     * The message is valid until the next call. If there is none, message->at is NULL. The messages up to `ahead` are
     * known to be stored, and will be fetched next.
     */
    bool (*fetch)(struct queue *queue, uint64_t number, uint64_t ahead, struct cursor *message, struct error *err);
    /* Returns after a flush elsewhere, with its last number; or with 0 when `wakeup` is readable or the time is up. */
    bool (*await)(struct queue *queue, int wakeup, int64_t timeout, uint64_t *last, struct error *err);
    /* Before the program ends. */
    void (*shut_down)(void);
};

/* Called once, by main.c. */
void queue_register_driver(const struct queue_driver *chosen);
bool queue_is_url(const char *url);
MUST_CHECK bool queue_parse_url(const char *url, struct arena *arena, struct queue_address *address, struct error *err);
MUST_CHECK bool queue_open(const char *url, const char *stream, struct queue **queue, struct error *err);
/* NULL is allowed. */
void queue_close(struct queue *queue);
