/* Writes a load's rows to the target on a connection of its own, and commits each table with its sync position. */
#pragma once

#include "apply/sink/sink.h"

MUST_CHECK bool bulk_load_open(const struct context *context, struct load_snapshot *snapshot, struct sink_load **opened,
                               struct error *err);
