/*
 * Describes the application's types, and compares two such descriptions. A description is a JSON object: "columns" has
 * the OID of each column's type by the column's number, and "types" has every type that is reached from there, by its
 * OID. A type's "parts" are its labels, attributes or constraints, and "inner" is the OID of a type that it contains.
 */
#pragma once

#include "base/format/json.h"
#include "db/db.h"

enum user_type_kind {
    TYPE_ARRAY = 'a',
    TYPE_COMPOSITE = 'c',
    TYPE_DOMAIN = 'd',
    TYPE_ENUM = 'e'
};

/* The type's id; NULL if it is built in. */
const char *user_type_of_column(const json_t *types, const struct column *column);
/* See add_dropped in struct type_driver. */
MUST_CHECK bool pg_add_dropped_type(struct db *db, const json_t *former, const struct column *column, json_t *present,
                                    struct error *err);
/* Fills in the user_types of tables that are sorted by their ids. */
MUST_CHECK bool pg_add_user_types(struct db *db, struct schema *schema, struct arena *arena, struct error *err);
/* Describes those types of `db` that have the names of the types in `like`. The caller releases *types. */
MUST_CHECK bool pg_read_namesakes(struct db *db, struct type_versions like, json_t **types, struct error *err);
enum type_change pg_compare_types(struct type_versions versions);
/* Both versions have the same OID. */
enum type_change pg_compare_type(const json_t *former, const json_t *present);

/* These return NULL if there is none, and accept NULL. */

const json_t *user_type_by_id(const json_t *types, const char *id);
const json_t *user_type_by_name(const json_t *types, const char *name);
/* The part whose "id" or "name" has that value. */
const json_t *user_type_find_part(const json_t *type, const char *key, const char *value);

static inline int user_type_kind(const json_t *type)
{
    return type != NULL ? json_text_at(type, "kind")[0] : 0;
}

static inline size_t user_type_count_parts(const json_t *type)
{
    return json_array_size(json_object_get(type, "parts"));
}

static inline const json_t *user_type_part(const json_t *type, size_t index)
{
    return json_array_get(json_object_get(type, "parts"), index);
}

static inline bool user_types_agree(const json_t *a, const json_t *b, const char *key)
{
    const json_t *left = json_object_get(a, key);
    const json_t *right = json_object_get(b, key);
    return left == right || json_equal(left, right);
}

/* Iterates over all types: for (void *at = user_types_first(types); at != NULL; at = user_types_next(types, at)). */
static inline void *user_types_first(const json_t *types)
{
    return json_object_iter(json_object_get(types, "types"));
}

static inline void *user_types_next(const json_t *types, void *at)
{
    return json_object_iter_next(json_object_get(types, "types"), at);
}
