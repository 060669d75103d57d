/* The ranges of a table's key that its load has yet to commit. They are what the checkpoint stores as its progress. */
#pragma once

#include "model/batch.h"

struct pending_range {
    struct key_range range;
    bool is_claimed; /* by a worker */
    struct pending_range *next;
};

struct range_list {
    uint64_t identity; /* of the tables and the key that the ranges are meant for */
    bool compares;     /* the target had rows when the load began */
    bool fills_key;    /* see struct table_load; all ranges then come a second time */
    bool has_paused;   /* the table has taken changes, which may have added rows to any range */
    int64_t rows;      /* in the ranges that are done */
    int64_t written;   /* of those rows, by a refresh */
    struct pending_range *first;
};

/* One range, with all of the table's keys. */
struct range_list range_list_start(const struct table *table, uint64_t identity, bool compares, struct arena *arena);
/* Ends the range at the key, and makes the rest of it a range of its own. */
void range_list_split(struct pending_range *pending, const struct value *key, struct arena *arena);
void range_list_remove(struct range_list *list, const struct pending_range *pending);
/* As hexadecimal digits. */
const char *range_list_encode(const struct range_list *list, struct arena *arena);
/* Gives parts of `whole`. False if the text is damaged, or has another identity. */
bool range_list_decode(const char *text, const struct key_range *whole, uint64_t identity, struct arena *arena,
                       struct range_list *list);
