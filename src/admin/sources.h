/* Plans that register a source's tables, and take back what was done for them. */
#ifndef SPILLWAY_ADMIN_SOURCES_H
#define SPILLWAY_ADMIN_SOURCES_H

#include "admin/selection.h"

/* Adds what stands in the way to admin->findings. */
MUST_CHECK bool sources_check(struct admin *admin, const struct source_site *site, const struct tap *taps, size_t count,
                              bool allow_keyless_partitions, struct error *err);
/* Registers the table, or renews a registration whose table has changed. `staged` gives it a CD table. */
void source_plan_registration(struct admin *admin, const struct source_site *site, const struct table *table,
                              bool staged);
/* Drops the registration and its CD table. */
MUST_CHECK bool source_plan_drop(struct admin *admin, const struct source_site *site,
                                 const struct registration *registration, struct error *err);
/*
 * Drops Capture's log, unless a staged member other than those that `leaving` picks from ibmsnap_pruncntl needs it, or
 * Capture is running. With nobody to read it, it would hold the source's log for ever.
 */
MUST_CHECK bool source_plan_idle_capture(struct admin *admin, const struct source_site *site, const char *leaving,
                                         struct error *err);

MUST_CHECK bool admin_source_add(struct admin *admin, const char *source, const struct text_list *names,
                                 bool allow_keyless_partitions, struct error *err);
MUST_CHECK bool admin_source_alter(struct admin *admin, const char *source, const char *name, bool disable_refresh,
                                   struct error *err);
MUST_CHECK bool admin_source_drop(struct admin *admin, const char *source, const struct text_list *names,
                                  struct error *err);

#endif
