/*
 * Tracing the schema changes since the last change scan: which table each shadow now belongs to, what its layout has
 * become, and whether rows may have changed unseen.
 *
 * SQLite keeps no history of DDL, but leaves two kinds of proof. It rewrites renamed columns in our column trigger. And
 * each statement raises the schema's version by one, so if the statements that must have run account for the whole
 * rise, no others did. Without proof, columns are matched by name and the table is compared with its shadow.
 */
#pragma once

#include "drivers/sqlite/schema/table_info.h"
#include "drivers/sqlite/source/layout/layout.h"

/* Enough about a schema to tell later which objects are new, and whether any has gone or moved. */
struct schema_fingerprint {
    int64_t version;
    int64_t hash;
    int64_t newest_object;
};

/* A row of the journal's table `shadowed`. */
struct shadow_record {
    int64_t id;
    const char *name;
    int64_t signature;
    bool by_rowid;
    int64_t unique_signature;
    struct layout layout;       /* its serial is 0 in a record of format 1 */
    const char *column_trigger; /* the trigger's name, or NULL */
    const char *column_trigger_sql;
};

/* What the journal knows of the application's schema. Zeroed if there is no journal. */
struct known_schema {
    struct schema_fingerprint fingerprint;
    struct shadow_record *records;
    size_t count;
    struct result used_ids;
};

/* Call in a transaction. */
MUST_CHECK bool sqlite_known_schema_read(struct sqlite_db *journal, struct arena *arena, struct known_schema *known,
                                         struct error *err);
/* The table that has the record's name or, failing that, has taken its column trigger along. NULL if there is none. */
const struct object *sqlite_table_of_record(const struct shadow_record *record, struct objects objects);
/* Numbers a table that has no shadow. The same description gets the same numbers until one is recorded. */
void sqlite_number_new_table(const struct known_schema *known, struct table *table);

struct traced_table {
    const struct table_info *info;
    const struct shadow_record *record; /* NULL for a table without a usable shadow */
    const struct object *column_trigger;
    struct layout former; /* of the shadow; not yet stored if the record is of format 1 */
    struct layout layout; /* not yet stored if it is new */
    bool has_guessed_values;
};

struct trace {
    struct traced_table *tables; /* one for each that was asked for */
    struct schema_fingerprint fingerprint;
    bool is_proven; /* objects were created, tables renamed, and columns added, dropped or renamed, but nothing else */
};

/* Takes the application's objects, tables and schema version as of one transaction. */
struct trace sqlite_trace(const struct known_schema *known, struct objects objects, int64_t version,
                          const struct table_info *tables, size_t count, struct arena *arena);

struct schema_fingerprint sqlite_fingerprint_of(struct objects objects, int64_t version);
