#include "define/column_names.h"

#include <ctype.h>
#include <strings.h>

static const char *trimmed(const char *text, size_t length, struct arena *arena)
{
    for (; length > 0 && isspace((unsigned char)*text); length--) {
        text++;
    }
    while (length > 0 && isspace((unsigned char)text[length - 1])) {
        length--;
    }
    return arena_copy(arena, text, length);
}

const char *name_find_outside_quotes(const char *text, const char *sought)
{
    for (char quote = '\0'; *text != '\0'; text++) {
        if (quote == '\0' && strncasecmp(text, sought, strlen(sought)) == 0) {
            return text;
        }
        quote = *text == quote ? '\0' : quote == '\0' && (*text == '"' || *text == '`') ? *text : quote;
    }
    return NULL;
}

struct text_list names_split(const struct text_list *texts, struct arena *arena)
{
    struct text_list names = {0};
    for (size_t i = 0; i < texts->count; i++) {
        for (const char *start = texts->items[i]; start != NULL;) {
            const char *comma = name_find_outside_quotes(start, ",");
            const char *name = trimmed(start, comma != NULL ? (size_t)(comma - start) : strlen(start), arena);
            if (name[0] != '\0') {
                text_list_add(&names, name, arena);
            }
            start = comma != NULL ? comma + 1 : NULL;
        }
    }
    return names;
}

const char *name_plain(const char *text, size_t length, struct arena *arena)
{
    const char *name = trimmed(text, length, arena);
    length = strlen(name);
    if (length < 2 || (name[0] != '"' && name[0] != '`') || name[length - 1] != name[0]) {
        return name;
    }
    struct buffer plain = {0};
    for (size_t i = 1; i < length - 1; i += name[i] == name[0] ? 2 : 1) {
        buffer_add_byte(&plain, name[i]);
    }
    return buffer_finish(&plain, arena);
}

int column_named(const struct table *table, const char *name, struct arena *arena)
{
    int found = table_find_column(table, name, false);
    name = name_plain(name, strlen(name), arena);
    found = found >= 0 ? found : table_find_column(table, name, false);
    size_t alike = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        alike += strcasecmp(table->columns[i].name, name) == 0;
    }
    return found < 0 && alike == 1 ? table_find_column(table, name, true) : found;
}

bool column_fail_to_find(const struct table *table, const char *name, struct error *err)
{
    SCOPED(buffer_free) struct buffer all = {0};
    const char *similar = NULL;
    for (size_t i = 0; i < table->column_count; i++) {
        buffer_add_format(&all, "%s%s", i > 0 ? ", " : "", table->columns[i].name);
        similar = text_resembles(name, table->columns[i].name) ? table->columns[i].name : similar;
    }
    error_set(err, ERROR_STOP, "table %s has no column %s", table->label, name);
    error_hint(err, similar != NULL ? "did you mean %s?" : "it has %.600s",
               similar != NULL ? similar : buffer_text(&all));
    return false;
}
