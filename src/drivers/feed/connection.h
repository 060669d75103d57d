/* A connection to a feed: its folder, and its store, the database in that folder that holds the journal. */
#pragma once

#include "db/db.h"

struct feed_db {
    struct db db;
    const char *folder;
    struct db *store;
    bool holds_back; /* the last merge left committed units waiting */
};

static inline struct feed_db *feed_of(struct db *db)
{
    return (struct feed_db *)db;
}
