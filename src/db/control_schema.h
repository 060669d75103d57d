/* The names of a control schema and of the tables in it. */
#pragma once

#include "base/memory.h"

#define DEFAULT_CONTROL_SCHEMA "asn"
#define SCHEMA_NAME_RULE "up to 24 lower-case letters, digits and underscores, other than cd and cd_..."

struct db;

/* Whether a Capture schema can have the name. */
bool control_schema_is_valid(const char *name);
/* A control table's own name: where the engine has no schemas, a Capture schema other than the default is a prefix. */
const char *control_schema_table(const struct db *db, const char *name, struct arena *arena);
