#include "base/program.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/pacing.h"
#include "base/task.h"

#define LONGEST_PAUSE (64 * MILLISECOND)

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

bool program_check(const char *name, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    bool has_path = strchr(name, '/') != NULL;
    bool found = has_path && is_program(name);
    for (const char *at = getenv("PATH"); !has_path && !found && at != NULL && *at != '\0'; at += *at == ':') {
        int length = (int)strcspn(at, ":");
        found = is_program(arena_format(&arena, "%.*s/%s", length, at, name));
        at += length;
    }
    if (!found) {
        error_set(err, ERROR_USAGE, "%s is not a program that can be run", name);
        return error_hint(err, "give the path of an executable file, such as ./notify; no shell is used, so it takes "
                               "no arguments");
    }
    return true;
}

/*
 * The program gets its own process group, so that its children can be killed with it. It inherits no descriptors, since
 * an inherited connection would keep our locks.
 */
static int spawn(const char *const *arguments, int input, int output, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    if (input >= 0) {
        posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    } else {
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    }
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    int failure = posix_spawnp(child, arguments[0], &actions, &attributes, (char *const *)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static bool run(const char *const *arguments, int input, int output, int64_t timeout, int *status, struct error *err)
{
    pid_t child = 0;
    int failure = spawn(arguments, input, output, &child);
    if (failure != 0) {
        error_set(err, ERROR_STOP, "cannot run %s: %s", arguments[0], strerror(failure));
        return error_hint(err, "make it an executable file; a script must start with #!");
    }
    int64_t deadline = clock_steady() + timeout;
    int wait_status = 0;
    for (struct backoff backoff = {0}; waitpid(child, &wait_status, WNOHANG) == 0;) {
        if (clock_steady() > deadline) {
            error_set(err, ERROR_STOP, "%s timed out, and was killed after %s", arguments[0],
                      text_of_duration(timeout).text);
            error_hint(err, "give it more time with --exit-timeout");
        } else if (task_sleep(backoff_next(&backoff, MILLISECOND, LONGEST_PAUSE), err)) {
            continue;
        }
        kill(-child, SIGKILL);
        waitpid(child, NULL, 0);
        return false;
    }
    *status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
    return true;
}

bool program_run(const char *const *arguments, int64_t timeout, int *status, struct error *err)
{
    return run(arguments, -1, STDERR_FILENO, timeout, status, err);
}

/* Files in memory, unlike pipes, make neither side wait for the other. */
bool program_ask(const char *const *arguments, const char *question, int64_t timeout, int *status,
                 struct short_text *answer, struct error *err)
{
    int input = memfd_create("question", MFD_CLOEXEC);
    int output = memfd_create("answer", MFD_CLOEXEC);
    char printed[sizeof answer->text] = "";
    bool ok = (input >= 0 && output >= 0 && dprintf(input, "%s\n", question) > 0 && lseek(input, 0, SEEK_SET) == 0) ||
              error_set(err, ERROR_RETRY, "cannot prepare the input of %s: %s", arguments[0], strerror(errno));
    ok = ok && run(arguments, input, output, timeout, status, err) &&
         (pread(output, printed, sizeof printed - 1, 0) >= 0 ||
          error_set(err, ERROR_RETRY, "cannot read the answer of %s: %s", arguments[0], strerror(errno)));
    const char *word = printed + strspn(printed, " \t\r\n\"");
    (void)snprintf(answer->text, sizeof answer->text, "%.*s", (int)strcspn(word, " \t\r\n\""), word);
    for (int i = 0; i < 2; i++) {
        int file = i == 0 ? input : output;
        if (file >= 0) {
            close(file);
        }
    }
    return ok;
}
