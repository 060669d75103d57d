-- Pins the settings that affect the text of values, and the timeouts that a role's defaults could set.
SET statement_timeout = 0;
SELECT 1 OPERATOR(pg_catalog./) (pg_catalog.pg_backend_pid() OPERATOR(pg_catalog.=) %l)::int,
       pg_catalog.set_config('spillway.search_path', pg_catalog.current_setting('search_path'), true),
       pg_catalog.set_config('spillway.currency', pg_catalog.textin(pg_catalog.cash_out('1')), true);
SET search_path = '';
SELECT set_config('transaction_timeout', '0', false) WHERE current_setting('transaction_timeout', true) IS NOT NULL;
%R
SET row_security = off;
SET jit = off;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET idle_session_timeout = 0;
SET tcp_user_timeout = 0;
SET default_transaction_isolation = 'read committed';
SET quote_all_identifiers = off;
SET transform_null_equals = off;
SET gin_fuzzy_search_limit = 0;
SET tcp_keepalives_idle = 30;
SET tcp_keepalives_interval = 10;
SET tcp_keepalives_count = 3;
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
-- Such a database holds bytes in no known encoding, and would refuse to send those that are not UTF-8.
SELECT set_config('client_encoding', 'SQL_ASCII', false) WHERE current_setting('server_encoding') = 'SQL_ASCII';
-- The application's search path comes back without pg_catalog, which is then searched first.
SELECT oid, concat_ws('/', 'postgresql', pg_postmaster_start_time(), current_setting('port'), oid),
       set_config('search_path', btrim(regexp_replace(current_setting('spillway.search_path'),
                                                      '(^|,) *"?pg_catalog"? *(?=,|$)', '', 'gi'), ', '), false),
       current_setting('spillway.currency'), scale(1::money::numeric),
       current_setting('max_locks_per_transaction')::bigint * current_setting('max_connections')::bigint
FROM pg_database WHERE datname = current_database()
