/* Tables that someone else fills, or that start empty. */
#pragma once

#include "apply/sync/fill.h"

/* Treats a NULL synchpoint in ibmsnap_subs_set, IBM's way of announcing a manual load, as `load done`. */
MUST_CHECK enum outcome manual_load_accept_request(struct context *context, struct error *err);
/* Gives manually loaded tables the start positions and indexes that they lack, and then asks for a rebind. */
MUST_CHECK enum outcome manual_load_prepare(const struct fill *fill, struct error *err);
