-- A row for each table and each of its partitions.
SELECT place - 1, r.oid IS NOT NULL, coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL,
       nspname, c.relname, c.relreplident = 'f', c.relreplident = 'd' OR indisprimary IS TRUE,
       CASE WHEN c.relreplident = 'n' THEN 'NOTHING'
            WHEN i.relname IS NOT NULL THEN 'USING INDEX ' || quote_ident(i.relname)
            ELSE 'DEFAULT' END
FROM unnest(%R) WITH ORDINALITY AS tap (id, place)
LEFT JOIN (pg_catalog.pg_publication_rel r JOIN pg_catalog.pg_publication p ON p.oid = prpubid AND pubname = %S)
    ON prrelid = id
CROSS JOIN LATERAL (SELECT id UNION SELECT relid FROM pg_catalog.pg_partition_tree(id)) AS part (part_id)
JOIN pg_catalog.pg_class c ON c.oid = part_id
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_catalog.pg_index ON indrelid = part_id AND indisreplident
LEFT JOIN pg_catalog.pg_class i ON i.oid = indexrelid
ORDER BY place, part_id
