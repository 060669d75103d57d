/* Compares names as an engine does. */
#pragma once

#include <stdint.h>

#include "base/map.h"

/* Which letters mean the same in either case. */
enum name_case {
    CASE_MATTERS,
    CASE_FOLDS_ASCII,
    CASE_FOLDS_UNICODE,
};

/* Takes one UTF-8 character, or one invalid byte, and returns a code that is the same for equal characters. */
uint32_t name_take_character(enum name_case name_case, const char **name);
/* Orders like strcmp. */
int name_compare(enum name_case name_case, const char *a, const char *b);

/* Tells a search of an array where to start, so that it need not look at other names. A zeroed one says 0. */
struct name_index {
    struct map places;
    size_t count; /* items that the array gains later are searched one by one */
    enum name_case name_case;
};

/* The arena owns the index, which has room for `capacity` names. */
struct name_index name_index_make(enum name_case name_case, size_t capacity, struct arena *arena);
/* Adds the array's next item. */
void name_index_add(struct name_index *index, const char *schema, const char *name);
/* No earlier item has this name. */
size_t name_index_start(const struct name_index *index, const char *schema, const char *name);
