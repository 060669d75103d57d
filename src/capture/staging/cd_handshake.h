/* Capture's side of the handshake, in which a staged member asks for a table's changes through ibmsnap_pruncntl. */
#pragma once

#include "db/db.h"

/*
 * Starts capturing the tables that members ask for, and stops capturing those that no longer match their registration.
 * Adds to the CD tables the columns that their source tables have gained.
 */
MUST_CHECK bool cd_handshake_answer(struct db *capture, const struct schema *schema, struct sequence position,
                                    struct error *err);
