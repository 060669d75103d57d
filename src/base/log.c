#include "base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char footer[512];

static void write_line(const char *label, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
static void write_labelled(const char *label, const char *format, ...) PRINTF_LIKE(2, 3);

static void write_line(const char *label, const char *format, va_list arguments)
{
    char line[4096];
    (void)vsnprintf(line, sizeof line, format, arguments);
    /* Names and values come from databases, and must not steer the terminal. */
    for (char *at = line; *at != '\0'; at++) {
        if ((unsigned char)*at < ' ' && *at != '\n') {
            *at = '?';
        }
    }
    pthread_mutex_lock(&lock);
    (void)fprintf(stderr, "%s%s%s\n%s", footer[0] != '\0' ? "\r\033[K" : "", label, line, footer);
    pthread_mutex_unlock(&lock);
}

#define WRITE_LINE(label, format)                                                                                      \
    va_list arguments;                                                                                                 \
    va_start(arguments, format);                                                                                       \
    write_line(label, format, arguments);                                                                              \
    va_end(arguments)

static void write_labelled(const char *label, const char *format, ...)
{
    WRITE_LINE(label, format);
}

void log_info(const char *format, ...)
{
    WRITE_LINE("", format);
}

void log_notice(const char *format, ...)
{
    WRITE_LINE("notice: ", format);
}

void log_warning(const char *format, ...)
{
    WRITE_LINE("warning: ", format);
}

void log_error(const struct error *err)
{
    write_labelled("spillway: ", "%s%s%s", err->message, err->hint[0] != '\0' ? "\n  hint: " : "", err->hint);
}

bool log_is_terminal(void)
{
    return isatty(STDERR_FILENO) && !text_equal(getenv("TERM"), "dumb");
}

void log_footer(const char *line)
{
    pthread_mutex_lock(&lock);
    (void)snprintf(footer, sizeof footer, "%s", line);
    (void)fprintf(stderr, "\r\033[K%s", footer);
    pthread_mutex_unlock(&lock);
}
