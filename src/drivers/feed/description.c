#include "drivers/feed/description.h"

#include <errno.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/format/text_file.h"
#include "base/text.h"
#include "drivers/feed/folder.h"
#include "drivers/feed/types.h"

enum {
    FORMAT = 1, /* of the description and of the records */
    LARGEST_FILE = 4 << 20,
    MOST_LEVELS = 15,
    MOST_COLUMNS = 900, /* a CD table with before images has two for each, and SQLite allows 2,000 */
    MOST_KEY_COLUMNS = 32,
    LONGEST_NAME = 128
};

const struct feed_segment *feed_description_find(const struct feed_description *description, const char *name)
{
    for (size_t i = 0; i < description->count; i++) {
        if (strcasecmp(description->tables[i].name, name) == 0) {
            return &description->segments[i];
        }
    }
    return NULL;
}

bool feed_segment_depends_on(const struct feed_segment *segment, const struct feed_segment *ancestor)
{
    while (segment->parent != NULL && segment->parent != ancestor) {
        segment = segment->parent;
    }
    return segment->parent != NULL;
}

static bool read_name(const json_t *object, struct arena *arena, const char **name, struct error *err)
{
    *name = arena_text(arena, feed_document_name(json_object_get(object, "name")));
    return (*name != NULL && strlen(*name) <= LONGEST_NAME) ||
           error_set(err, ERROR_STOP, "it must be an object with a \"name\" of 1 to %d bytes", LONGEST_NAME);
}

static bool read_flag(const json_t *field, const char *name, bool *flag, struct error *err)
{
    const json_t *given = json_object_get(field, name);
    *flag = json_is_true(given);
    return given == NULL || json_is_boolean(given) || error_set(err, ERROR_STOP, "\"%s\" must be true or false", name);
}

static bool add_column(struct table *table, struct column column, struct error *err)
{
    if (table_find_column(table, column.name, true) >= 0) {
        return error_set(err, ERROR_STOP, "its table would have two columns named %s, counting its parents' keys",
                         column.name);
    }
    table->columns[table->column_count++] = column;
    return true;
}

static bool read_field(json_t *field, struct feed_segment *segment, struct arena *arena, struct error *err)
{
    static const char *const members[] = {"name", "type", "not_null", "optional", "note", NULL};
    const char *name = NULL;
    const char *type = feed_document_name(json_object_get(field, "type"));
    bool *is_optional = &segment->is_optional[segment->table->column_count];
    struct column column;
    if (!read_name(field, arena, &name, err)) {
        return error_wrap(err, "field %zu", segment->table->column_count - segment->inherited + 1);
    }
    bool ok = feed_document_require_members(field, members, err) &&
              ((type != NULL && feed_type_parse(type, arena, &column)) ||
               error_set(err, ERROR_STOP, "its \"type\" must be one of: " FEED_TYPE_NAMES)) &&
              read_flag(field, "not_null", &column.not_null, err) && read_flag(field, "optional", is_optional, err) &&
              (!column.not_null || !*is_optional || error_set(err, ERROR_STOP, "it cannot be optional and not_null"));
    column.name = name;
    return (ok && add_column(segment->table, column, err)) || error_wrap(err, "field %s", name);
}

static bool read_key(const json_t *key, struct feed_segment *segment, struct error *err)
{
    struct table *table = segment->table;
    size_t count = json_is_string(key) ? 1 : json_array_size(key);
    if (count == 0 || table->key_count + count > MOST_KEY_COLUMNS) {
        return error_set(err, ERROR_STOP, "its \"key\" must list 1 to %d of its fields, less its parents' keys",
                         MOST_KEY_COLUMNS);
    }
    for (size_t i = 0; i < count; i++) {
        const char *name = feed_document_name(json_is_string(key) ? key : json_array_get(key, i));
        int column = name != NULL ? table_find_column(table, name, false) : -1;
        if (column < (int)segment->inherited || table_key_includes(table, (size_t)column)) {
            return error_set(err, ERROR_STOP, "its key has \"%.80s\" twice, or that is none of its fields",
                             name != NULL ? name : "");
        }
        if (table->columns[column].kind == KIND_REAL || segment->is_optional[column]) {
            return error_set(err, ERROR_STOP, "field %s is in its key, and so cannot be real or optional", name);
        }
        table->columns[column].not_null = true;
        table->key[table->key_count++] = (size_t)column;
    }
    return true;
}

