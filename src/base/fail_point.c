#include "base/fail_point.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void fail_point(const char *name)
{
    static atomic_long passes;
    const char *chosen = getenv("SPILLWAY_FAIL_POINT");
    size_t length = strlen(name);
    if (chosen == NULL || strncmp(chosen, name, length) != 0 || (chosen[length] != '\0' && chosen[length] != ':')) {
        return;
    }
    long fatal_pass = chosen[length] == ':' ? strtol(chosen + length + 1, NULL, 10) : 1;
    if (atomic_fetch_add(&passes, 1) + 1 == fatal_pass) {
        kill(getpid(), SIGKILL);
    }
}
