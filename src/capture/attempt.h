/*
 * The state of one attempt of a Capture worker, from connecting until an error or a restart, and where its changes go.
 */
#pragma once

#include "capture/capture.h"
#include "capture/source_log.h"
#include "catalog/sources.h"
#include "model/pump.h"

struct capture_attempt {
    struct capture_options *options;
    struct arena arena;
    struct db *db; /* DB_CAPTURE; holds the route's lock */
    struct db *data;
    struct capture_settings settings;
    struct schema schema;
    struct restart_point restart;
    struct source_table *source_tables;
    const struct registration **registrations; /* one for each source table */
    size_t count;
    int64_t digest; /* of the registrations that the source tables were built from */
    const char *digest_sql;
    int64_t started; /* when reading began */
    int64_t change_count;
    struct publisher *publisher;
};

/* Where a worker's changes go. */
struct destination {
    /* Answers the members' requests, and builds the source tables. */
    bool (*prepare)(struct capture_attempt *attempt, struct error *err);
    /* Gives the pump a writer, and runs the pump. */
    bool (*deliver)(struct capture_attempt *attempt, struct pump *pump, struct error *err);
    /* Ends every attempt. `failure` is NULL after a success. May be NULL. */
    void (*finish)(struct capture_attempt *attempt, const struct error *failure);
};

extern const struct destination cd_destination;
extern const struct destination queue_destination;

/* Also stores the registrations' digest, and allocates the source tables. */
MUST_CHECK bool capture_attempt_read_registrations(struct capture_attempt *attempt, struct registrations *registrations,
                                                   struct error *err);
/*
 * Fails with ERROR_RESTART if a member asks for capturing, Capture is suspended, the registrations have changed, or the
 * SQL expression `more` is not 0. The statements of `first` run before that is checked.
 */
MUST_CHECK bool capture_attempt_check_requests(struct capture_attempt *attempt, const char *first, const char *more,
                                               struct error *err);
/* A dropped table stays in the schema while it has readers, so that its last changes are captured. */
MUST_CHECK bool capture_attempt_add_dropped_tables(struct capture_attempt *attempt, struct error *err);