static bool inherit_keys(struct feed_segment *segment, struct arena *arena, struct error *err)
{
    const struct table *parent = segment->parent->table;
    struct table *table = segment->table;
    for (size_t i = 0; i < parent->key_count; i++) {
        struct column column = parent->columns[parent->key[i]];
        if (i >= segment->parent->inherited) {
            column.name = arena_format(arena, "%s_%s", parent->name, column.name);
        }
        table->key[table->key_count++] = i;
        if (!add_column(table, column, err)) {
            return false;
        }
    }
    segment->inherited = parent->key_count;
    return true;
}

/* The reader sends each dependent segment its own cascade. Referring to the root tells Apply not to derive more. */
static bool refer_to_root(struct feed_segment *segment, struct arena *arena, struct error *err)
{
    const struct feed_segment *root = segment;
    int levels = 1;
    for (; root->parent != NULL; levels++) {
        root = root->parent;
    }
    struct table *table = segment->table;
    table->references = ARENA_NEW(arena, struct reference, 1);
    table->references[table->reference_count++] = (struct reference){
        .name = arena_format(arena, "%s_in_%s", table->name, root->table->name),
        .parent = root->table,
        .columns = table->key,
        .parent_columns = root->table->key,
        .column_count = root->table->key_count,
        .on_delete = ACTION_CASCADE,
    };
    return levels <= MOST_LEVELS || error_set(err, ERROR_STOP, "it is nested deeper than %d levels", MOST_LEVELS);
}

static bool read_layout(json_t *object, const struct feed_description *description, struct feed_segment *segment,
                        struct arena *arena, struct error *err)
{
    const json_t *fields = json_object_get(object, "fields");
    const json_t *parent = json_object_get(object, "parent");
    size_t room = json_array_size(fields) + MOST_KEY_COLUMNS;
    if (json_array_size(fields) == 0 || json_array_size(fields) > MOST_COLUMNS) {
        return error_set(err, ERROR_STOP, "its \"fields\" must be a list of 1 to %d", MOST_COLUMNS);
    }
    segment->table->columns = ARENA_NEW(arena, struct column, room);
    segment->table->key = ARENA_NEW(arena, size_t, MOST_KEY_COLUMNS);
    segment->is_optional = ARENA_NEW(arena, bool, room);
    if (parent != NULL && !json_is_null(parent)) {
        segment->parent =
            feed_document_name(parent) != NULL ? feed_description_find(description, feed_document_name(parent)) : NULL;
        if (segment->parent == NULL) {
            return error_set(err, ERROR_STOP, "its \"parent\" must name a segment that is listed before it");
        }
        if (!inherit_keys(segment, arena, err) || !refer_to_root(segment, arena, err)) {
            return false;
        }
    }
    for (size_t i = 0; i < json_array_size(fields); i++) {
        if (!read_field(json_array_get(fields, i), segment, arena, err)) {
            return false;
        }
    }
    return read_key(json_object_get(object, "key"), segment, err);
}

static bool add_segment(json_t *object, struct feed_description *description, struct arena *arena, struct error *err)
{
    static const char *const members[] = {"name", "parent", "key", "fields", "note", NULL};
    struct feed_segment *segment = &description->segments[description->count];
    const char *name = NULL;
    if (!read_name(object, arena, &name, err)) {
        return error_wrap(err, "segment %zu", description->count + 1);
    }
    segment->table = &description->tables[description->count];
    *segment->table = (struct table){.schema = FEED_SCHEMA, .name = name, .label = name};
    bool ok =
        (feed_description_find(description, name) == NULL || error_set(err, ERROR_STOP, "it is listed twice")) &&
        (!table_name_is_ours(name) || error_set(err, ERROR_STOP, "no name may start with ibmsnap_ or spillway_")) &&
        feed_document_require_members(object, members, err) && read_layout(object, description, segment, arena, err);
    description->count++;
    return ok || error_wrap(err, "segment %s", name);
}

