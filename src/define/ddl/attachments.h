/* What the user has put on a target table, and a rebuild must put back: columns, constraints, indexes and triggers. */
#pragma once

#include "define/ddl/alter_state.h"

struct attachments {
    struct result statements;       /* for indexes and triggers */
    struct constraints constraints; /* of all tables */
    const char **losses;            /* what cannot be put back */
    size_t loss_count;
};

/* Call once the new table has been planned after that model: the extra columns are added to that plan. */
MUST_CHECK bool attachments_read(struct alter_state *state, const struct table *model, struct attachments *attachments,
                                 struct error *err);
/* Call once the new table has its rows. A warning names each that no longer applies. */
MUST_CHECK bool attachments_restore(const struct alter_state *state, struct attachments *attachments,
                                    struct error *err);
