/*
 * Tracks the control tables and registrations that deferred plans will create, so that a later plan of the same command
 * can build on them. Nothing is tracked unless session->pending_catalog is set.
 */
#pragma once

#include "define/source/source_site.h"

/* Zero-initialize. Points into the arenas of the session and its plan. */
struct pending_catalog {
    struct pending_schema {
        const char *fingerprint;
        const char *name;
        unsigned groups; /* a bit for each group of control tables */
        struct registrations registrations;
    } * schemas;
    size_t count;
};

/* As catalog_plan_create, unless an earlier plan has done it. */
MUST_CHECK bool pending_catalog_plan_tables(struct session *session, struct db *db, enum control_group group,
                                            struct error *err);
void pending_catalog_add_registration(struct session *session, const struct source_site *site,
                                      const struct registration *registration);
/* Adds the pending registrations to the site, replacing older ones for the same tables. */
void pending_catalog_merge(struct session *session, struct source_site *site);
