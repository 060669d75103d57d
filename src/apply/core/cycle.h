/* One cycle of a set. It may take several attempts: one for its loads, and one for each slice. */
#pragma once

#include "model/position.h"

struct cycle {
    bool is_due;
    int64_t event_time;    /* of the event that started the cycle, or 0 */
    int64_t end_of_period; /* or 0 */
    bool has_later_event;  /* another event is due as well */
    struct sequence mark;  /* Capture has passed the end of the period once it reaches this mark */
    bool is_sliced;        /* the blocking factor ends this attempt short of the cycle's goal */
    bool ran_at_source;    /* the set's statements at the source have run */
    bool ran_before;       /* its statements before the changes have run */
    bool has_loaded;
};
