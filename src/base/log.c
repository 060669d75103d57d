#include "base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/format/json.h"
#include "base/text.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char footer[512];
static bool uses_json;
static _Thread_local struct log_listener *diverted_to;

void log_use_json(void)
{
    uses_json = true;
}

void log_divert(struct log_listener *listener)
{
    diverted_to = listener;
}

static void write_json(const char *level, const char *message, const char *hint)
{
    struct short_text time = text_of_time(clock_utc());
    json_auto_t *line = json_pack("{s:o, s:s, s:o}", "time", json_sprintf("%.10sT%.12sZ", time.text, time.text + 11),
                                  "level", level, "message", json_of_name(message));
    if (hint[0] != '\0') {
        json_object_set_new(line, "hint", json_of_name(hint));
    }
    SCOPED(free_at) char *text = json_dumps(line, JSON_COMPACT);
    (void)fprintf(stderr, "%s\n", text != NULL ? text : "{}");
}

static void write_text(const char *label, const char *message, const char *hint)
{
    char line[sizeof(struct error) + 16];
    (void)snprintf(line, sizeof line, "%s%s%s", message, hint[0] != '\0' ? "\n  hint: " : "", hint);
    text_make_printable(line);
    pthread_mutex_lock(&lock);
    (void)fprintf(stderr, "%s%s%s\n%s", footer[0] != '\0' ? "\r\033[K" : "", label, line, footer);
    pthread_mutex_unlock(&lock);
}

static void write_message(const char *level, const char *label, const char *message, const char *hint)
{
    if (diverted_to != NULL) {
        diverted_to->receive(diverted_to, level, message);
    } else if (uses_json) {
        write_json(level, message, hint);
    } else {
        write_text(label, message, hint);
    }
}

#define WRITE_FORMATTED(level, label, format)                                                                          \
    char message[4096];                                                                                                \
    va_list arguments;                                                                                                 \
    va_start(arguments, format);                                                                                       \
    (void)vsnprintf(message, sizeof message, format, arguments);                                                       \
    va_end(arguments);                                                                                                 \
    write_message(level, label, message, "")

void log_info(const char *format, ...)
{
    WRITE_FORMATTED("info", "", format);
}

void log_notice(const char *format, ...)
{
    WRITE_FORMATTED("notice", "notice: ", format);
}

void log_warning(const char *format, ...)
{
    WRITE_FORMATTED("warning", "warning: ", format);
}

void log_error(const struct error *err)
{
    write_message("error", "spillway: ", err->message, err->hint);
}

bool log_is_terminal(void)
{
    return !uses_json && isatty(STDERR_FILENO) && !text_equal(getenv("TERM"), "dumb");
}

void log_footer(const char *line)
{
    pthread_mutex_lock(&lock);
    (void)snprintf(footer, sizeof footer, "%s", line);
    (void)fprintf(stderr, "\r\033[K%s", footer);
    pthread_mutex_unlock(&lock);
}
