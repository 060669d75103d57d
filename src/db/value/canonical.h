/* Encodes values so that a source's and a target's have equal bytes exactly when replication would equate them. */
#pragma once

#include "db/db.h"

/* How the values of a column are compared. */
enum canonical_form {
    CANONICAL_AS_STORED,
    CANONICAL_NUMBER,
    CANONICAL_DOUBLE,
    CANONICAL_SINGLE,
    CANONICAL_DOUBLE_IN_SINGLE, /* a single stands only for the doubles that it holds without rounding */
    CANONICAL_TEXT,
    CANONICAL_PADDED_TEXT,
    CANONICAL_BYTES,
    CANONICAL_TIME,
    CANONICAL_UUID,
    CANONICAL_JSON
};

enum canonical_form canonical_form_of(const struct db *source, const struct db *target,
                                      const struct mapped_column *column);
/* For a column that both ends write: the master's type decides, unless that type accepts any spelling. */
enum canonical_form canonical_form_shared(const struct db *master, const struct db *replica,
                                          const struct column *at_master, const struct column *at_replica);
void canonical_add(enum canonical_form form, const struct value *value, struct buffer *out);
