/* Prints reports. Their text is made from their JSON, so the two cannot disagree. */
#pragma once

#include "cli/options.h"

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Formats a value of the object for people: a list as its length, a server as its URL, and null as "-". */
const char *print_cell(const json_t *object, const char *key, struct arena *arena);
/* Formats a text that is not in a table, and so may keep its line breaks. */
const char *print_text(const json_t *object, const char *key, struct arena *arena);
/* Takes up to eight KEYS. */
void print_table(const json_t *rows, const char *indent, const char *const *keys, struct arena *arena);
void print_json(const struct invocation *invocation, json_t *report);
/* Prints what `check` has found, and sets the invocation's `unhealthy`. */
void print_diagnostics(struct invocation *invocation, size_t table_count);

/* Logs a success, unless the plan was only shown or saved. Returns ok. */
bool print_success(const struct invocation *invocation, bool ok, const char *message);
/* Logs `what` with each argument from number `argument` on. */
bool print_success_for_each(struct invocation *invocation, bool ok, const char *what, size_t argument);
