/* Writes health reports as Prometheus metrics. Each metric is one key of the reports, so the two cannot disagree. */
#pragma once

#include "base/buffer.h"
#include "base/format/json.h"

/* Each report has been through health_check, and has a "database" key. */
void metrics_write(const json_t *reports, struct buffer *out);
