-- The tables whose identity we changed and that no other publication holds: one that does may depend on it by now.
WITH given (leaving, only_table) AS (SELECT ARRAY[%R]::name[], (%R)::oid)
SELECT nspname, relname,
       CASE WHEN identity ~ '^USING' AND to_regclass(quote_ident(nspname) || '.' || substr(identity, 13)) IS NULL
            THEN 'DEFAULT' ELSE identity END
FROM given, %C
JOIN pg_catalog.pg_class c ON c.oid = table_id
JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace,
LATERAL (SELECT array_agg(relid::oid) || c.oid FROM pg_catalog.pg_partition_ancestors(c.oid)) AS line (ancestors)
WHERE relreplident = 'f' AND (only_table IS NULL OR only_table = ANY (ancestors))
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_publication_rel JOIN pg_catalog.pg_publication p ON p.oid = prpubid
                  WHERE prrelid = ANY (ancestors) AND pubname <> ALL (leaving))
ORDER BY c.oid
