SELECT current_setting('wal_level'), pg_is_in_recovery(),
       current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_catalog.pg_replication_slots),
       current_setting('max_replication_slots')::int, current_setting('max_slot_wal_keep_size') = '-1',
       has_database_privilege(current_database(), 'CREATE'), quote_ident(current_database()), quote_ident(current_user),
       current_setting('synchronous_standby_names') ~ '[*]',
       (SELECT min(pubname::text) FROM pg_catalog.pg_publication WHERE puballtables)
