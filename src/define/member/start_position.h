/* Chooses the log position from which to apply changes to a copy that Apply did not load. */
#pragma once

#include "define/member/member_spec.h"

/* Sets a new member's load_point from --from. Fails unless the changes since then are still available. */
MUST_CHECK bool start_position_choose(struct set_site *site, struct planned_member *planned, struct arena *arena,
                                      struct error *err);
/* Does the same at the end of a manual load. On entry, *point is the position of the member's hand-shake. */
MUST_CHECK bool start_position_move(const struct set_site *site, const struct member *member, const char *from,
                                    struct sequence *point, struct error *err);
