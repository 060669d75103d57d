#include "drivers/postgresql/schema/respell.h"

#include <strings.h>

#include "drivers/postgresql/schema/user_types.h"

struct respelling {
    struct type_versions logged;
    const json_t *present;
    struct arena *arena;
};

/* Labels that were renamed in separate transactions may have borrowed each other's names in between. */
static bool were_renamed_together(const json_t *before, const json_t *after, const json_t *label)
{
    bool together = true;
    for (size_t i = 0; i < user_type_count_parts(before); i++) {
        const json_t *old = user_type_part(before, i);
        const json_t *other = user_type_find_part(after, "id", json_text_at(old, "id"));
        together &= user_types_agree(old, other, "version") || user_types_agree(label, other, "version");
    }
    return together;
}

static const char *respell_label(const struct respelling *respelling, const char *id, const char *text)
{
    const json_t *before = user_type_by_id(respelling->logged.former, id);
    const json_t *after = user_type_by_id(respelling->logged.present, id);
    const json_t *label = user_type_find_part(before, "name", text);
    label = label != NULL ? label : user_type_find_part(after, "name", text);
    const char *label_id = json_text_at(label, "id");
    const json_t *old = user_type_find_part(before, "id", label_id);
    const json_t *new = user_type_find_part(after, "id", label_id);
    if (old != NULL && !json_equal(old, new) && !were_renamed_together(before, after, new)) {
        return NULL;
    }
    return json_text_at(user_type_find_part(user_type_by_id(respelling->present, id), "id", label_id), "name");
}

/* Reads an element of an array or an attribute of a record, up to one of the ends. NULL if it is SQL's NULL. */
static const char *take_item(const char **text, bool is_array, struct arena *arena)
{
    struct buffer item = {0};
    const char *at = *text;
    bool is_quoted = *at == '"';
    for (bool in_quotes = false; *at != '\0' && (in_quotes || strchr(is_array ? ",}" : ",)", *at) == NULL); at++) {
        if ((*at == '\\' && at[1] != '\0') || (in_quotes && !is_array && *at == '"' && at[1] == '"')) {
            buffer_add(&item, ++at, 1);
        } else if (*at == '"') {
            in_quotes = !in_quotes;
        } else {
            buffer_add(&item, at, 1);
        }
    }
    *text = at;
    const char *taken = buffer_finish(&item, arena);
    return !is_quoted && text_equal(taken, is_array ? "NULL" : "") ? NULL : taken;
}

/* Quotes as the server does, since a target of another engine keeps the text. */
static void add_item(struct buffer *out, const char *item, bool is_array)
{
    bool is_quoted = item[0] == '\0' || strpbrk(item, is_array ? "\"\\{}, \t\n\r\v\f" : "\"\\(), \t\n\r\v\f") != NULL ||
                     (is_array && strcasecmp(item, "NULL") == 0);
    buffer_add_text(out, is_quoted ? "\"" : "");
    for (; *item != '\0'; item++) {
        if (*item == '"' || *item == '\\') {
            buffer_add(out, is_array ? "\\" : item, 1);
        }
        buffer_add(out, item, 1);
    }
    buffer_add_text(out, is_quoted ? "\"" : "");
}

static const char *respell(const struct respelling *respelling, const char *id, const char *text);

/* NOLINTBEGIN(misc-no-recursion): no type can contain itself. */
static bool respell_item(const struct respelling *respelling, const char *id, bool is_array, const char **text,
                         struct buffer *out)
{
    const char *item = take_item(text, is_array, respelling->arena);
    if (item == NULL) {
        buffer_add_text(out, is_array ? "NULL" : "");
        return true;
    }
    item = respell(respelling, id, item);
    if (item != NULL) {
        add_item(out, item, is_array);
    }
    return item != NULL;
}

static const char *respell_array(const struct respelling *respelling, const json_t *type, const char *text)
{
    struct buffer out = {0};
    size_t bounds = strcspn(text, "{");
    bool ok = true;
    buffer_add(&out, text, bounds);
    for (text += bounds; ok && *text != '\0';) {
        if (strchr("{},", *text) != NULL) {
            buffer_add(&out, text++, 1);
        } else {
            ok = respell_item(respelling, json_text_at(type, "inner"), true, &text, &out);
        }
    }
    const char *respelled = buffer_finish(&out, respelling->arena);
    return ok ? respelled : NULL;
}

/* An attribute that did not exist yet is NULL. */
static const char *respell_record(const struct respelling *respelling, const json_t *type, const char *text)
{
    struct buffer out = {0};
    bool ok = *text == '(';
    for (size_t i = 0; ok && i < user_type_count_parts(type); i++) {
        buffer_add_text(&out, i == 0 ? "(" : ",");
        if (*text == '(' || *text == ',') {
            text++;
            ok = respell_item(respelling, json_text_at(user_type_part(type, i), "inner"), false, &text, &out);
        }
    }
    buffer_add_text(&out, ")");
    const char *respelled = buffer_finish(&out, respelling->arena);
    return ok && text_equal(text, ")") ? respelled : NULL;
}

/* Whether the type, or one within it, has changed the text of any value since. */
static bool is_respelled(const struct respelling *respelling, const char *id)
{
    const json_t *type = user_type_by_id(respelling->present, id);
    const json_t *former = user_type_by_id(respelling->logged.former, id);
    former = former != NULL ? former : user_type_by_id(respelling->logged.present, id);
    bool found = type != NULL && ((former != NULL && pg_compare_type(former, type) != TYPES_SAME_VALUES) ||
                                  is_respelled(respelling, json_text_at(type, "inner")));
    for (size_t i = 0; user_type_kind(type) == TYPE_COMPOSITE && i < user_type_count_parts(type); i++) {
        found |= is_respelled(respelling, json_text_at(user_type_part(type, i), "inner"));
    }
    return found;
}

/* NULL if the value is in doubt. */
static const char *respell(const struct respelling *respelling, const char *id, const char *text)
{
    const json_t *type = user_type_by_id(respelling->present, id);
    if (user_type_by_id(respelling->logged.present, id) == NULL || type == NULL) {
        return text;
    }
    switch (user_type_kind(type)) {
    case TYPE_ENUM:
        return respell_label(respelling, id, text);
    case TYPE_DOMAIN:
        return respell(respelling, json_text_at(type, "inner"), text);
    case TYPE_COMPOSITE:
        return user_type_count_parts(type) > 0 ? respell_record(respelling, type, text) : text;
    case TYPE_ARRAY:
        return is_respelled(respelling, id) ||
                       user_type_kind(user_type_by_id(respelling->present, json_text_at(type, "inner"))) == TYPE_ENUM
                   ? respell_array(respelling, type, text)
                   : text;
    default:
        return is_respelled(respelling, id) ? NULL : text;
    }
}
/* NOLINTEND(misc-no-recursion) */

bool pg_respell(struct type_versions logged, const json_t *present, const struct column *column, struct value *value,
                struct arena *arena)
{
    const char *id = user_type_of_column(present, column);
    if (id == NULL || column->built_in || !value_has_bytes(value)) {
        return true;
    }
    const char *text = arena_copy(arena, value->bytes, value->length);
    /* A column that came later was filled in with its initial value, as that was spelled at some later time. */
    if (user_type_of_column(logged.present, column) == NULL && column->initial.tag == VALUE_TEXT) {
        return column->initial.length == value->length && memcmp(column->initial.bytes, text, value->length) == 0;
    }
    text = respell(&(struct respelling){logged, present, arena}, id, text);
    if (text != NULL) {
        *value = value_bytes(value->tag, text, strlen(text));
    }
    return text != NULL;
}
