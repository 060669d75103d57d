/* An open source server, with its tables and registrations. */
#pragma once

#include "catalog/sets.h"
#include "catalog/sources.h"
#include "define/session.h"

struct source_site {
    struct db *data;
    struct db *capture;
    const char *identity; /* NULL if it has none yet */
    bool has_control_tables;
    struct schema tables;
    struct registrations registrations;
};

MUST_CHECK bool source_site_open(struct session *session, const char *argument, struct source_site *site,
                                 struct error *err);
/* The same, but skips describing the tables, which can be slow. */
MUST_CHECK bool source_site_open_without_tables(struct session *session, const char *argument, struct source_site *site,
                                                struct error *err);
MUST_CHECK bool source_site_of_set(struct session *session, struct db *control, const struct set *set,
                                   struct source_site *site, struct error *err);
/* Reads an open database as a source. */
MUST_CHECK bool source_site_read(struct session *session, struct db *data, struct source_site *site, struct error *err);
/* Chooses an identity for a source that has none. source_site_plan stores it. */
void source_site_choose_identity(struct session *session, struct source_site *site);
/* Plans the identity and Capture's control tables, where they are missing. Call once for each plan. */
MUST_CHECK bool source_site_plan(struct session *session, struct source_site *site, struct error *err);
