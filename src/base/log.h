/* Messages to standard error, from any thread. */
#pragma once

#include "base/error.h"

void log_info(const char *format, ...) PRINTF_LIKE(1, 2);
void log_notice(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
void log_error(const struct error *err);

/* Makes each later message one line of JSON. Call this before any thread starts. */
void log_use_json(void);

/* Takes the calling thread's messages in place of standard error. */
struct log_listener {
    void (*receive)(struct log_listener *listener, const char *level, const char *message);
};
/* NULL sends the thread's messages to standard error again. */
void log_divert(struct log_listener *listener);

bool log_is_terminal(void);
/* Keeps a line at the foot of a terminal, below the messages. An empty line removes it. */
void log_footer(const char *line);
