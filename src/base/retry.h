/* Keeps a long-running job going through lost connections and changed definitions. */
#ifndef SPILLWAY_BASE_RETRY_H
#define SPILLWAY_BASE_RETRY_H

#include "base/task.h"

/*
 * Calls the attempt until it succeeds, or fails in a way that another try cannot mend. Pauses grow while failures
 * follow each other closely. A job that is not `patient` gives up after a while.
 */
MUST_CHECK bool retry_run(task_function *attempt, void *argument, const char *name, bool patient, struct error *err);

#endif
