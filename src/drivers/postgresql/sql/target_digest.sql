-- Changes with the tables' columns, indexes, triggers (foreign keys among them) and rules.
WITH given (ids) AS (SELECT ARRAY[%R]::oid[])
SELECT sum(version::text::bigint)::bigint
FROM given, LATERAL (SELECT xmin FROM pg_catalog.pg_attribute WHERE attrelid = ANY (ids) AND attnum > 0 UNION ALL
                     SELECT xmin FROM pg_catalog.pg_index WHERE indrelid = ANY (ids) UNION ALL
                     SELECT xmin FROM pg_catalog.pg_trigger WHERE tgrelid = ANY (ids) UNION ALL
                     SELECT xmin FROM pg_catalog.pg_rewrite WHERE ev_class = ANY (ids)) AS entry (version)
