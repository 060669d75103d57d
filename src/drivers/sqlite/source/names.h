/* The objects that we keep in a source's file, apart from the triggers. */
#pragma once

/* The ring: a table to which triggers append the address of each changed row, and which keeps only the latest rows. */
#define RING_TABLE "spillway_keys"
#define RING_FIXED_COLUMNS_SQL "id INTEGER PRIMARY KEY, table_id, nonce"
/* Which log watches which table. */
#define WATCH_TABLE "spillway_watches"
#define IDENTITY_TABLE "spillway_identity"
/* Migration tools leave views alone, so this view shows that the file is a source even if no trigger is left. */
#define MARKER_VIEW "spillway_marker"
