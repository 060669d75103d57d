/* Tables that someone else fills, or that start empty. */
#pragma once

#include "apply/sync/fill.h"

/* Takes IBM's way of announcing a manual load, a NULL synchpoint in ibmsnap_subs_set, for a `load done`. */
MUST_CHECK enum outcome manual_load_accept_request(struct context *context, struct error *err);
/* Gives such tables their start positions and their indexes, where they lack them, and then asks for a rebind. */
MUST_CHECK enum outcome manual_load_prepare(const struct fill *fill, struct error *err);
