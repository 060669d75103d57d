/* Exports definitions as an ASNCLP script, in an order in which they can be created. */
#pragma once

#include "define/table_filter.h"

/* Prints a script for the databases' sets, and for the registrations of those databases and of the sets' sources. */
MUST_CHECK bool export_script(struct session *session, const struct text_list *databases, FILE *out, struct error *err);
