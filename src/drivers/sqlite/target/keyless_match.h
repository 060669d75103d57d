/* Finding rows that have no key, by the storage class and the bytes of all their identifying values. */
#pragma once

#include "drivers/sqlite/target/row_store.h"

struct sought_rows {
    struct sought_row *items; /* distinct, and sorted */
    size_t count;
    size_t width;
};

/* The rows have the source's layout, and must outlive the result. */
MUST_CHECK bool sqlite_keyless_match_prepare(const struct row_store *store, struct row_list rows, struct arena *arena,
                                             struct sought_rows *sought, struct error *err);
/* Lists the address of one stored row for each row that is still sought, where there is one. */
MUST_CHECK bool sqlite_keyless_match_find(struct row_store *store, struct sought_rows *sought, struct arena *arena,
                                          struct row_list *addresses, struct error *err);