static bool read_logs(const json_t *root, const char *member, struct arena *arena, struct text_list *names,
                      struct error *err)
{
    const json_t *list = json_object_get(root, member);
    bool ok = list == NULL || json_is_array(list);
    for (size_t i = 0; ok && i < json_array_size(list); i++) {
        const char *name = feed_document_name(json_array_get(list, i));
        ok = name != NULL && feed_is_log_name(name);
        text_list_add(names, arena_text(arena, name), arena);
    }
    return ok || error_set(err, ERROR_STOP, "\"%s\" must list files of the folder, as in [\"east.jsonl\"]", member);
}

/* The format is checked first, since a newer format may have any members. */
static bool check_format(const json_t *root, struct error *err)
{
    const json_t *format = json_object_get(root, "format");
    if (json_integer_value(format) > FORMAT) {
        error_set(err, ERROR_STOP, "it has format %" JSON_INTEGER_FORMAT ", and this program knows none after %d",
                  json_integer_value(format), FORMAT);
        return error_hint(err, "upgrade Spillway here, or have the producers write format %d", FORMAT);
    }
    return format == NULL || json_integer_value(format) > 0 ||
           error_set(err, ERROR_STOP, "its \"format\" must be the number %d", FORMAT);
}

static bool read_root(json_t *root, struct arena *arena, struct feed_description *description, struct error *err)
{
    static const char *const members[] = {"segments", "wait_for", "retired", "format", "note", NULL};
    const json_t *segments = json_object_get(root, "segments");
    size_t count = json_array_size(segments);
    description->tables = ARENA_NEW(arena, struct table, count);
    description->segments = ARENA_NEW(arena, struct feed_segment, count);
    bool ok = check_format(root, err) && feed_document_require_members(root, members, err) &&
              (count > 0 || error_set(err, ERROR_STOP, "\"segments\" must be a list of at least one"));
    for (size_t i = 0; ok && i < count; i++) {
        ok = add_segment(json_array_get(segments, i), description, arena, err);
    }
    return ok && read_logs(root, "wait_for", arena, &description->awaited, err) &&
           read_logs(root, "retired", arena, &description->retired, err);
}

bool feed_description_parse(const char *text, struct arena *arena, struct feed_description *description,
                            struct error *err)
{
    json_auto_t *root = NULL;
    int line = 0;
    *description = (struct feed_description){0};
    bool ok = feed_document_parse(cursor_over(text, strlen(text)), &root, &line, err) &&
              read_root(root, arena, description, err);
    return ok || (line > 0 && error_wrap(err, "line %d", line));
}

bool feed_description_read(const char *folder, struct arena *arena, struct feed_description *description,
                           struct error *err)
{
    const char *path = arena_format(arena, "%s/" FEED_DESCRIPTION, folder);
    const char *bytes = NULL;
    size_t length = 0;
    struct stat status;
    /* Opening a pipe would wait for its writer. */
    bool is_special = stat(path, &status) == 0 && !S_ISREG(status.st_mode);
    if (is_special || !text_file_read(path, LARGEST_FILE, arena, &bytes, &length)) {
        error_set(err, ERROR_STOP, "cannot read %s: %s", path,
                  is_special ? "it is not a regular file" : strerror(errno));
        return error_hint(
            err, "a feed's folder describes its segments in that file, of at most 4 MB: see docs/guides/feeds.md");
    }
    const char *text = text_file_decode(bytes, length, arena);
    if (text == NULL ? error_set(err, ERROR_STOP, "it is not text")
                     : feed_description_parse(text, arena, description, err)) {
        return true;
    }
    error_wrap(err, "%s", path);
    return err->hint[0] == '\0' && error_hint(err, "correct the description; docs/guides/feeds.md has its format");
}
