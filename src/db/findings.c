#include "db/findings.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

enum {
    LONGEST_TEXT = 1536
};

static const char *format_text(struct arena *arena, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

static const char *format_text(struct arena *arena, const char *format, va_list arguments)
{
    char text[LONGEST_TEXT + 8];
    (void)vsnprintf(text, sizeof text, format, arguments);
    return arena_copy(arena, text, text_clip(text, LONGEST_TEXT));
}

void findings_add(struct findings *findings, enum finding_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = format_text(&findings->arena, format, arguments);
    va_end(arguments);
    *ARENA_PUSH(&findings->arena, findings->items, findings->count) = (struct finding){level, message, ""};
}

void findings_fix(struct findings *findings, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    findings->items[findings->count - 1].fix = format_text(&findings->arena, format, arguments);
    va_end(arguments);
}

void findings_add_error(struct findings *findings, const struct error *err)
{
    findings_add(findings, FINDING_PROBLEM, "%s", err->message);
    findings_fix(findings, "%s", err->hint);
}

bool findings_require_none(const struct findings *findings, struct error *err)
{
    const struct finding *first = NULL;
    int64_t others = 0;
    for (size_t i = 0; i < findings->count; i++) {
        if (findings->items[i].level == FINDING_PROBLEM) {
            others += first != NULL;
            first = first != NULL ? first : &findings->items[i];
        }
    }
    if (first == NULL) {
        return true;
    }
    if (others == 0) {
        error_set(err, ERROR_STOP, "%s", first->message);
    } else {
        error_set(err, ERROR_STOP, "%s (`spillway check` lists %s more problem%s)", first->message,
                  text_of_count(others).text, text_plural(others));
    }
    return error_hint(err, "%s", first->fix);
}

void findings_free(struct findings *findings)
{
    arena_free(&findings->arena);
    *findings = (struct findings){0};
}
