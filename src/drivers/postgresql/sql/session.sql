-- The text of values follows the session, so it is pinned; so is whatever a role's defaults could use to cut us short.
%R
SET row_security = off;
SET jit = off;
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET idle_session_timeout = 0;
SET default_transaction_isolation = 'read committed';
-- The server must notice that we died, since our successor waits for our locks.
SET client_connection_check_interval = 500;
SET tcp_keepalives_idle = 30;
SET tcp_keepalives_interval = 10;
SET tcp_keepalives_count = 3;
SELECT pg_catalog.set_config('synchronous_commit', 'on', false)
WHERE pg_catalog.current_setting('synchronous_commit') = 'off';
SELECT oid, pg_catalog.concat_ws('/', 'postgresql', pg_catalog.pg_postmaster_start_time(),
                                 pg_catalog.current_setting('port'), oid)
FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()
