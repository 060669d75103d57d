/* Parses column names as they are typed on a command line. */
#pragma once

#include "define/table_filter.h"

/* The first occurrence, ignoring case; or NULL. */
const char *name_find_outside_quotes(const char *text, const char *sought);
/* Splits each text at the commas outside quotes, and trims the parts. */
struct text_list names_split(const struct text_list *texts, struct arena *arena);
/* Strips the spaces and quotes around a name. */
const char *name_plain(const char *text, size_t length, struct arena *arena);
/* The column of that name or, failing that, the only one that differs in case; or -1. */
int column_named(const struct table *table, const char *name, struct arena *arena);
/* Reports that there is no such column, and suggests one. Always false. */
bool column_fail_to_find(const struct table *table, const char *name, struct error *err);
