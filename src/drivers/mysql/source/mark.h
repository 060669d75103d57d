/* A mark is a commit of our own, which makes every running reader of the log report a position. */
#pragma once

#include "db/db.h"

/* Commits a mark with a new nonce, which is not 0. */
MUST_CHECK bool mark_write(struct db *db, uint64_t *nonce, struct error *err);
