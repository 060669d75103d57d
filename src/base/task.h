/*
 * Threads that can be told to stop. Every wait in the program goes through task_wait, which fails with
 * ERROR_CANCELLED once the calling task is cancelled. The main thread is a task too, and signals cancel it.
 */
#pragma once

#include <poll.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* A wakeup is a descriptor for one waiter. It polls readable from wakeup_signal until wakeup_clear. */
int wakeup_open(void);
void wakeup_signal(int wakeup);
void wakeup_clear(int wakeup);
void wakeup_close(int wakeup);

struct task;
typedef bool task_function(void *argument, struct error *err);

void task_handle_signals(void);
/* Signals done_wakeup, unless that is -1, when the function has returned. */
struct task *task_start(task_function *function, void *argument, int done_wakeup);
bool task_is_done(const struct task *task);
void task_cancel(struct task *task);
/* Waits for the task, frees it, and passes on its result. */
MUST_CHECK bool task_join(struct task *task, struct error *err);
/* Cancels and joins a task whose result does not matter. NULL is allowed. */
void task_abandon(struct task *task);

/* Fails if the calling task was cancelled. */
MUST_CHECK bool task_check(struct error *err);
/* Between these two calls a cancelled task may still wait, for up to two seconds, so that it can clean up. */
void task_begin_grace(void);
void task_end_grace(void);
/* Makes this thread's waits fail with ERROR_RETRY after `duration`. Pass the result to task_end_limit to undo that. */
int64_t task_limit_waits(int64_t duration);
void task_extend_limit(int64_t duration);
void task_end_limit(int64_t former);

/* Waits for up to three descriptors (negative ones are ignored), the timeout, or cancellation. */
MUST_CHECK bool task_wait(struct pollfd *descriptors, size_t count, int64_t timeout, struct error *err);
/* Waits for a wakeup, and clears it. */
MUST_CHECK bool task_await_wakeup(int wakeup, int64_t timeout, struct error *err);
MUST_CHECK bool task_sleep(int64_t duration, struct error *err);
