/* The tables in which a virtual table's module stores its data. SQLite recognises them by name alone. */
#pragma once

#include "drivers/sqlite/schema/objects.h"

enum storage_role {
    STORAGE_NONE,
    /*
     * The application's SQLite may take the table for a module's storage. In defensive mode it then refuses to open the
     * file if the table has a trigger.
     */
    STORAGE_BY_NAME,
    STORAGE_CERTAIN, /* the table is a module's storage */
};

/* A file's virtual tables. */
struct virtual_tables {
    struct virtual_table *items;
    size_t count;
};

struct virtual_tables sqlite_virtual_tables(struct objects objects, struct arena *arena);
enum storage_role sqlite_storage_role(struct virtual_tables tables, const char *name);
