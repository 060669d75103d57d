-- The rewrites that inspections have stored, and those that the next inspection may store.
WITH watched AS (
    SELECT split_part(fact, ' ', 2)::oid AS id, rewrites,
           facts || CASE WHEN observed_at > (SELECT min(confirmed_flush_lsn) FROM pg_catalog.pg_replication_slots
                                             WHERE starts_with(slot_name, 'spillway_' || log))
                         THEN earlier_facts END AS known_facts
    FROM %C, unnest(facts) fact WHERE starts_with(fact, 's ')
)
SELECT id::bigint, key::int, value FROM watched, jsonb_each_text(rewrites)
UNION
SELECT id::bigint, number, type
FROM (SELECT * FROM watched WHERE id IN (SELECT attrelid FROM pg_catalog.pg_attribute WHERE attisdropped) OFFSET 0) altered,
     LATERAL (%R) readded
ORDER BY 3, 2
