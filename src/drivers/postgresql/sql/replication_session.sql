-- Values that name objects, such as a regclass, are then spelled in full.
SELECT set_config('spillway.search_path', '', true);
-- A server that shuts down waits for each sender, and only this timeout ends one whose reader is suspended.
SELECT set_config('wal_sender_timeout', '60s', false) WHERE current_setting('wal_sender_timeout') = '0';
