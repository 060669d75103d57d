/*
 * Waits for the server on the library's behalf, and notices a connection that has gone silent. A statement may take any
 * time, so no timeout would do. During a long wait, a second connection asks the server whether the statement is still
 * running.
 */
#pragma once

#include "drivers/mysql/connection.h"

/* For MARIADB_OPT_IO_WAIT. Returns 0 to give up; the library takes anything else as a reason to try again. */
int liveness_wait(my_socket socket, my_bool for_reading, int milliseconds);
/* Between these two calls, this thread gives up on a server that is silent for `timeout`. */
void liveness_begin_login(int64_t timeout);
void liveness_end_login(void);

/* Enables probes for the connection, whose session must hold my->session_lock. */
void liveness_watch(struct my *my);
void liveness_note_loss(void);
/* Whether any connection was lost since this one was opened. The same fault may have cut this one too. */
bool liveness_is_suspect(const struct my *my);
/* Ends our sessions at this server whose connections were closed while they were suspect, and so frees their locks. */
MUST_CHECK bool liveness_end_orphans(struct db *db, struct error *err);
/* Call before closing the connection, whether or not it was watched. */
void liveness_forget(struct my *my);
